//! Eight-bit dot products: one query against chosen rows, and many rows against all centroids.

use fearless_simd::{dispatch, f32x16, i8x64, i32x16, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::primitives::add_byte_products;
use super::quantize::{Objective, Planes, Scale};
use super::{Floats, Line, flat_mut, level, prefetch};

/// A high plane made signed, as the other operand of a byte product must be.
#[derive(Default)]
pub struct SignedBytes {
    lines: Vec<Line>,
    /// What the stored rows' offset of 128 adds to every product.
    offset: i32,
    pub scale: Scale,
}

impl SignedBytes {
    pub fn set(&mut self, high: &[Line], scale: Scale) {
        self.lines.resize(high.len(), Line::ZERO);
        self.offset = dispatch!(level(), simd => make_signed(simd, high, &mut self.lines));
        self.scale = scale;
    }
}

#[simd]
fn make_signed<S: Simd>(simd: S, high: &[Line], signed: &mut [Line]) -> i32 {
    let mut offset = i32x16::splat(simd, 0);
    for (high, signed) in high.iter().zip(signed) {
        let bytes = u8x64::load_array_ref(simd, &high.0) ^ 0x80;
        offset = add_byte_products(offset, u8x64::splat(simd, 128), bytes.cast_signed());
        signed.0 = bytes.into();
    }
    offset.reduce_sum()
}

#[inline(always)]
fn signed_line<S: Simd>(simd: S, line: &Line) -> i8x64<S> {
    u8x64::load_array_ref(simd, &line.0).cast_signed()
}

/// The objective between `query` and each of `rows`, from the high planes alone.
pub fn coarse_keys(
    query: &SignedBytes,
    objective: Objective,
    planes: Planes,
    rows: &[u32],
    keys: &mut [f32],
) {
    dispatch!(level(), simd => coarse_keys_with(simd, query, objective, planes, rows, keys));
}

#[simd]
fn coarse_keys_with<S: Simd>(
    simd: S,
    query: &SignedBytes,
    objective: Objective,
    planes: Planes,
    rows: &[u32],
    keys: &mut [f32],
) {
    let rows_ahead = (96 / planes.width).max(2);
    let fetch = |row: u32| {
        planes.high(row).iter().for_each(prefetch);
        prefetch(&planes.scales[row as usize]);
    };
    rows.iter().take(rows_ahead).copied().for_each(fetch);
    let norm_weight = if objective == Objective::Distance { 1.0 } else { 0.0 };
    for (at, (&row, key)) in rows.iter().zip(keys).enumerate() {
        if let Some(&ahead) = rows.get(at + rows_ahead) {
            fetch(ahead);
        }
        let mut sums = i32x16::splat(simd, 0);
        for (stored, query) in planes.high(row).iter().zip(&query.lines) {
            let stored = u8x64::load_array_ref(simd, &stored.0);
            sums = add_byte_products(sums, stored, signed_line(simd, query));
        }
        let Scale { step, norm } = planes.scales[row as usize];
        let product = (sums.reduce_sum() - query.offset) as f32 * step * query.scale.step;
        *key = norm_weight * (norm + query.scale.norm) - 2.0 * product;
    }
}

/// Centroids transposed, so that one instruction multiplies four coordinates of a row by the same
/// four of 16 centroids. A panel is 64 centroids as `[dimension / 4][64][4]`.
pub struct Panels {
    lines: Vec<Line>,
    steps: Vec<Floats>,
    norms: Vec<Floats>,
    offsets: Vec<[i32; 16]>,
}

impl Panels {
    /// The number of centroids must be a multiple of 64.
    pub fn new(centroids: Planes) -> Self {
        let (count, quads) = (centroids.scales.len(), centroids.width * 16);
        let mut panels = Self {
            lines: vec![Line::ZERO; count * centroids.width],
            steps: vec![Floats::ZERO; count / 16],
            norms: vec![Floats::ZERO; count / 16],
            offsets: vec![[0; 16]; count / 16],
        };
        let mut signed = SignedBytes::default();
        for (at, &scale) in centroids.scales.iter().enumerate() {
            signed.set(centroids.high(at as u32), scale);
            flat_mut(&mut panels.steps)[at] = scale.step;
            flat_mut(&mut panels.norms)[at] = scale.norm;
            panels.offsets[at / 16][at % 16] = signed.offset;
            let cells: &mut [u32] = bytemuck::cast_slice_mut(&mut panels.lines);
            for (quad, &bytes) in bytemuck::cast_slice::<_, u32>(&signed.lines).iter().enumerate() {
                cells[(at / 64 * quads + quad) * 64 + at % 64] = bytes;
            }
        }
        panels
    }

    /// The squared distance from each of `rows` to every centroid, one run of lines a row.
    pub fn distances(&self, planes: Planes, rows: &[u32], out: &mut Vec<Floats>) {
        out.resize(rows.len() * self.steps.len(), Floats::ZERO);
        dispatch!(level(), simd => distances_with(simd, self, planes, rows, out));
    }
}

#[simd]
fn distances_with<S: Simd>(
    simd: S,
    panels: &Panels,
    planes: Planes,
    rows: &[u32],
    out: &mut [Floats],
) {
    // A tile's sums must fit in the level's registers.
    if rows.len() == 1 {
        tiled_distances::<S, 1, 4>(simd, panels, planes, rows, out);
    } else if S::u8s::LEN == 64 {
        tiled_distances::<S, 6, 4>(simd, panels, planes, rows, out);
    } else {
        tiled_distances::<S, 4, 1>(simd, panels, planes, rows, out);
    }
}

#[inline(always)]
fn tiled_distances<S: Simd, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    panels: &Panels,
    planes: Planes,
    rows: &[u32],
    out: &mut [Floats],
) {
    let (quads, lines_per_row) = (planes.width * 16, panels.steps.len());
    for first_column in (0..lines_per_row).step_by(COLUMNS) {
        let panel = &panels.lines.as_chunks::<4>().0[first_column / 4 * quads..][..quads];
        let within = first_column % 4 / COLUMNS;
        for (tile, out) in rows.chunks(ROWS).zip(out.chunks_mut(ROWS * lines_per_row)) {
            // A short last tile repeats its last row.
            let cells: [&[u32]; ROWS] = std::array::from_fn(|at| {
                &bytemuck::cast_slice(planes.high(tile[at.min(tile.len() - 1)]))[..quads]
            });
            let mut sums = [[i32x16::splat(simd, 0); COLUMNS]; ROWS];
            for (quad, columns) in panel.iter().enumerate() {
                let columns = &columns.as_chunks::<COLUMNS>().0[within];
                for (sums, cells) in sums.iter_mut().zip(cells) {
                    let bytes = u32x16::splat(simd, cells[quad]).bitcast();
                    for (sum, column) in sums.iter_mut().zip(columns) {
                        *sum = add_byte_products(*sum, bytes, signed_line(simd, column));
                    }
                }
            }
            for ((sums, &row), out) in sums.into_iter().zip(tile).zip(out.chunks_mut(lines_per_row))
            {
                let Scale { step, norm } = planes.scales[row as usize];
                for (column, sum) in (first_column..).zip(sums) {
                    let offset = i32x16::load_array_ref(simd, &panels.offsets[column]);
                    let product: f32x16<S> = (sum - offset).to_float();
                    let steps = f32x16::load_array_ref(simd, &panels.steps[column].0);
                    let norms = f32x16::load_array_ref(simd, &panels.norms[column].0);
                    out[column].0 = product.mul_add(steps * (-2.0 * step), norms + norm).into();
                }
            }
        }
    }
}

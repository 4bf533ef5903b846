//! The kernels behind vectors. Where a level may fuse or reorder float arithmetic, it is held to
//! a reference in f64 and not to the other levels' bits.

use rand::RngExt;

use super::{at_every_level, floats, random, same_at_every_level};
use crate::kernel::dot::{self, Panels, SignedBytes};
use crate::kernel::quantize::{self, Objective, Planes, Scale};
use crate::kernel::scan::{self, ENTRIES_PER_BLOCK, Tables, Visit, Within};
use crate::kernel::{Floats, Line, flat, rotate};

const OBJECTIVES: [Objective; 2] = [Objective::Distance, Objective::Product];
/// Lines in a byte plane: the least, an odd count, and the most.
const WIDTHS: [usize; 3] = [1, 7, 128];

fn vector(seed: u64, lines: usize, size: f32) -> Vec<Floats> {
    let mut random = random(seed);
    floats(&Vec::from_iter((0..16 * lines).map(|_| random.random_range(-size..size))))
}

fn wide(values: &[Floats]) -> Vec<f64> {
    flat(values).iter().map(|&value| value.into()).collect()
}

fn bits(values: &[Floats]) -> Vec<u32> {
    bytemuck::cast_slice(values).to_vec()
}

fn product(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_close(found: f32, expected: f64, tolerance: f64) {
    let error = (f64::from(found) - expected).abs();
    assert!(error <= tolerance, "{found} is not within {tolerance} of {expected}");
}

#[track_caller]
fn assert_key(found: f32, objective: Objective, a: &[f64], b: &[f64]) {
    let norms = product(a, a) + product(b, b);
    let expected = if objective == Objective::Distance { norms } else { 0.0 } - 2.0 * product(a, b);
    assert_close(found, expected, 1e-5 * norms + 1e-30);
}

struct Quantised {
    width: usize,
    high: Vec<Line>,
    low: Vec<Line>,
    scales: Vec<Scale>,
}

impl Quantised {
    fn new(vectors: &[Vec<Floats>]) -> Self {
        let width = vectors[0].len() / 4;
        let [mut high, mut low] = [(); 2].map(|()| vec![Line::ZERO; width * vectors.len()]);
        let rows = vectors.iter().zip(high.chunks_mut(width).zip(low.chunks_mut(width)));
        let scales = rows.map(|(values, (high, low))| quantize::quantize(values, high, low));
        Self { scales: scales.collect(), width, high, low }
    }

    /// The first three rows are the extremes: every byte at its most, at its least, and zero.
    fn sample(seed: u64, width: usize, count: u64) -> Self {
        let extremes = [1.0, -1.0, 0.0].map(|value| vec![Floats([value; 16]); 4 * width]);
        let others = (3..count).map(|row| vector(1000 * seed + row, 4 * width, row as f32 / 8.0));
        Self::new(&Vec::from_iter(extremes.into_iter().chain(others)))
    }

    fn planes(&self) -> Planes<'_> {
        Planes { width: self.width, high: &self.high, low: &self.low, scales: &self.scales }
    }

    /// What the high plane alone stands for.
    fn coarse(&self, row: u32) -> Vec<f64> {
        let step = f64::from(self.scales[row as usize].step);
        let high = self.planes().high(row).iter().flat_map(|line| line.0);
        high.map(|high| step * (f64::from(high) - 128.0)).collect()
    }

    fn fine(&self, row: u32) -> Vec<f64> {
        let step = f64::from(self.scales[row as usize].step);
        let low = self.planes().low(row).iter().flat_map(|line| line.0);
        let join = |(coarse, low): (f64, u8)| coarse + step * f64::from(low as i8) / 256.0;
        self.coarse(row).into_iter().zip(low).map(join).collect()
    }
}

#[test]
fn hadamard_matches_the_matrix() {
    for lines in [2, 4, 8, 64] {
        let (values, factors) = (vector(1, lines, 1.0), vector(2, lines, 1.0));
        let found = same_at_every_level(|| {
            let mut values = values.clone();
            rotate::hadamard(&mut values, &factors);
            bits(&values)
        });
        let scaled = Vec::from_iter(wide(&values).iter().zip(wide(&factors)).map(|(a, b)| a * b));
        for (row, found) in found.into_iter().enumerate() {
            let sign = |column: usize| 1.0 - 2.0 * f64::from((row & column).count_ones() % 2);
            let expected = product(&scaled, &Vec::from_iter((0..scaled.len()).map(sign)));
            assert_close(f32::from_bits(found), expected, 1e-4);
        }
    }
}

#[test]
fn combining_and_inner_products_match_plain_arithmetic() {
    for lines in [0, 1, 25] {
        let (a, b) = (vector(1, lines, 1.0), vector(2, lines, 1.0));
        let expected = flat(&a).iter().zip(flat(&b)).map(|(a, b)| a * 0.3 + b * -1.7);
        let expected = Vec::from_iter(expected);
        at_every_level(|| {
            let mut combined = a.clone();
            rotate::combine(&mut combined, 0.3, &b, -1.7);
            assert_eq!(flat(&combined), expected);
            assert_close(rotate::inner_product(&a, &b), product(&wide(&a), &wide(&b)), 1e-4);
        });
    }
}

#[test]
fn quantising_errs_by_half_a_unit_in_each_plane() {
    for (width, size) in WIDTHS.into_iter().flat_map(|it| [(it, 1e-12), (it, 1.0), (it, 1e15)]) {
        let vectors = [vector(1, 4 * width, size), vec![Floats([-size; 16]); 4 * width]];
        same_at_every_level(|| {
            let stored = Quantised::new(&vectors);
            for (row, values) in (0..).zip(&vectors) {
                let (planes, Scale { step, norm }) = (stored.planes(), stored.scales[row as usize]);
                let mut restored = vec![Floats::INFINITE; 4 * width];
                quantize::dequantize(planes.high(row), planes.low(row), step, &mut restored);
                let (coarse, fine, step) = (stored.coarse(row), stored.fine(row), f64::from(step));
                assert!(step <= f64::from(size) / 126.9, "the planes' range is not all used");
                assert_close(norm, product(&coarse, &coarse), 1e-5 * f64::from(norm));
                for (at, &value) in flat(values).iter().enumerate() {
                    assert_close(value, coarse[at], 0.503 * step);
                    assert_close(value, fine[at], 0.51 * step / 256.0);
                    assert_close(flat(&restored)[at], fine[at], 0.01 * step / 256.0);
                }
            }
            let scales = bytemuck::cast_slice::<_, u8>(&stored.scales);
            [bytemuck::cast_slice(&stored.high), bytemuck::cast_slice(&stored.low), scales].concat()
        });
    }
}

#[test]
fn a_zero_vector_quantises_to_zero() {
    at_every_level(|| {
        let stored = Quantised::new(&[vec![Floats::ZERO; 4]]);
        assert_eq!((stored.fine(0), stored.scales[0].norm), (vec![0.0; 64], 0.0));
    });
}

#[test]
fn keys_match_the_vectors_that_the_planes_stand_for() {
    for (width, objective) in WIDTHS.into_iter().flat_map(|width| OBJECTIVES.map(|it| (width, it)))
    {
        let stored = Quantised::sample(1, width, 20);
        for (query, count) in [(0, 150), (1, 3), (9, 150), (9, 0)] {
            let rows = Vec::from_iter((0..count).map(|at| at * 7 % 20));
            let coarse = same_at_every_level(|| {
                let (mut signed, mut keys) = (SignedBytes::default(), vec![f32::NAN; rows.len()]);
                signed.set(stored.planes().high(query), stored.scales[query as usize]);
                dot::coarse_keys(&signed, objective, stored.planes(), &rows, &mut keys);
                keys
            });
            for (&row, key) in rows.iter().zip(coarse) {
                assert_key(key, objective, &stored.coarse(query), &stored.coarse(row));
            }

            let query = vector(query.into(), 4 * width, 1.0);
            at_every_level(|| {
                let mut keys = vec![f32::NAN; rows.len()];
                quantize::fine_keys(&query, objective, stored.planes(), &rows, &mut keys);
                for (&row, key) in rows.iter().zip(keys) {
                    assert_key(key, objective, &wide(&query), &stored.fine(row));
                }
            });
        }
    }
}

#[test]
fn panels_give_the_distance_to_every_centroid() {
    for (width, count) in [(1, 192), (7, 128), (128, 64)] {
        let (centroids, stored) =
            (Quantised::sample(1, width, count), Quantised::sample(2, width, 13));
        let expected = Vec::from_iter((0..count as u32).map(|row| centroids.coarse(row)));
        at_every_level(|| {
            let (panels, mut out) = (Panels::new(centroids.planes()), Vec::new());
            // Counts on both sides of a tile's size.
            for row_count in [13, 0, 1, 4, 5, 6] {
                let rows = Vec::from_iter((0..row_count).map(|at| at * 5 % 13));
                panels.distances(stored.planes(), &rows, &mut out);
                assert_eq!(flat(&out).len(), rows.len() * expected.len());
                for (&row, found) in rows.iter().zip(flat(&out).chunks(expected.len())) {
                    let row = stored.coarse(row);
                    for (&found, centroid) in found.iter().zip(&expected) {
                        assert_key(found, Objective::Distance, &row, centroid);
                    }
                }
            }
        });
    }
}

/// The formula in `scan`'s documentation, and how far its roundings may move it.
fn plain_estimate(
    query: &[f64],
    vector: &[f64],
    centroid: &[f64],
    objective: Objective,
) -> (f64, f64) {
    let residual = Vec::from_iter(vector.iter().zip(centroid).map(|(y, c)| y - c));
    let signs = Vec::from_iter(residual.iter().map(|r| r.signum()));
    let squares = product(&residual, &residual);
    let mul = 2.0 * squares / product(&residual, &signs).max(1e-300);
    let along_centroid =
        if objective == Objective::Distance { product(&signs, centroid) } else { 0.0 };
    let add = if objective == Objective::Distance { squares + mul * along_centroid } else { 0.0 };
    let along_query = product(&signs, query);

    // `mul` keeps 5 bits and `add` 10. Each look-up errs by up to half of the tables' unit.
    let groups = query.len() as f64 / 4.0;
    let widest = query.chunks(4).map(|run| run.iter().map(|q| q.abs()).sum()).fold(0.0, f64::max);
    let unit = widest / (32_767.0 / groups).floor().min(63.0);
    let is_flat = query.iter().all(|&q| q == query[0]);
    let tables = unit * if is_flat { groups / 2.0 } else { 1.5 * groups.sqrt() };
    let packing = mul * (along_query - along_centroid).abs() / 64.0 + add.abs() / 1024.0;
    (add - mul * along_query, packing + mul * tables)
}

#[test]
fn a_bound_rules_out_far_entries_and_never_one_at_the_bound() {
    for (width, apart, seed) in WIDTHS
        .into_iter()
        .flat_map(|it| (0..60).map(move |seed| (it, [0.0, 0.01, 0.2][seed as usize % 3], seed)))
    {
        let lines = 4 * width;
        let plus = |a: &[Floats], b: Vec<Floats>| {
            floats(&Vec::from_iter(flat(a).iter().zip(flat(&b)).map(|(a, b)| a + b)))
        };
        let squared_distance = |a: &[Floats], b: &[Floats]| {
            flat(a).iter().zip(flat(b)).map(|(a, b)| (a - b).powi(2)).sum::<f32>()
        };
        let centroid = vector(1000 + seed, lines, 1.0);
        let [near, far] = [2000, 3000].map(|it| plus(&centroid, vector(it + seed, lines, 1.0)));
        let query = plus(&near, vector(4000 + seed, lines, apart + 1e-9));
        let visits = [Visit { block: 0, centroid_key: squared_distance(&query, &centroid) }];
        let within =
            Within { bound: squared_distance(&query, &near), per_distance: 0.0, fixed: 0.0 };
        at_every_level(|| {
            let mut block = vec![Line::ZERO; scan::block_lines(width)];
            for (entry, vector) in [&near, &far].into_iter().enumerate() {
                scan::write_entry(&mut block, entry, vector, &centroid, Objective::Distance);
            }
            let (mut tables, mut out) = (Tables::default(), [Floats::ZERO]);
            tables.set(&query);
            scan::estimate(&tables, &block, &visits, &mut out);
            assert!(scan::rule_out(&tables, &block, &visits, within, &mut out));
            assert_eq!(out[0].0.map(f32::is_finite)[..2], [true, false], "{width} {seed}");
        });
    }
}

#[test]
fn the_scan_follows_its_formula_for_every_entry() {
    const ENTRIES: usize = 3 * ENTRIES_PER_BLOCK;
    const CLEARED: usize = 21;
    let cases = WIDTHS.into_iter().flat_map(|width| OBJECTIVES.map(|it| (width, it)));
    for ((width, objective), size) in cases.flat_map(|it| [(it, 1e-9), (it, 1.0), (it, 1e12)]) {
        let (lines, block) = (4 * width, scan::block_lines(width));
        let centroid = vector(100, lines, size / 4.0);
        let mut vectors = Vec::from_iter((0..ENTRIES as u64).map(|seed| vector(seed, lines, size)));
        // No residual at all, and the signs that give a flat query its largest and smallest sums.
        vectors[1] = centroid.clone();
        [vectors[2], vectors[3]] = [size, -size].map(|value| vec![Floats([value; 16]); lines]);
        let visits =
            [2, 0, 1, 2].map(|block| Visit { block, centroid_key: block as f32 * size * size });

        for query in [vectors[9].clone(), vectors[2].clone()] {
            let plain =
                |it: &Vec<_>| plain_estimate(&wide(&query), &wide(it), &wide(&centroid), objective);
            let expected = Vec::from_iter(vectors.iter().map(plain));
            at_every_level(|| {
                // Entries are written over whatever a block held.
                let mut arena = vec![Line([0x5a; 64]); 3 * block];
                for (at, vector) in vectors.iter().enumerate() {
                    let lines = &mut arena[at / ENTRIES_PER_BLOCK * block..][..block];
                    scan::write_entry(lines, at % ENTRIES_PER_BLOCK, vector, &centroid, objective);
                }
                scan::clear_entry(&mut arena[block..][..block], CLEARED - ENTRIES_PER_BLOCK);
                let (mut tables, mut out) = (Tables::default(), [Floats::ZERO; 4]);
                tables.set(&query);
                scan::estimate(&tables, &arena, &visits, &mut out);
                for (visit, line) in visits.iter().zip(out) {
                    for (at, found) in (visit.block as usize * ENTRIES_PER_BLOCK..).zip(line.0) {
                        let (key, (estimate, tolerance)) = (visit.centroid_key, expected[at]);
                        if at == CLEARED {
                            assert_eq!(found, f32::INFINITY);
                        } else {
                            assert_close(found, f64::from(key) + estimate, tolerance);
                        }
                    }
                }
            });
        }
    }
}

//! Classic LSH: tables whose keys are signs of random projections (hyperplanes), or the cells
//! `floor((a.x + b) / w)` that they fall in (p-stable).
//!
//! A query probes the occupied buckets of all tables in order of how near it comes to hashing into
//! them. Scoring every bucket with SIMD costs less than generating probes one at a time.

use hashbrown::HashMap;
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::rows::Rows;
use crate::index::Slot;
use crate::kernel::rotate::inner_product;
use crate::kernel::{self, Floats, flat, flat_mut};
use crate::model::{Classic, limits};
use crate::sketch::standard_normal;

const USUAL_TABLES: usize = 12;
/// Hashes are added until buckets hold about this many records, which is six blocks.
const RECORDS_PER_BUCKET: usize = 96;
/// A cell's usual width, in standard deviations of a projection.
const USUAL_WIDTH: f32 = 2.5;
/// Buckets are numbered in tiles of this many, each of one table.
pub const TILE: usize = 64;

/// One table's hashes of one vector. Those past the table's number are 0.
pub type Code = [i8; limits::HASHES];

/// The hash functions. Its fields are format 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct Family {
    pub tables: usize,
    pub hashes: usize,
    /// `None` for hyperplanes.
    pub width: Option<f32>,
    /// `a` for each hash of each table.
    directions: Vec<f32>,
    /// `b / w` for each.
    offsets: Vec<f32>,
}

impl Family {
    fn random(
        tables: usize,
        hashes: usize,
        width: Option<f32>,
        dim: usize,
        random: &mut impl Rng,
    ) -> Self {
        let directions =
            (0..tables * hashes * dim).map(|_| standard_normal(random) as f32).collect();
        let offsets = (0..tables * hashes).map(|_| random.random()).collect();
        Self { tables, hashes, width, directions, offsets }
    }

    /// Draws secret hash functions, choosing from the `distinct` rows what the settings leave open.
    pub fn choose(settings: Classic, rows: &Rows, distinct: &[Slot]) -> Self {
        let (planes, random) = (rows.planes(), &mut rand::rng());
        let mut norms =
            Vec::from_iter(distinct.iter().map(|&slot| planes.scales[slot as usize].norm));
        // A projection's variance is the vector's squared length.
        let spread = norms.select_nth_unstable_by(distinct.len() / 2, f32::total_cmp).1.sqrt();
        let width =
            settings.is_p_stable.then(|| settings.width.unwrap_or(USUAL_WIDTH * spread.max(1e-30)));
        let hashes = settings.hashes.unwrap_or_else(|| {
            let trial =
                HashTables::new(Self::random(1, limits::HASHES, width, 64 * planes.width, random));
            let mut codes = trial.codes(rows, distinct);
            codes.sort_unstable();
            let buckets = |hashes| codes.chunk_by(|a, b| a[..hashes] == b[..hashes]).count();
            let suffices = |&hashes: &usize| buckets(hashes) * RECORDS_PER_BUCKET >= distinct.len();
            (1..limits::HASHES).find(suffices).unwrap_or(limits::HASHES)
        });
        Self::random(
            settings.tables.unwrap_or(USUAL_TABLES),
            hashes,
            width,
            64 * planes.width,
            random,
        )
    }

    pub fn fits(&self, dim: usize) -> bool {
        (1..=limits::TABLES).contains(&self.tables)
            && (1..=limits::HASHES).contains(&self.hashes)
            && self.offsets.len() == self.tables * self.hashes
            && self.directions.len() == self.offsets.len() * dim
    }
}

#[derive(Clone, Copy)]
struct Tile {
    table: usize,
    used: usize,
}

pub struct HashTables {
    pub family: Family,
    directions: Vec<Floats>,
    buckets: HashMap<(u8, Code), u32>,
    tiles: Vec<Tile>,
    /// For each tile, for each hash, its buckets' values.
    columns: Vec<[i8; TILE]>,
    /// Each table's newest tile.
    open_tiles: Vec<Option<usize>>,
}

impl HashTables {
    pub fn new(family: Family) -> Self {
        Self {
            directions: bytemuck::pod_collect_to_vec(&family.directions),
            open_tiles: vec![None; family.tables],
            family,
            buckets: HashMap::new(),
            tiles: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// The bucket numbers given out, some of which are still unused.
    pub fn count(&self) -> usize {
        self.tiles.len() * TILE
    }

    /// Each hash before it is cut down to a sign or a cell.
    fn projections(&self, vector: &[Floats]) -> impl Iterator<Item = f32> {
        self.directions.chunks(vector.len()).zip(&self.family.offsets).map(
            move |(direction, offset)| {
                let along = inner_product(direction, vector);
                self.family
                    .width
                    .map_or(along, |width| (along / width + offset).clamp(-127.0, 127.0))
            },
        )
    }

    /// For each of `slots`, its code in each table.
    pub fn codes(&self, rows: &Rows, slots: &[Slot]) -> Vec<Code> {
        let Family { tables, hashes, width, .. } = self.family;
        let mut codes = vec![Code::default(); slots.len() * tables];
        let mut vector = vec![Floats::ZERO; 4 * rows.planes().width];
        for (&slot, codes) in slots.iter().zip(codes.chunks_mut(tables)) {
            rows.decode(slot, &mut vector);
            for (hash, value) in
                codes.iter_mut().flat_map(|code| &mut code[..hashes]).zip(self.projections(&vector))
            {
                *hash = if width.is_some() { value.floor() } else { value.signum() } as i8;
            }
        }
        codes
    }

    /// The bucket for a code, which is made if it is the first.
    pub fn bucket(&mut self, table: usize, code: &Code) -> u32 {
        let Self { buckets, tiles, columns, open_tiles, family, .. } = self;
        *buckets.entry((table as u8, *code)).or_insert_with(|| {
            let at = open_tiles[table].filter(|&at| tiles[at].used < TILE).unwrap_or_else(|| {
                tiles.push(Tile { table, used: 0 });
                columns.resize(tiles.len() * family.hashes, [0; TILE]);
                *open_tiles[table].insert(tiles.len() - 1)
            });
            let lane = tiles[at].used;
            tiles[at].used += 1;
            columns[at * family.hashes..][..family.hashes]
                .iter_mut()
                .zip(code)
                .for_each(|(column, &hash)| column[lane] = hash);
            (at * TILE + lane) as u32
        })
    }

    /// Every bucket's table and code, in an order that gives them the same numbers again.
    pub fn listed(&self) -> Vec<(u8, Code)> {
        let mut listed = Vec::from_iter(self.buckets.iter().map(|(&key, &bucket)| (bucket, key)));
        listed.sort_unstable_by_key(|&(bucket, _)| bucket);
        listed.into_iter().map(|(_, key)| key).collect()
    }

    /// For every bucket, how far `query` is from hashing into it.
    pub fn remoteness<'a>(&self, query: &[Floats], buffer: &'a mut Vec<Floats>) -> &'a [Floats] {
        let (projections, hashes) = (Vec::from_iter(self.projections(query)), self.family.hashes);
        buffer.resize(self.count() / 16, Floats::ZERO);
        let outs = flat_mut(buffer).as_chunks_mut::<TILE>().0;
        kernel::vectorized(
            #[inline(always)]
            || {
                for ((tile, columns), out) in
                    self.tiles.iter().zip(self.columns.chunks(hashes)).zip(outs)
                {
                    let mut sums = [0.0; TILE];
                    for (column, &value) in columns.iter().zip(&projections[tile.table * hashes..])
                    {
                        let pairs = sums.iter_mut().zip(column);
                        if self.family.width.is_some() {
                            pairs.for_each(|(sum, &cell)| {
                                *sum += (value - 0.5 - f32::from(cell)).powi(2)
                            });
                        } else {
                            // Twice the margin of each hyperplane that it would have to cross.
                            pairs.for_each(|(sum, &sign)| {
                                *sum += value.abs() - value * f32::from(sign)
                            });
                        }
                    }
                    *out = sums;
                    out[tile.used..].fill(f32::INFINITY);
                }
            },
        );
        buffer
    }

    pub fn memory_bytes(&self) -> usize {
        2 * size_of_val(flat(&self.directions))
            + self.buckets.allocation_size()
            + size_of_val(&self.columns[..])
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha20Rng;

    use super::*;

    /// The share of single hashes, and of keys of four, on which two vectors agree.
    fn collision_rates(width: Option<f32>, pair: [[f32; 2]; 2]) -> [f64; 2] {
        let mut rows = Rows::new(1);
        for vector in pair {
            let mut padded = [Floats::ZERO; 4];
            padded[0].0[..2].copy_from_slice(&vector);
            rows.push(&padded);
        }
        const TABLES: usize = 4096;
        let family = Family::random(TABLES, 4, width, 64, &mut ChaCha20Rng::seed_from_u64(1));
        let codes = HashTables::new(family).codes(&rows, &[0, 1]);
        let pairs = || codes[..TABLES].iter().zip(&codes[TABLES..]);
        let single: usize = pairs().map(|(a, b)| (0..4).filter(|&at| a[at] == b[at]).count()).sum();
        [single as f64 / 4.0, pairs().filter(|(a, b)| a == b).count() as f64]
            .map(|it| it / TABLES as f64)
    }

    #[track_caller]
    fn assert_theory([single, key]: [f64; 2], chance: f64) {
        assert!((single - chance).abs() < 0.012, "{single} for {chance}");
        assert!((key - chance.powi(4)).abs() < 0.025, "{key} for {}", chance.powi(4));
    }

    #[test]
    fn hyperplanes_collide_by_the_angle() {
        for angle in [0.1f32, 0.5, 1.0, 2.0, 3.0] {
            let rates = collision_rates(None, [[3.0, 0.0], [angle.cos(), angle.sin()]]);
            assert_theory(rates, 1.0 - f64::from(angle) / std::f64::consts::PI);
        }
    }

    /// Datar, Immorlica, Indyk and Mirrokni's formula for Gaussian projections.
    #[test]
    fn cells_collide_by_the_distance() {
        for distance in [0.2, 1.0, 2.0, 6.0] {
            let rates = collision_rates(Some(2.0), [[1.0, 1.0], [1.0, 1.0 + distance]]);
            let ratio = 2.0 / f64::from(distance);
            let spill =
                (2.0 / std::f64::consts::PI).sqrt() / ratio * -(-ratio * ratio / 2.0).exp_m1();
            assert_theory(rates, libm::erf(ratio / std::f64::consts::SQRT_2) - spill);
        }
    }
}

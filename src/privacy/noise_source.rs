//! The randomness of the mechanisms, and exact samplers on it.
//!
//! Only integers are used. Float noise leaves outputs that one input can give and its neighbour
//! cannot, which voids epsilon.

use std::cell::RefCell;

use rand::rngs::ChaCha12Rng;
use rand::{Rng, RngExt, SeedableRng};

use crate::crypto::Key;

/// The scale of both discrete distributions.
pub const SCALE: u64 = 1 << 16;

/// Seeded by the operating system alone: noise that depends on the record, or on a seed that
/// someone could learn, lets them confirm a guess.
pub struct NoiseSource {
    random: ChaCha12Rng,
    /// Unused tosses of a coin that shows 1 with probability e^(-1/2), lowest bit first.
    coins: u64,
    coin_count: u32,
}

impl NoiseSource {
    /// Runs `work` with this thread's source.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static SOURCE: RefCell<NoiseSource> = RefCell::new(NoiseSource::new()));
        SOURCE.with_borrow_mut(work)
    }

    fn new() -> Self {
        Self::from_key(&Key::generate())
    }

    #[cfg(test)]
    pub fn seeded(seed: u8) -> Self {
        Self::from_key(&Key::from_bytes(&[seed; 32]).unwrap())
    }

    pub(super) fn from_key(key: &Key) -> Self {
        Self { random: ChaCha12Rng::from_seed(*key.expose()), coins: 0, coin_count: 0 }
    }

    pub fn fill(&mut self, words: &mut [u32]) {
        self.random.fill(words);
    }

    /// An integer z with probability proportional to `exp(-z² / (2 S²))`, S being the scale.
    ///
    /// This is Karney's algorithm: write `|z| = k S + j`, draw k with weight `exp(-k²/2)` and j
    /// uniformly, and accept with the remaining factor `exp(-j (2 k S + j) / (2 S²))`.
    pub fn discrete_gaussian(&mut self) -> i64 {
        loop {
            let k = self.heads_before_tail();
            if !self.all_heads(k * k.saturating_sub(1)) {
                continue;
            }
            let bits = self.random.next_u32();
            let (j, is_negative) = (u64::from(bits) % SCALE, bits >> 31 == 1);
            // In units of 1/(2 S²) = 2^-33, so the top half counts whole halves.
            let exponent = j * (2 * k * SCALE + j);
            let size = (k * SCALE + j) as i64;
            // Zero would otherwise come up under both signs.
            let is_second_zero = size == 0 && is_negative;
            if self.all_heads(exponent >> 32) & self.exp_minus(exponent as u32) & !is_second_zero {
                return if is_negative { -size } else { size };
            }
        }
    }

    /// An integer z with probability proportional to `exp(-|z| / S)`.
    pub fn discrete_laplace(&mut self) -> i64 {
        loop {
            let (size, is_negative) = (self.geometric() as i64, self.random.random::<bool>());
            if size != 0 || !is_negative {
                return if is_negative { -size } else { size };
            }
        }
    }

    /// The same for z of 0 or more: `z = k S + j` again.
    pub fn geometric(&mut self) -> u64 {
        loop {
            let j = u64::from(self.random.next_u32()) % SCALE;
            let exponent = 2 * j * SCALE;
            if self.all_heads(exponent >> 32) && self.exp_minus(exponent as u32) {
                return self.heads_before_tail() / 2 * SCALE + j;
            }
        }
    }

    /// From 0 to 1, for the randomizing that claims no epsilon.
    pub fn uniform(&mut self) -> f32 {
        self.random.random()
    }

    /// True with probability `exp(-x)`, where `x = numerator / 2^33`.
    fn exp_minus(&mut self, numerator: u32) -> bool {
        self.finish_series(u64::from(numerator), 1)
    }

    /// Canonne, Kamath and Steinke's series, from trial `trial` on: the n-th trial passes with
    /// probability x/n, and the first to fail is odd with probability `exp(-x)`.
    fn finish_series(&mut self, numerator: u64, mut trial: u32) -> bool {
        while self.random.next_u64() >> 31 < numerator && self.one_in(trial) {
            trial += 1;
        }
        trial % 2 == 1
    }

    fn one_in(&mut self, count: u32) -> bool {
        loop {
            // Rejection, because scaling a draw into the range would be slightly uneven.
            match self.random.next_u32() & (count.next_power_of_two() - 1) {
                drawn if drawn < count => return drawn == 0,
                _ => {}
            }
        }
    }

    fn heads_before_tail(&mut self) -> u64 {
        let mut heads = 0;
        loop {
            let run = self.coins.trailing_ones();
            if run < self.coin_count {
                self.use_coins(run + 1);
                return heads + u64::from(run);
            }
            heads += u64::from(self.coin_count);
            self.toss_coins();
        }
    }

    /// True with probability `exp(-count/2)`.
    fn all_heads(&mut self, mut count: u64) -> bool {
        loop {
            let taken = count.min(self.coin_count.into()) as u32;
            let are_heads = self.coins.trailing_ones() >= taken;
            self.use_coins(taken);
            count -= u64::from(taken);
            if count == 0 || !are_heads {
                return are_heads;
            }
            self.toss_coins();
        }
    }

    fn use_coins(&mut self, count: u32) {
        self.coins >>= count;
        self.coin_count -= count;
    }

    /// One 16-bit draw settles the first five trials of the series for x = 1/2. Of 3,840 equal
    /// cases, 2,329 stop at an odd trial, 1,510 at an even one, and one goes on.
    fn toss_coins(&mut self) {
        const COUNT: usize = 60;
        const CASE: u16 = 17;
        let mut draws = [0u16; COUNT];
        self.random.fill(&mut draws);
        self.coins = 0;
        for (at, mut draw) in draws.into_iter().enumerate() {
            let mut is_head = draw < 2329 * CASE;
            if draw >= 3839 * CASE {
                while draw >= 3840 * CASE {
                    draw = self.random.random();
                }
                let goes_on = draw >= 3839 * CASE;
                is_head = if goes_on { self.finish_series(1 << 32, 6) } else { draw < 2329 * CASE };
            }
            self.coins |= u64::from(is_head) << at;
        }
        self.coin_count = COUNT as u32;
    }
}

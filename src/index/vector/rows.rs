//! Projected vectors at sixteen bits a coordinate. The f32 originals stay on disk.

use crate::kernel::quantize::{self, Planes, Scale};
use crate::kernel::{Floats, Line, Slab};

pub struct Rows {
    width: usize,
    high: Slab<Line>,
    low: Slab<Line>,
    scales: Slab<Scale>,
}

impl Rows {
    pub fn new(width: usize) -> Self {
        Self { width, high: Slab::default(), low: Slab::default(), scales: Slab::default() }
    }

    /// Rows that have only their high planes.
    pub fn coarse(width: usize, high: &[Line], scales: &[Scale]) -> Self {
        let mut rows = Self { low: Slab::zeroed(high.len()), ..Self::new(width) };
        rows.high.extend(high);
        rows.scales.extend(scales);
        rows
    }

    pub fn push(&mut self, values: &[Floats]) {
        let (high, low) = (self.high.grow(self.width), self.low.grow(self.width));
        self.scales.push(quantize::quantize(values, high, low));
    }

    pub fn prepare_for(&self, other: &Self) {
        self.high.prepare_for(other.high.len());
        self.low.prepare_for(other.low.len());
    }

    pub fn append(&mut self, other: &Self) {
        self.high.extend(&other.high);
        self.low.extend(&other.low);
        self.scales.extend(&other.scales);
    }

    pub fn count(&self) -> usize {
        self.scales.len()
    }

    #[inline]
    pub fn planes(&self) -> Planes<'_> {
        Planes { width: self.width, high: &self.high, low: &self.low, scales: &self.scales }
    }

    pub fn decode(&self, row: u32, values: &mut [Floats]) {
        let planes = self.planes();
        let step = planes.scales[row as usize].step;
        quantize::dequantize(planes.high(row), planes.low(row), step, values);
    }

    pub fn memory_bytes(&self) -> usize {
        self.high.memory_bytes() + self.low.memory_bytes() + self.scales.memory_bytes()
    }
}

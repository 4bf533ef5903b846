//! A query, encoded once and then scored many times.

use super::Frame;
use crate::kernel::dot::SignedBytes;
use crate::kernel::quantize::{self, Objective, Planes};
use crate::kernel::scan::Tables;
use crate::kernel::{Floats, Line};
use crate::model::Metric;

#[derive(Default)]
pub struct EncodedQuery {
    pub objective: Objective,
    /// The float error of normalising, which does not shrink with the distance from the centre.
    pub least_step: f32,
    pub values: Vec<Floats>,
    pub bytes: SignedBytes,
    pub tables: Tables,
    planes: Vec<Line>,
}

impl EncodedQuery {
    /// Encodes the projected vector that `fill` writes.
    pub fn set<T>(&mut self, frame: &Frame, fill: impl FnOnce(&mut [Floats]) -> T) -> T {
        let width = frame.width();
        self.objective = frame.objective();
        self.least_step = if frame.metric == Metric::Cosine { 1e-7 } else { 0.0 };
        self.values.resize(4 * width, Floats::ZERO);
        let result = fill(&mut self.values);
        self.planes.resize(2 * width, Line::ZERO);
        let (high, low) = self.planes.split_at_mut(width);
        let scale = quantize::quantize(&self.values, high, low);
        self.bytes.set(high, scale);
        self.tables.set(&self.values);
        result
    }

    /// The query as the only row of some planes.
    pub fn planes(&self) -> Planes<'_> {
        let width = self.planes.len() / 2;
        let (high, low) = self.planes.split_at(width);
        Planes { width, high, low, scales: std::slice::from_ref(&self.bytes.scale) }
    }
}

//! The coordinates that the index works in: denoised if that helps, normalised for cosine,
//! centred, and rotated.

use super::denoiser::{self, Denoiser};
use crate::kernel::quantize::Objective;
use crate::kernel::rotate::{combine, inner_product};
use crate::kernel::{Floats, flat, flat_mut};
use crate::model::Metric;
use crate::privacy::{GaussianMechanism, VectorProbe};
use crate::sketch::Rotation;

/// The records that a frame is centred on.
const CENTRE_SAMPLE: usize = 256;

pub struct Frame {
    pub(super) metric: Metric,
    rotation: Rotation,
    /// Quantisation errs in proportion to the distance from here.
    centre: Vec<Floats>,
    /// The records' noise, if a denoiser can be fitted to it.
    noise: Option<GaussianMechanism>,
    pub(super) denoiser: Option<Denoiser>,
}

/// For `dot`: a record's product with the query is `length * (q.y) + at_centre`.
#[derive(Clone, Copy, Default)]
pub struct QueryScale {
    pub length: f64,
    pub at_centre: f64,
}

impl Frame {
    pub fn new(metric: Metric, rotation: Rotation, noise: Option<GaussianMechanism>) -> Self {
        let noise = noise.filter(Denoiser::suits);
        Self {
            metric,
            centre: vec![Floats::ZERO; rotation.lines()],
            rotation,
            noise,
            denoiser: None,
        }
    }

    pub(super) fn sample_size(&self, may_denoise: bool) -> usize {
        if may_denoise && self.noise.is_some() { denoiser::SAMPLE } else { CENTRE_SAMPLE }
    }

    /// Centres the frame on the mean of `sample`, less any wild outliers.
    pub(super) fn fit(&mut self, sample: &[Vec<f32>], may_denoise: bool) {
        let fitted =
            self.noise.filter(|_| may_denoise).and_then(|noise| Denoiser::fit(sample, &noise, 1));
        self.denoiser = fitted.and_then(|(denoiser, helps)| helps.then_some(denoiser));
        let load = |values: &Vec<f32>| {
            let mut lines = self.zeros();
            self.load_record(values, &mut lines);
            (inner_product(&lines, &lines), lines)
        };
        let mut sample: Vec<_> =
            sample.iter().step_by(sample.len() / (CENTRE_SAMPLE + 1) + 1).map(load).collect();
        sample.sort_by(|a, b| a.0.total_cmp(&b.0));
        let limit = sample.get(sample.len() / 2).map_or(0.0, |median| 256.0 * median.0);
        let mut centre = self.zeros();
        for (count, (_, lines)) in (1..).zip(sample.iter().filter(|(norm, _)| *norm <= limit)) {
            let weight = 1.0 / count as f32;
            combine(&mut centre, 1.0 - weight, lines, weight);
        }
        self.centre = centre;
    }

    pub(super) fn restore(&mut self, centre: &[f32], denoiser: Option<Denoiser>) -> Option<()> {
        self.denoiser = denoiser;
        (centre.len() == self.centre().len())
            .then(|| flat_mut(&mut self.centre).copy_from_slice(centre))
    }

    /// A stored vector as the index takes it, if that is not as it was stored.
    pub(super) fn denoised(&self, stored: &[f32]) -> Option<Vec<f32>> {
        self.denoiser.as_ref().map(|denoiser| denoiser.apply(stored))
    }

    /// Scores against denoised records need no correction for the noise.
    pub(super) fn denoised_probe<'a>(&self, probe: &'a VectorProbe) -> Option<VectorProbe<'a>> {
        let denoiser = self.denoiser.as_ref()?;
        let values = if probe.is_stored {
            denoiser.apply(&probe.values).into()
        } else {
            (*probe.values).into()
        };
        Some(VectorProbe {
            values,
            is_stored: probe.is_stored,
            cosine_gain: 1.0,
            distance_excess: 0.0,
        })
    }

    pub(super) fn centre(&self) -> &[f32] {
        flat(&self.centre)
    }

    /// The lines in one byte plane of a vector.
    pub(super) fn width(&self) -> usize {
        self.centre.len() / 4
    }

    pub(super) fn zeros(&self) -> Vec<Floats> {
        vec![Floats::ZERO; self.centre.len()]
    }

    pub(super) fn objective(&self) -> Objective {
        if self.metric == Metric::Dot { Objective::Product } else { Objective::Distance }
    }

    pub(super) fn project_record(&self, values: &[f32], out: &mut [Floats]) {
        self.load_record(values, out);
        self.centre_and_rotate(out);
    }

    fn load_record(&self, values: &[f32], out: &mut [Floats]) {
        self.load(
            self.denoised(values).as_deref().unwrap_or(values),
            self.metric == Metric::Cosine,
            out,
        );
    }

    fn centre_and_rotate(&self, out: &mut [Floats]) {
        combine(out, 1.0, &self.centre, -1.0);
        self.rotation.apply(out);
    }

    /// A `dot` query is not centred: only its direction decides the order of the hits.
    pub(super) fn project_query(&self, values: &[f32], out: &mut [Floats]) -> QueryScale {
        if self.metric != Metric::Dot {
            self.load(values, self.metric == Metric::Cosine, out);
            self.centre_and_rotate(out);
            return QueryScale::default();
        }
        let length = self.load(values, true, out);
        let at_centre =
            values.iter().zip(self.centre()).map(|(&q, &c)| f64::from(q) * f64::from(c));
        self.rotation.apply(out);
        QueryScale { length, at_centre: at_centre.sum() }
    }

    /// Turns a projected record into a projected query of the same content.
    pub(super) fn record_to_query(&self, projected: &mut [Floats]) {
        if self.metric == Metric::Dot {
            let mut centre = self.centre.clone();
            self.rotation.apply(&mut centre);
            combine(projected, 1.0, &centre, 1.0);
            normalise(projected);
        }
    }

    /// Pads `values` into `out`. If it normalises them, it returns the length that they had.
    fn load(&self, values: &[f32], normalises: bool, out: &mut [Floats]) -> f64 {
        let (filled, padding) = flat_mut(out).split_at_mut(values.len());
        filled.copy_from_slice(values);
        padding.fill(0.0);
        if normalises { normalise(out) } else { 1.0 }
    }
}

/// Scales `values` to length 1, unless they are all zero, and returns the length that they had.
fn normalise(values: &mut [Floats]) -> f64 {
    let squares = inner_product(values, values);
    if squares > 1e-24 {
        let factor = squares.sqrt().recip();
        flat_mut(values).iter_mut().for_each(|value| *value *= factor);
        return squares.sqrt().into();
    }
    // The squares of tiny coordinates vanish in f32.
    let length = flat(values).iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if length > 0.0 {
        flat_mut(values).iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
    }
    length
}

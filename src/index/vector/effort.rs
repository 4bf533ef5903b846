//! How hard to search: the measured trade between time and recall, for each of a few k.

use serde::{Deserialize, Serialize};

/// Rough nanoseconds for each step of a search, for choosing between ways to run it.
#[derive(Clone, Copy)]
pub struct Costs {
    pub block: f32,
    pub probe: f32,
    pub shortlisted: f32,
    /// One record of a scan that skips the sketches.
    pub scanned: f32,
}

impl Costs {
    pub fn new(width: usize) -> Self {
        let width = width as f32;
        Self {
            block: 2.0 + 1.9 * width,
            probe: 25.0 + 3.0 * width,
            shortlisted: 10.0 + 3.5 * width,
            scanned: 3.0 + width,
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Effort {
    /// The buckets to scan.
    pub probes: f32,
    /// The entries, best estimates first, to score in eight bits.
    pub shortlist: f32,
    pub cost: f32,
}

/// For one k, the cheapest efforts in rising order, each with a recall that it can be trusted for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Curve {
    pub k: f32,
    pub points: Vec<(f32, Effort)>,
}

impl Curve {
    fn reaching(&self, recall: f32) -> Option<Effort> {
        Some(self.points.get(self.points.partition_point(|point| point.0 < recall))?.1)
    }
}

/// Curves in rising order of k.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Calibration(pub Vec<Curve>);

impl Calibration {
    /// `None` if no effort short of comparing with everything was seen to reach `recall`.
    pub fn effort(&self, k: f32, recall: f32) -> Option<Effort> {
        let above = self.0.partition_point(|curve| curve.k < k);
        let Some(upper) = self.0.get(above) else {
            let last = self.0.last()?;
            let (effort, growth) = (last.reaching(recall)?, k / last.k);
            return Some(Effort {
                probes: effort.probes * growth.powf(0.75),
                shortlist: effort.shortlist * growth,
                cost: effort.cost * growth,
            });
        };
        let high = upper.reaching(recall)?;
        let lower = self.0[..above].last().filter(|_| upper.k > k);
        // A small k has the fewest samples behind it, so it may not vouch for a high recall.
        let Some((lower, low)) = lower.and_then(|lower| Some((lower, lower.reaching(recall)?)))
        else {
            return Some(high);
        };
        let by_log = (k / lower.k).ln() / (upper.k / lower.k).ln();
        let between = |low: f32, high: f32| low + (high - low) * by_log;
        Some(Effort {
            probes: between(low.probes, high.probes),
            shortlist: between(low.shortlist, high.shortlist),
            cost: between(low.cost, high.cost),
        })
    }
}

//! How long work reports its progress, and learns that it should stop.

use std::ops::Range;

use super::Invalid;

/// Why long work gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("it was cancelled")]
    Cancelled,
}

pub trait Pace: Sync {
    /// Called often, so it may also let other threads run.
    fn should_stop(&self) -> bool;

    /// `share` runs from 0 to 1.
    fn report(&self, share: f32);

    fn check(&self) -> Result<(), Halt> {
        if self.should_stop() { Err(Halt::Cancelled) } else { Ok(()) }
    }

    /// Reports that `done` of `total` steps are done, and checks.
    fn reached(&self, done: usize, total: usize) -> Result<(), Halt> {
        self.report(done as f32 / total.max(1) as f32);
        self.check()
    }
}

/// A part of some work, which takes up this range of its progress.
pub struct Stage<'a>(pub &'a dyn Pace, pub Range<f32>);

impl Pace for Stage<'_> {
    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }

    fn report(&self, share: f32) {
        self.0.report(self.1.start + share * (self.1.end - self.1.start));
    }
}

/// Never stops the work, and shows its progress to nobody.
pub struct Unhurried;

impl Pace for Unhurried {
    fn should_stop(&self) -> bool {
        false
    }

    fn report(&self, _: f32) {}
}

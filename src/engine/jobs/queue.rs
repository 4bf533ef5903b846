//! The jobs that this process runs, one at a time.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use crate::memory;
use crate::model::Pace;

#[derive(Default)]
pub(in crate::engine) struct Control {
    progress: AtomicU32,
    pub stops: AtomicBool,
    pub is_starved: AtomicBool,
}

impl Control {
    pub fn progress(&self) -> f32 {
        f32::from_bits(self.progress.load(Ordering::Relaxed))
    }
}

impl Pace for Control {
    fn should_stop(&self) -> bool {
        // The scheduler alone would leave a waiting query for milliseconds.
        std::thread::yield_now();
        if memory::check_background().is_err() {
            self.is_starved.store(true, Ordering::Relaxed);
        }
        self.stops.load(Ordering::Relaxed) || self.is_starved.load(Ordering::Relaxed)
    }

    fn report(&self, share: f32) {
        self.progress.fetch_max(share.to_bits(), Ordering::Relaxed);
    }
}

pub type Live = HashMap<String, Arc<Control>>;

#[derive(Default)]
pub(in crate::engine) struct Jobs {
    /// Those that run or wait. It is held while a job's record is read or changed, and is taken
    /// before any lock of a collection.
    pub live: Mutex<Live>,
    /// The ids of those that wait, the first of which runs.
    queue: Mutex<VecDeque<String>>,
    moved: Condvar,
    /// Seconds since 1970.
    pub next_scrub: AtomicU64,
}

impl Jobs {
    pub fn join_queue(&self, id: &str) {
        self.queue.lock().push_back(id.into());
    }

    /// False if the job left the queue first.
    pub fn await_turn(&self, id: &String) -> bool {
        let mut queue = self.queue.lock();
        self.moved.wait_while(&mut queue, |queue| queue.contains(id) && queue[0] != *id);
        queue.contains(id)
    }

    pub fn leave_queue(&self, id: &str) {
        self.queue.lock().retain(|other| other != id);
        self.moved.notify_all();
    }

    pub fn stop(&self, id: &str, live: &Live) {
        live.get(id).inspect(|control| control.stops.store(true, Ordering::Relaxed));
        self.leave_queue(id);
    }

    pub fn stop_all(&self) {
        self.live.lock().values().for_each(|control| control.stops.store(true, Ordering::Relaxed));
    }
}

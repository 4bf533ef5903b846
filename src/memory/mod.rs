//! The process's memory budget, so that work is refused before the kernel would end the process.
//!
//! It goes by what is resident, plus what work in hand has reserved. Work that grows in steps
//! checks at each, and work that grows at once reserves first. There is no limit until one is set.

mod system;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

pub use system::{available, is_address_space_limited};

/// The shares of the limit at which each kind of growth is refused. Requests give way to purges.
const INDEXES: f64 = 0.66;
const REQUESTS: f64 = 0.75;
const BACKGROUND: f64 = 0.9;
/// What the server and sled's caches take besides the indexes.
const OVERHEAD_BYTES: usize = 64 << 20;
/// Less than this is never refused, so that small queries and deletes always get through. The
/// limit on connections bounds their sum.
pub const SMALL_BYTES: usize = 64 << 10;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static RESERVED: AtomicUsize = AtomicUsize::new(0);
static HOLDINGS: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Shortage {
    #[error("the server is short of memory; try again, ask for less, or raise --memory-limit")]
    ForNow,
    #[error("this needs more memory than the server can spare; send less, or raise --memory-limit")]
    TooLarge,
    #[error(
        "the indexes would leave no memory for a purge; delete items and purge, or raise \
         --memory-limit"
    )]
    Indexes,
}

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

fn share(share: f64) -> usize {
    (limit() as f64 * share) as usize
}

/// Whether a request may take `bytes` more.
pub fn check(bytes: usize) -> Result<(), Shortage> {
    if bytes < SMALL_BYTES || system::resident() + RESERVED.load(Relaxed) + bytes <= share(REQUESTS)
    {
        return Ok(());
    }
    let indexes: usize = HOLDINGS.lock().values().sum();
    // A request holds about as much again from its earlier steps.
    Err(if OVERHEAD_BYTES + indexes + 2 * bytes > share(REQUESTS) {
        Shortage::TooLarge
    } else {
        Shortage::ForNow
    })
}

/// Whether a start, a rebuild or a job may take another step.
pub fn check_background() -> Result<(), Shortage> {
    if system::resident() <= share(BACKGROUND) { Ok(()) } else { Err(Shortage::ForNow) }
}

/// Memory that a request is about to use. It counts until this is dropped.
#[must_use]
pub struct Reservation(usize);

pub fn reserve(bytes: usize) -> Result<Reservation, Shortage> {
    static TURN: Mutex<()> = Mutex::new(());
    if bytes < SMALL_BYTES {
        return Ok(Reservation(0));
    }
    let _turn = TURN.lock();
    check(bytes)?;
    RESERVED.fetch_add(bytes, Relaxed);
    Ok(Reservation(bytes))
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            RESERVED.fetch_sub(self.0, Relaxed);
        }
    }
}

/// The memory of one collection's indexes.
pub struct Holding(u64);

impl Holding {
    pub fn new(bytes: usize) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let holding = Self(NEXT.fetch_add(1, Relaxed));
        holding.set(bytes);
        holding
    }

    pub fn set(&self, bytes: usize) {
        HOLDINGS.lock().insert(self.0, bytes);
    }

    /// Refuses growth after which a rebuild, which holds one collection twice, might not fit.
    pub fn check_growth(&self, bytes: usize) -> Result<(), Shortage> {
        let holdings = HOLDINGS.lock();
        let largest = holdings.values().copied().fold(holdings[&self.0] + bytes, usize::max);
        let for_indexes = (limit().saturating_sub(OVERHEAD_BYTES) as f64 * INDEXES) as usize;
        let fits = holdings.values().sum::<usize>() + bytes + largest <= for_indexes;
        if fits { Ok(()) } else { Err(Shortage::Indexes) }
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        HOLDINGS.lock().remove(&self.0);
    }
}

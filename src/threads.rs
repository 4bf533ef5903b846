//! Work on two threads at once.
//!
//! Unlike rayon's pool, these may wait for a disk or a client, and may be called under a lock: they
//! never wait behind other work, nor take any on.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

/// Runs `aside` on a thread of its own, at this one's priority, while `here` runs on this one. If
/// the system has no thread to give, it runs afterwards.
pub fn both<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    let waiting = Mutex::new(Some(aside));
    let aside = || waiting.lock().take().expect("it runs once")();
    thread::scope(|scope| {
        let (thread, here) = (thread::Builder::new().spawn_scoped(scope, aside), here());
        let joined = thread.map_or_else(|_| Ok(aside()), thread::ScopedJoinHandle::join);
        (joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)), here)
    })
}

/// What `work` makes of each of `items`, in order. They are shared between two threads if that
/// gives each at least `least`.
pub fn map<T: Sync, U: Send>(items: &[T], least: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    static HAS_CORES: LazyLock<bool> =
        LazyLock::new(|| thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));
    let map = |items: &[T]| Vec::from_iter(items.iter().map(&work));
    if items.len() < 2 * least || !*HAS_CORES {
        return map(items);
    }
    let (first, second) = items.split_at(items.len() / 2);
    let (second, mut all) = both(|| map(second), || map(first));
    all.extend(second);
    all
}

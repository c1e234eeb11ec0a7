//! Watches and stops a run from another thread, and does the waiting that a stop cuts short.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::error::{Error, Result};

/// A handle on one run. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<State>);

#[derive(Debug, Default)]
struct State {
    stopped: AtomicBool,
    counted: AtomicU64,
    total: OnceLock<Option<u64>>,
    moved: AtomicU64,
}

impl Control {
    /// Makes the run stop once the batches in progress have committed.
    pub fn stop(&self) {
        self.0.stopped.store(true, Relaxed);
    }

    /// While the old rows are being counted, how many have been found.
    pub fn counting(&self) -> Option<u64> {
        self.0.total.get().is_none().then(|| self.0.counted.load(Relaxed))
    }

    /// How many rows the run expects to move, once they are counted.
    pub fn total(&self) -> Option<u64> {
        self.0.total.get().copied().flatten()
    }

    /// How many rows have been moved and committed.
    pub fn moved(&self) -> u64 {
        self.0.moved.load(Relaxed)
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.0.stopped.load(Relaxed)
    }

    pub(super) fn set_counted(&self, rows: u64) {
        self.0.counted.store(rows, Relaxed);
    }

    pub(super) fn set_total(&self, rows: Option<u64>) {
        self.0.total.get_or_init(|| rows);
    }

    pub(super) fn set_moved(&self, rows: u64) {
        self.0.moved.store(rows, Relaxed);
    }
}

/// Sleeps for `pause`, or until `wake` holds.
pub(super) fn sleep(pause: Duration, wake: impl Fn() -> bool) {
    const GLANCE: Duration = Duration::from_millis(20);
    let start = Instant::now();
    while start.elapsed() < pause && !wake() {
        thread::sleep(pause.saturating_sub(start.elapsed()).min(GLANCE));
    }
}

/// Repeats `attempt` while it finds the database busy, for at most `patience`, with pauses that double.
pub(super) fn retry<T>(
    patience: Duration,
    stop: impl Fn() -> bool,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    const LONGEST_PAUSE: Duration = Duration::from_secs(1);
    let start = Instant::now();
    let mut pause = Duration::from_millis(10);
    loop {
        match attempt() {
            Err(Error::Busy(_)) if start.elapsed() < patience => {}
            result => return result,
        }
        // Two sides of a deadlock that paused equally long would meet again.
        let percent = 50 + (RandomState::new().hash_one(()) % 51) as u32;
        sleep(pause * percent / 100, &stop);
        if stop() {
            return Err(Error::Interrupted);
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

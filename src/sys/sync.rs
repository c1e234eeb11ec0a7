//! Running work on several threads, so that a failure or a panic in one ends them all.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Locks `mutex`. Poison is no news: the panic that caused it is already ending the job.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the value out of `mutex`, poisoned or not, for the reason that [`lock`] gives.
pub(crate) fn unwrap_lock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// One thread's wait for another. It stays awake for a moment, as waking can take longer than a chunk's work.
pub(crate) struct Wait {
    began: Instant,
}

impl Wait {
    const AWAKE: Duration = Duration::from_micros(500);

    pub fn begin() -> Self {
        Wait { began: Instant::now() }
    }

    /// As [`Condvar::wait`] for the `guard` of `mutex`. It may return though nothing has changed.
    pub fn on<'a, T>(
        &self,
        changed: &Condvar,
        mutex: &'a Mutex<T>,
        guard: MutexGuard<'a, T>,
    ) -> MutexGuard<'a, T> {
        if self.began.elapsed() >= Self::AWAKE {
            return changed.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
        drop(guard);
        thread::yield_now();
        lock(mutex)
    }
}

/// Calls `work` on each of `states` at once, on the calling thread and as many more as that takes.
///
/// When one call fails or panics, `stop` is called, and must make the others return soon. The error
/// returned is the first to occur, so it is never a mere consequence of `stop`.
pub(crate) fn parallel<S: Send, T: Send>(
    states: impl IntoIterator<Item = S>,
    stop: impl Fn() + Sync,
    work: impl Fn(S) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let failure = Mutex::new(None);
    let fail = |error| {
        lock(&failure).get_or_insert(error);
        stop();
    };
    let run = |state| catch_panic(|| work(state)).map_err(fail).ok();
    let mut states = states.into_iter();
    let results = thread::scope(|scope| {
        let own = states.next();
        let spawn = |state| {
            let thread = thread::Builder::new().spawn_scoped(scope, || run(state));
            thread.map_err(|error| fail(Error::io("start a thread")(error))).ok()
        };
        let threads: Vec<_> = states.map_while(spawn).collect();
        let own = own.and_then(run);
        own.into_iter().chain(threads.into_iter().filter_map(|thread| thread.join().ok()?)).collect()
    });
    lock(&failure).take().map_or(Ok(results), Err)
}

/// Turns a panic in `work` into an error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied());
        Err(Error::Panic(message.unwrap_or("no message").to_owned()))
    })
}

/// A value that threads use one at a time, in the order of tickets numbered from 0.
pub(crate) struct Turnstile<T> {
    /// The ticket whose turn it is, or `None` once closed.
    turn: Mutex<Option<u64>>,
    turned: Condvar,
    value: Mutex<T>,
}

impl<T> Turnstile<T> {
    pub fn new(value: T) -> Self {
        Turnstile { turn: Mutex::new(Some(0)), turned: Condvar::new(), value: Mutex::new(value) }
    }

    /// Waits for `ticket`'s turn, which lasts until [`Self::pass`].
    pub fn enter(&self, ticket: u64) -> Result<MutexGuard<'_, T>> {
        let (wait, mut turn) = (Wait::begin(), lock(&self.turn));
        while turn.ok_or(Error::Cancelled)? != ticket {
            turn = wait.on(&self.turned, &self.turn, turn);
        }
        drop(turn);
        Ok(lock(&self.value))
    }

    /// Ends the current turn.
    pub fn pass(&self) {
        if let Some(turn) = lock(&self.turn).as_mut() {
            *turn += 1;
        }
        self.turned.notify_all();
    }

    /// Turns away all who wait, now and later.
    pub fn close(&self) {
        *lock(&self.turn) = None;
        self.turned.notify_all();
    }

    pub fn into_inner(self) -> T {
        unwrap_lock(self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_come_in_ticket_order_to_threads_that_are_awake_or_asleep() {
        for pause in [Duration::ZERO, 20 * Wait::AWAKE] {
            let order = Turnstile::new(Vec::new());
            let take_turn = |ticket| {
                order.enter(ticket)?.push(ticket);
                thread::sleep(pause);
                order.pass();
                Ok(())
            };
            parallel([3, 1, 0, 2], || order.close(), take_turn).unwrap();
            assert_eq!(order.into_inner(), [0, 1, 2, 3]);
        }
    }

    #[test]
    fn a_panic_frees_those_who_wait_and_is_the_error() {
        let turns = Turnstile::new(());
        let work = |ticket| if ticket == 0 { panic!("first") } else { turns.enter(ticket).map(drop) };
        let error = parallel([2, 0, 1], || turns.close(), work).unwrap_err();
        assert!(matches!(error, Error::Panic(message) if message == "first"));
    }
}

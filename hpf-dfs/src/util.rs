//! Small things that know nothing of the file system.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::{Error, ErrorKind};

/// Locks `mutex`. A panic under it has been reported by the thread that had it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> crate::Result<JoinHandle<T>> {
    let failed = |error| Error::new(ErrorKind::Io, format_args!("cannot start a thread: {error}"));
    thread::Builder::new().spawn(job).map_err(failed)
}

/// Runs `job` on each item, on up to `threads` threads, and stops at the first error.
///
/// The caller's thread is one of them, and none outlives the call, so a `fork` finds no pool.
pub(crate) fn in_parallel<T, E: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    job: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let queue = Mutex::new(Ok(items));
    let work = || {
        let next = || lock(&queue).as_mut().ok()?.next();
        if let Err(error) = std::iter::from_fn(next).try_for_each(&job) {
            let mut queue = lock(&queue);
            if queue.is_ok() {
                *queue = Err(error);
            }
        }
    };
    thread::scope(|scope| {
        // If the system has no more threads to give, those that run take all the items.
        (1..threads).map_while(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).count();
        work();
    });
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}

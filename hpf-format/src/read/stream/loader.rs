//! Threads that load a worker's portions ahead of it, as far as its buffer allows.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use super::load::{Failure, Source};
use super::sample::Loaded;
use super::schedule::Schedule;
use crate::util::worker_died;
use crate::{Error, Result};

/// Enough to keep a local disk busy, and to decode faster than a loop can take samples.
const MIN_THREADS: usize = 4;

/// Neighbouring ranges are fetched together up to this size.
const MAX_JOB: u64 = 2 << 20;

/// The threads end soon after this is dropped. It does not wait for their requests.
pub(super) struct Loader(Arc<Shared>);

struct Shared {
    source: Source,
    buffer_size: u64,
    /// Each portion that has samples left, and its range, in the order in which to load them.
    queue: Vec<(usize, u32)>,
    /// How many at its start are needed at once, and so are sorted by range.
    first_needed: usize,
    progress: Mutex<Progress>,
    has_room: Condvar,
    has_loaded: Condvar,
}

#[derive(Default)]
struct Progress {
    /// The first in the queue that no thread has taken.
    next: usize,
    /// The consumer waits for one before this, so those are loaded whatever the memory.
    urgent: usize,
    /// Of the portions that have been taken and are not used up.
    memory: u64,
    ready: HashMap<usize, Loaded>,
    failure: Option<Failure>,
    is_stopped: bool,
}

impl Loader {
    pub(super) fn start(
        source: Source,
        schedule: &Schedule,
        buffer_size: u64,
        concurrency: usize,
    ) -> Result<Self> {
        let rest = schedule.rest().enumerate().filter(|(_, portion)| portion.len() > 0);
        let mut queue: Vec<_> = rest.map(|(number, portion)| (number, portion.range)).collect();
        let first_needed = queue.partition_point(|&(portion, _)| schedule.starts_with(portion));
        queue[..first_needed].sort_unstable_by_key(|&(_, range)| range);
        let threads = concurrency.max(MIN_THREADS).min(queue.len());
        let (progress, has_room, has_loaded) = Default::default();
        let shared =
            Shared { source, buffer_size, queue, first_needed, progress, has_room, has_loaded };
        let loader = Self(Arc::new(shared));
        for started in 0..threads {
            let shared = loader.0.clone();
            match thread::Builder::new().name("hpf-stream".into()).spawn(move || shared.work()) {
                Err(error) if started == 0 => {
                    return Err(Error::io("a stream", "start a thread", error));
                }
                Err(_) => break,
                Ok(_) => {}
            }
        }
        Ok(loader)
    }

    /// Waits for a portion, which is given only once. `None` means that `deadline` came first.
    pub(super) fn take(
        &self,
        portion: usize,
        deadline: Instant,
    ) -> Result<Option<Loaded>, Failure> {
        let (Shared { queue, first_needed, .. }, mut progress) = (&*self.0, self.0.lock());
        loop {
            if let Some(loaded) = progress.ready.remove(&portion) {
                return Ok(Some(loaded));
            }
            if let Some(failure) = progress.failure.take() {
                return Err(failure);
            }
            let later = queue[*first_needed..].partition_point(|&(other, _)| other <= portion);
            if first_needed + later > progress.urgent.max(progress.next) {
                progress.urgent = first_needed + later;
                self.0.has_room.notify_one();
            }
            let Some(patience) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(None);
            };
            let waited = self.0.has_loaded.wait_timeout(progress, patience);
            progress = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Gives back the memory of a range that is used up.
    pub(super) fn release(&self, range: u32) {
        self.0.lock().memory -= self.0.memory_of(range);
        self.0.has_room.notify_one();
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        let mut progress = self.0.lock();
        progress.is_stopped = true;
        progress.ready.clear();
        self.0.has_room.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn memory_of(&self, range: u32) -> u64 {
        self.source.plan.ranges[range as usize].memory
    }

    fn work(&self) {
        while let Some(job) = self.next_job() {
            let ranges: Vec<_> = job.iter().map(|&(_, range)| range).collect();
            // The consumer must hear of every end, or it would wait for ever.
            let loaded = catch_unwind(AssertUnwindSafe(|| self.source.load(&ranges)));
            let mut progress = self.lock();
            match loaded.unwrap_or_else(|_| Err(worker_died().into())) {
                Ok(loaded) => progress.ready.extend(job.iter().map(|it| it.0).zip(loaded)),
                Err(failure) => {
                    progress.failure.get_or_insert(failure);
                    progress.is_stopped = true;
                }
            }
            drop(progress);
            self.has_loaded.notify_all();
        }
    }

    fn next_job(&self) -> Option<&[(usize, u32)]> {
        let mut progress = self.lock();
        let (job, memory) = loop {
            let rest = &self.queue[progress.next..];
            if progress.is_stopped || rest.is_empty() {
                self.has_room.notify_all();
                return None;
            }
            let (job, memory) = self.neighbours(rest);
            if progress.next < progress.urgent || progress.memory + memory <= self.buffer_size {
                break (job, memory);
            }
            progress = self.has_room.wait(progress).unwrap_or_else(PoisonError::into_inner);
        };
        progress.next += job.len();
        progress.memory += memory;
        // There may be room for the next as well.
        self.has_room.notify_one();
        Some(job)
    }

    /// The first of `rest` and those that follow on from it, with their memory.
    fn neighbours<'a>(&self, rest: &'a [(usize, u32)]) -> (&'a [(usize, u32)], u64) {
        let (mut len, mut memory) = (1, self.memory_of(rest[0].1));
        while let Some(&(_, range)) = rest.get(len)
            && range == rest[len - 1].1 + 1
            && memory + self.memory_of(range) <= MAX_JOB.min(self.buffer_size / 16)
        {
            (len, memory) = (len + 1, memory + self.memory_of(range));
        }
        (&rest[..len], memory)
    }
}

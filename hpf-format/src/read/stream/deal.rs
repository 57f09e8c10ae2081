//! Shares out what is left of an epoch among ranks, their workers, and their batches.
//!
//! The ranges stand in one shuffled line, and each worker gets a stretch of it with just the samples
//! for its batches. So only a range at the end of a stretch is read by two workers.

use super::state::Layout;

/// Some of a range's samples, by their places in its own shuffled order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Portion {
    pub(super) range: u32,
    pub(super) start: u32,
    pub(super) end: u32,
}

impl Portion {
    pub(super) fn len(self) -> u32 {
        self.end - self.start
    }
}

/// Portions that are handed out from the front, by the sample.
pub(super) struct Line(Vec<Portion>);

impl Line {
    pub(super) fn new(mut portions: Vec<Portion>) -> Self {
        portions.reverse();
        Self(portions)
    }

    pub(super) fn take(&mut self, mut samples: u64) -> Vec<Portion> {
        let mut taken = Vec::new();
        while let Some(first) = self.0.last_mut().filter(|_| samples > 0) {
            let end = first.start + samples.min(first.len().into()) as u32;
            taken.push(Portion { end, ..*first });
            samples -= u64::from(end - first.start);
            first.start = end;
            self.0.pop_if(|first| first.len() == 0);
        }
        taken
    }
}

#[derive(Clone, Copy)]
pub(super) struct Deal {
    pub(super) layout: Layout,
    /// Those that get a place in a batch.
    samples: u64,
    /// Of each rank.
    pub(super) batches: u64,
}

impl Deal {
    pub(super) fn new(samples: u64, layout: Layout) -> Self {
        let step = layout.world_size * layout.batch_size;
        let samples = if layout.drop_last { samples - samples % step } else { samples };
        Self { layout, samples, batches: samples.div_ceil(step) }
    }

    /// The samples of the ranks below `rank`.
    pub(super) fn before_rank(&self, rank: u64) -> u64 {
        let ranks = self.layout.world_size;
        self.samples / ranks * rank + rank.min(self.samples % ranks)
    }

    pub(super) fn batch_len(&self, rank: u64, batch: u64) -> u64 {
        let Layout { world_size, batch_size, .. } = self.layout;
        let before_last = self.batches.saturating_sub(1) * batch_size;
        let last = self.before_rank(rank + 1) - self.before_rank(rank) - before_last;
        // If some rank would have nothing for the last batch, the last two share their samples.
        let shares = self.batches > 1 && self.samples / world_size == before_last;
        match self.batches - batch {
            2 if shares => (batch_size + last).div_ceil(2),
            1 if shares => batch_size.midpoint(last),
            1 => last,
            _ => batch_size,
        }
    }

    /// The samples that `worker` gives in the rank's first so many `batches`.
    pub(super) fn given(&self, rank: u64, worker: u64, batches: u64) -> u64 {
        let Layout { workers, batch_size, .. } = self.layout;
        let ending = (self.batches.saturating_sub(2)..batches).filter(|it| it % workers == worker);
        let short: u64 = ending.map(|batch| batch_size - self.batch_len(rank, batch)).sum();
        batches.saturating_sub(worker).div_ceil(workers) * batch_size - short
    }

    /// All the samples of one worker.
    pub(super) fn share(&self, rank: u64, worker: u64) -> u64 {
        self.given(rank, worker, self.batches)
    }

    /// The samples of all ranks' first so many `batches`.
    pub(super) fn consumed(&self, batches: u64) -> u64 {
        let workers = self.layout.workers.min(self.batches);
        let of_rank = |rank| (0..workers).map(move |worker| self.given(rank, worker, batches));
        (0..self.layout.world_size).flat_map(of_rank).sum()
    }
}

//! Feeds a training job: shuffled batches, read in ranges, on any number of ranks and workers.
//!
//! ```text
//! selection --plan--> ranges --deal--> a worker's portions --schedule--> draws --load--> samples
//! ```
//!
//! The plan is made once. All that follows is a pure function of it and of a [`StreamState`], so
//! workers need not talk to each other, and resuming computes a place and reads nothing to get there.

mod batches;
mod deal;
mod extents;
mod load;
mod loader;
mod plan;
mod sample;
mod schedule;
mod state;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

pub use self::batches::Batches;
use self::deal::Deal;
use self::plan::Plan;
pub use self::sample::Sample;
use self::state::Layout;
pub use self::state::StreamState;
use super::{Reader, Selection, bad_ticket};
use crate::format::{Fields, Put};
use crate::{Archive, At, Cause, Error, ErrorKind, Result};

/// Options for a [`Stream`]. All ranks must have the same.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StreamOptions {
    /// The files or samples.
    pub selection: Selection,
    /// Samples in a batch; 1. Only the last two batches of an epoch can have fewer.
    pub batch_size: u64,
    /// Chooses the order, along with the epoch's number.
    pub seed: u64,
    /// On by default. Without it, each worker reads its share in name order.
    pub shuffle: bool,
    /// Leave out the samples that would not fill a batch on every rank.
    pub drop_last: bool,
    /// The memory in which each worker reads ahead and shuffles; 256 MiB.
    pub buffer_size: u64,
}

impl Default for StreamOptions {
    fn default() -> Self {
        Self {
            selection: Selection::default(),
            batch_size: 1,
            seed: 0,
            shuffle: true,
            drop_last: false,
            buffer_size: 256 << 20,
        }
    }
}

/// Who shares an epoch, and which of them is asking. The default is one rank with one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranks {
    /// This rank's number, from 0.
    pub rank: u64,
    /// The number of ranks.
    pub world_size: u64,
    /// The workers of each rank, which take turns to give its batches.
    pub workers: u64,
}

impl Default for Ranks {
    fn default() -> Self {
        Self { rank: 0, world_size: 1, workers: 1 }
    }
}

/// The samples of one generation, in a new order for each epoch.
///
/// An epoch gives each sample once over all ranks, and each rank the same number of batches. That
/// takes an empty batch only where there are fewer samples than batches. A stream never changes:
/// where a job has got to is a [`StreamState`].
///
/// ```
/// use hpf_format::{Ranks, Reader, Stream, StreamOptions, Writer};
///
/// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
/// # let mut writer = Writer::open(&archive)?;
/// # (0..10).try_for_each(|number| writer.put(format!("{number}.jpg"), b"..."))?;
/// # writer.commit()?;
/// let mut options = StreamOptions::default();
/// options.batch_size = 4;
/// let stream = Stream::new(&Reader::open(&archive)?, options)?;
///
/// let mut batches = stream.batches(&stream.start(0), Ranks::default())?;
/// assert_eq!(batches.next().unwrap()?.len(), 4);
/// let saved = batches.state();
///
/// let rest = stream.restore(&saved)?.batches(&saved, Ranks::default())?;
/// assert_eq!(rest.map(|batch| batch.unwrap().len()).collect::<Vec<_>>(), [4, 2]);
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
pub struct Stream {
    reader: Reader,
    options: StreamOptions,
    /// The longest that the plan makes a range.
    range_limit: u64,
    /// Made when it is first needed, since a restored state or another rank may replace it.
    #[debug(skip)]
    plan: Arc<OnceLock<Arc<Plan>>>,
}

impl Stream {
    /// A stream of the reader's generation. A selection that matches nothing is an error.
    pub fn new(reader: &Reader, options: StreamOptions) -> Result<Self> {
        let range_limit = plan::range_limit(options.buffer_size);
        let stream = Self { reader: reader.clone(), options, range_limit, plan: Arc::default() };
        stream.layout(Ranks::default())?;
        stream.options.selection.check_matches(reader).map(|()| stream)
    }

    /// A reader of the same generation.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The options that it was made with.
    pub fn options(&self) -> &StreamOptions {
        &self.options
    }

    /// Some one sample, always the same, which shows what the others are like.
    pub fn first_sample(&self) -> Result<Option<Sample>> {
        if self.plan()?.ranges.is_empty() {
            return Ok(None);
        }
        let loaded = load::Source::new(self, 0)?.load(&[0]).map_err(|it| it.naming_the_file(self));
        Ok(loaded?.pop().map(|range| Sample::at(range.into(), 0)))
    }

    /// The number of samples. The first call that needs this reads the selection's catalog.
    pub fn sample_count(&self) -> Result<u64> {
        Ok(self.plan()?.sample_count())
    }

    /// The batches that each of so many ranks gets in a whole epoch.
    pub fn batch_count(&self, world_size: u64) -> Result<u64> {
        let layout = self.layout(Ranks { world_size, ..Ranks::default() })?;
        Ok(Deal::new(self.sample_count()?, layout).batches)
    }

    /// The state at the start of an epoch.
    pub fn start(&self, epoch: u64) -> StreamState {
        StreamState::new(self, epoch)
    }

    /// The state once every rank has consumed so many more batches.
    pub fn advance(&self, state: &StreamState, ranks: Ranks, batches: u64) -> Result<StreamState> {
        Ok(state.advanced(self.layout(ranks)?, self.range_limit, batches))
    }

    /// The batches that each rank has yet to get in the epoch of `state`.
    pub fn batches_left(&self, state: &StreamState, ranks: Ranks) -> Result<u64> {
        let place = state.place(self, self.layout(ranks)?)?;
        Ok(place.deal.batches - place.batches)
    }

    /// The stream that `state` is of, with these options. If the archive has changed since, that is
    /// one of the earlier generation. A state of another archive or selection is refused.
    pub fn restore(&self, state: &StreamState) -> Result<Self> {
        let mut restored = self.clone();
        if state.is_of_other_generation(self)? {
            let at = At::Generation(state.generation());
            let reopened = Reader::open_at(self.reader.archive(), &at);
            restored.reader = reopened.or_else(|error| {
                error.unless_missing()?.ok_or_else(|| state.refusal_as_gone(self))
            })?;
        }
        restored.range_limit = state.range_limit().unwrap_or(self.range_limit);
        if restored.reader != self.reader || restored.range_limit != self.range_limit {
            restored.plan = Arc::default();
        }
        state.check(&restored).map(|()| restored)
    }

    /// The rank's next batch after `state`, and every later one that falls to the same worker.
    ///
    /// So worker number `n` starts from the state that is [`n` batches further](Self::advance).
    /// Threads of its own fetch, check and decode ahead, until it ends or is dropped.
    pub fn batches(&self, state: &StreamState, ranks: Ranks) -> Result<Batches> {
        Batches::new(self, state, ranks)
    }

    /// All that another process needs for [`resume`](Self::resume), in the same release of hpf: the
    /// [reader's ticket](Reader::ticket), and where the samples lie, if that has been read yet.
    pub fn ticket(&self) -> Vec<u8> {
        let StreamOptions { selection, batch_size, seed, shuffle, drop_last, buffer_size } =
            &self.options;
        let mut ticket = Vec::new();
        ticket.put_bytes(&self.reader.ticket());
        selection.encode(&mut ticket);
        ticket.put_varints([*batch_size, *seed, *buffer_size, self.range_limit]);
        ticket.put_varints([shuffle, drop_last].map(|&flag| flag.into()));
        self.plan.get().inspect(|plan| plan.encode(&mut ticket));
        ticket
    }

    /// The stream that gave `ticket`.
    pub fn resume(archive: impl Into<Archive>, ticket: &[u8]) -> Result<Self> {
        let (archive, mut fields) = (archive.into(), Fields(ticket));
        let reader = Reader::resume(&archive, fields.bytes().unwrap_or_default())?;
        let decode = || {
            let selection = Selection::decode(&mut fields)?;
            let [batch_size, seed, buffer_size, range_limit] = fields.varints()?;
            let [shuffle, drop_last] = fields.varints()?.map(|flag| flag == 1);
            let options =
                StreamOptions { selection, batch_size, seed, shuffle, drop_last, buffer_size };
            let plan = match fields.0 {
                [] => OnceLock::new(),
                _ => Arc::new(Plan::decode(&mut fields)?).into(),
            };
            Some(Self { reader, options, range_limit, plan: Arc::new(plan) })
        };
        decode().ok_or_else(|| bad_ticket(&archive))
    }

    /// This stream, on the generation of the one that gave `ticket`, which has the same selection.
    ///
    /// Ranks that adopt one ticket read the same data, and need not each read the catalog.
    pub fn adopt(&self, ticket: &[u8]) -> Result<Self> {
        let archive = self.reader.archive();
        let other = Self::resume(archive, ticket).map_err(|error| match error.kind() {
            ErrorKind::Conflict => Error::conflict(archive, "another rank has another archive")
                .with_hint("give all ranks one archive, or copies of one; packing twice makes two"),
            _ => error,
        })?;
        let (options, start) = (self.options.clone(), other.start(0));
        start.is_of_other_generation(self).map(|_| Self { options, ..other })
    }

    fn plan(&self) -> Result<&Arc<Plan>> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let plan = Plan::new(&self.reader, &self.options, self.range_limit)?;
        Ok(self.plan.get_or_init(|| Arc::new(plan)))
    }

    fn layout(&self, Ranks { rank, world_size, workers }: Ranks) -> Result<Layout> {
        let StreamOptions { batch_size, drop_last, buffer_size, .. } = self.options;
        let layout = Layout { world_size, workers, batch_size, drop_last, buffer_size };
        layout.check()?;
        if rank >= world_size {
            let max = world_size - 1;
            return Err(Cause::OutOfRange { what: "rank", value: rank, min: 0, max }.into());
        }
        Ok(layout)
    }
}

/// Random bits that depend only on the arguments, in every release.
#[inline]
fn random(seed: u64, numbers: [u64; 2]) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(seed, numbers.map(u64::to_le_bytes).as_flattened())
}

/// The numbers below `len`: shuffled by `seed`, or else in order.
fn permutation(len: usize, seed: Option<u64>) -> Vec<u32> {
    let mut numbers: Vec<_> = (0..len as u32).collect();
    if let Some(seed) = seed {
        for last in 1..len {
            let other = (u128::from(random(seed, [0, last as u64])) * (last as u128 + 1)) >> 64;
            numbers.swap(last, other as usize);
        }
    }
    numbers
}

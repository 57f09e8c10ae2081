//! Where a job has got to, and the way from that to what each worker has left.
//!
//! A state lists the legs of its epoch: how many batches were consumed under each layout. Replaying
//! a leg leaves the samples that it did not reach, and those are dealt again for the next.

use serde::{Deserialize, Serialize};

use super::deal::{Deal, Line, Portion};
use super::plan::Plan;
use super::schedule::Schedule;
use super::{Stream, permutation, random};
use crate::{Cause, Error, Result, index};

/// Stands for the whole recipe of the order.
const VERSION: u32 = 1;

/// How far the ranks of a job have got: an epoch, and the batches consumed in it.
///
/// It is the same on every rank, and is meant to be saved, by serde, with a checkpoint. It resumes
/// on any number of ranks or workers, and with another batch size or buffer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamState {
    version: u32,
    /// These three are digests in hexadecimal, since JSON's numbers are too short for them.
    archive: String,
    selection: String,
    content: String,
    generation: u64,
    seed: String,
    epoch: u64,
    range_limit: u64,
    legs: Vec<Leg>,
}

/// All that decides which samples are in which batch, but for the data, the seed and the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) world_size: u64,
    pub(super) workers: u64,
    pub(super) batch_size: u64,
    pub(super) drop_last: bool,
    pub(super) buffer_size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Leg {
    #[serde(flatten)]
    layout: Layout,
    batches: u64,
}

/// A deal, and how many of its batches each rank has consumed.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) deal: Deal,
    pub(super) batches: u64,
}

impl Layout {
    pub(super) fn check(&self) -> Result<()> {
        let limits = [
            ("world size", self.world_size, 1 << 20),
            ("number of workers", self.workers, 1 << 10),
            ("batch size", self.batch_size, 1 << 30),
            ("buffer size", self.buffer_size, 1 << 50),
        ];
        let wrong = limits.into_iter().find(|&(_, value, max)| !(1..=max).contains(&value));
        wrong.map_or(Ok(()), |(what, value, max)| {
            Err(Cause::OutOfRange { what, value, min: 1, max }.into())
        })
    }
}

impl StreamState {
    pub(super) fn new(stream: &Stream, epoch: u64) -> Self {
        let manifest = &stream.reader.snapshot().manifest;
        let mut selection = vec![stream.options.shuffle.into()];
        stream.options.selection.encode(&mut selection);
        let layers: Vec<_> = manifest.layers.iter().flat_map(|layer| layer.id.key(0)).collect();
        Self {
            version: VERSION,
            archive: format!("{:016x}", manifest.archive_id),
            selection: format!("{:016x}", index::hash(&selection, 0)),
            content: format!("{:016x}", index::hash(&layers, 0)),
            generation: manifest.generation,
            seed: stream.options.seed.to_string(),
            epoch,
            range_limit: stream.range_limit,
            legs: Vec::new(),
        }
    }

    /// The number of the epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The generation that the job reads.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The start of another epoch of the same job.
    #[must_use]
    pub fn with_epoch(&self, epoch: u64) -> Self {
        Self { epoch, legs: Vec::new(), ..self.clone() }
    }

    /// The limit by which the ranges have to be cut, unless the epoch has yet to begin.
    pub(super) fn range_limit(&self) -> Option<u64> {
        self.legs.first().map(|_| self.range_limit)
    }

    pub(super) fn advanced(&self, layout: Layout, range_limit: u64, batches: u64) -> Self {
        let mut state = Self { range_limit, ..self.clone() };
        match state.legs.last_mut() {
            Some(last) if last.layout == layout => {
                last.batches = last.batches.saturating_add(batches);
            }
            _ => state.legs.extend((batches > 0).then_some(Leg { layout, batches })),
        }
        state
    }

    /// Fails if no generation of the stream's archive could suit it.
    pub(super) fn is_of_other_generation(&self, stream: &Stream) -> Result<bool> {
        let own = stream.start(0);
        let problem = if self.version != VERSION {
            "was saved by a later version of hpf"
        } else if self.archive != own.archive {
            "belongs to another archive"
        } else if self.selection != own.selection {
            "belongs to a stream with another prefix, glob, grouping into samples, or shuffle"
        } else {
            return Ok(self.content != own.content);
        };
        Err(refusal(stream, problem))
    }

    pub(super) fn refusal_as_gone(&self, stream: &Stream) -> Error {
        let problem =
            format!("was saved at generation {}, which is no longer kept", self.generation);
        refusal(stream, &problem)
            .with_hint("do not load the state; set the epoch that you want to continue from")
    }

    pub(super) fn check(&self, stream: &Stream) -> Result<()> {
        if self.is_of_other_generation(stream)? {
            return Err(refusal(stream, "was saved before the stream's files changed"));
        }
        if self.range_limit().is_some_and(|limit| limit != stream.range_limit) {
            return Err(refusal(stream, "has to be restored first"));
        }
        self.legs.iter().try_for_each(|leg| leg.layout.check())
    }

    /// The seed of all that is random in this epoch.
    pub(super) fn epoch_seed(&self) -> u64 {
        random(index::hash(self.seed.as_bytes(), 0), [self.epoch, 0])
    }

    /// The place in each leg, ending with that under `layout`.
    fn places(&self, stream: &Stream, layout: Layout) -> Result<Vec<Place>> {
        self.check(stream)?;
        let is_new = self.legs.last().is_none_or(|last| last.layout != layout);
        let legs = self.legs.iter().copied().chain(is_new.then_some(Leg { layout, batches: 0 }));
        let (mut places, mut left) = (Vec::<Place>::new(), stream.sample_count()?);
        for Leg { layout, batches } in legs {
            left -= places.last().map_or(0, |last| last.deal.consumed(last.batches));
            let deal = Deal::new(left, layout);
            // A worker that has no batch left starts past the end.
            places.push(Place { deal, batches: batches.min(deal.batches) });
        }
        Ok(places)
    }

    pub(super) fn place(&self, stream: &Stream, layout: Layout) -> Result<Place> {
        self.places(stream, layout)?.pop().ok_or_else(|| refusal(stream, "is empty"))
    }

    /// What is left for the worker that gives the next batch of `rank`.
    pub(super) fn schedule(&self, stream: &Stream, layout: Layout, rank: u64) -> Result<Schedule> {
        let (plan, seed, shuffle) = (&**stream.plan()?, self.epoch_seed(), stream.options.shuffle);
        let whole = |range| Portion { range, start: 0, end: plan.ranges[range as usize].samples };
        let order = permutation(plan.ranges.len(), shuffle.then_some(seed));
        let mut line = Line::new(order.into_iter().map(whole).collect());
        let (places, last) = (self.places(stream, layout)?, self.place(stream, layout)?);
        let dealer = |place| Dealer { plan, place, seed, shuffle };
        for &place in &places[..places.len() - 1] {
            line = dealer(place).rest_of(line);
        }
        let worker = last.batches % layout.workers;
        let others = (0..worker).map(|other| last.deal.share(rank, other)).sum::<u64>();
        line.take(last.deal.before_rank(rank) + others);
        Ok(dealer(last).schedule(&mut line, rank, worker))
    }
}

struct Dealer<'a> {
    plan: &'a Plan,
    place: Place,
    seed: u64,
    shuffle: bool,
}

impl Dealer<'_> {
    /// Takes a worker's share off the front of `line`.
    fn schedule(&self, line: &mut Line, rank: u64, worker: u64) -> Schedule {
        let Place { deal, batches } = self.place;
        // The rest of the buffer is for reading ahead.
        let window = if self.shuffle { deal.layout.buffer_size / 4 * 3 } else { 0 };
        let portions = line.take(deal.share(rank, worker));
        Schedule::new(self.plan, &portions, (window, !self.seed), deal.given(rank, worker, batches))
    }

    /// What no worker has given yet.
    fn rest_of(&self, mut line: Line) -> Line {
        let (Deal { layout, batches, .. }, mut rest) = (self.place.deal, Vec::new());
        for rank in 0..layout.world_size {
            for worker in 0..layout.workers.min(batches) {
                rest.extend(
                    self.schedule(&mut line, rank, worker).rest().filter(|it| it.len() > 0),
                );
            }
        }
        rest.extend(line.take(u64::MAX));
        Line::new(rest)
    }
}

fn refusal(stream: &Stream, problem: &str) -> Error {
    Error::invalid(stream.reader.archive(), format!("this state {problem}"))
        .with_hint("make the stream as it was when the state was saved, or start an epoch afresh")
}

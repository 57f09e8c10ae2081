//! One worker's pass over an epoch: draws samples, waits for them, and hands them out in batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::load::Source;
use super::loader::Loader;
use super::sample::{Loaded, Sample};
use super::schedule::{Draw, Schedule};
use super::state::Place;
use super::{Ranks, Stream, StreamState};
use crate::Result;

/// How long a wait goes on before it looks for an interruption.
const TICK: Duration = Duration::from_millis(100);

/// The batches of one worker; see [`Stream::batches`]. It ends after an error.
#[derive(derive_more::Debug)]
#[debug("Batches {{ rank: {rank}, next: {} }}", place.batches)]
pub struct Batches {
    stream: Stream,
    start: StreamState,
    rank: u64,
    /// Of the next batch, and the number of the first.
    place: Place,
    first: u64,
    schedule: Schedule,
    /// `None` at the end.
    loader: Option<Loader>,
    /// Each portion's range, and its content while samples are being drawn from it.
    portions: Vec<(u32, Option<Arc<Loaded>>)>,
    /// The next batch so far, and the sample that it waits for.
    batch: Vec<Sample>,
    awaited: Option<Draw>,
}

impl Batches {
    pub(super) fn new(stream: &Stream, state: &StreamState, ranks: Ranks) -> Result<Self> {
        let layout = stream.layout(ranks)?;
        let (place, schedule) =
            (state.place(stream, layout)?, state.schedule(stream, layout, ranks.rank)?);
        let (source, concurrency) =
            (Source::new(stream, state.epoch_seed())?, stream.reader.archive().concurrency());
        Ok(Self {
            stream: stream.clone(),
            start: state.clone(),
            rank: ranks.rank,
            place,
            first: place.batches,
            loader: Some(Loader::start(source, &schedule, layout.buffer_size, concurrency)?),
            portions: schedule.rest().map(|portion| (portion.range, None)).collect(),
            schedule,
            batch: Vec::new(),
            awaited: None,
        })
    }

    /// The state after the batches given so far, if those of any other workers have been too.
    pub fn state(&self) -> StreamState {
        let given = self.place.batches.min(self.place.deal.batches) - self.first;
        self.start.advanced(self.place.deal.layout, self.stream.range_limit, given)
    }

    /// Waits at most `timeout` for the next batch, and says whether `next` would now return at once.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.fill(Instant::now() + timeout.min(TICK * 1000)).inspect_err(|_| self.stop())
    }

    fn fill(&mut self, deadline: Instant) -> Result<bool> {
        let Place { deal, batches } = self.place;
        let Some(loader) = self.loader.as_ref().filter(|_| batches < deal.batches) else {
            return Ok(true);
        };
        self.stream.reader.archive().check_interrupt()?;
        let len = deal.batch_len(self.rank, batches) as usize;
        self.batch.reserve_exact(len - self.batch.len());
        while self.batch.len() < len
            && let Some(draw) = self.awaited.take().or_else(|| self.schedule.draw())
        {
            let (range, held) = &mut self.portions[draw.portion];
            if held.is_none() {
                let loaded = loader.take(draw.portion, deadline);
                *held = loaded.map_err(|it| it.naming_the_file(&self.stream))?.map(Arc::new);
            }
            let Some(loaded) = (if draw.is_last { held.take() } else { held.clone() }) else {
                self.awaited = Some(draw);
                return Ok(false);
            };
            self.batch.push(Sample::at(loaded, draw.place));
            if draw.is_last {
                loader.release(*range);
            }
        }
        Ok(true)
    }

    fn stop(&mut self) {
        (self.loader, self.portions, self.batch) = Default::default();
    }
}

impl Iterator for Batches {
    type Item = Result<Vec<Sample>>;

    fn next(&mut self) -> Option<Self::Item> {
        while !match self.wait(TICK) {
            Ok(is_ready) => is_ready,
            Err(error) => return Some(Err(error)),
        } {}
        if self.loader.is_none() || self.place.batches >= self.place.deal.batches {
            self.stop();
            return None;
        }
        self.place.batches += self.place.deal.layout.workers;
        Sample::prefetch(&self.batch);
        Some(Ok(std::mem::take(&mut self.batch)))
    }
}

//! The order in which a worker draws samples from its portions.
//!
//! Each portion has a lifetime, on a clock that counts bytes, and its samples are spread over that
//! at random. Lifetimes are staggered, so that one portion leaves the buffer as the next comes in,
//! and those that are alive fit in it. Samples are drawn in the order of their times. The count
//! before any time follows from the live portions alone, which is what makes resuming quick.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::deal::Portion;
use super::plan::Plan;
use super::random;

/// Drawing this many samples is quicker than a further step of the search for a place.
const NEAR: u64 = if cfg!(test) { 2 } else { 1024 };

struct Lifetime {
    portion: Portion,
    start: f64,
    end: f64,
    /// The samples of all earlier portions.
    before: u64,
}

pub(super) struct Schedule {
    /// Neither their starts nor their ends ever decrease.
    lifetimes: Vec<Lifetime>,
    seed: u64,
    /// How many of each portion's samples have been drawn.
    drawn: Vec<u32>,
    /// The time of the next sample, as bits, of each portion before `unborn` that has one.
    alive: BinaryHeap<Reverse<(u64, usize)>>,
    unborn: usize,
}

/// One sample: its portion, and its place in the range's order.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub(super) portion: usize,
    pub(super) place: u32,
    pub(super) is_last: bool,
}

impl Schedule {
    /// Mixes `portions` within `window` bytes, and passes over the first `skipped` samples.
    pub(super) fn new(
        plan: &Plan,
        portions: &[Portion],
        (window, seed): (u64, u64),
        skipped: u64,
    ) -> Self {
        let memory = |portion: &Portion| plan.ranges[portion.range as usize].memory as f64;
        let (total, window) = (portions.iter().map(memory).sum::<f64>(), window as f64);
        let (mut to, mut samples) = (0.0, 0);
        let lifetimes = portions.iter().map(|&portion| {
            let (from, before) = (to, samples);
            to += memory(&portion);
            samples += u64::from(portion.len());
            // The first bufferful starts together and the last ends together, so that the ends of
            // an epoch are as well mixed as its middle.
            let start = if to <= window { 0.0 } else { to - window / 2.0 };
            let end = if from + window >= total { total } else { from + window / 2.0 };
            Lifetime { portion, start, end: end.max(start), before }
        });
        let (drawn, alive) = (vec![0; portions.len()], BinaryHeap::new());
        let mut schedule = Self { lifetimes: lifetimes.collect(), seed, drawn, alive, unborn: 0 };
        schedule.skip_to(skipped, total + 1.0);
        schedule
    }

    /// Whether a portion is in the buffer from the start.
    pub(super) fn starts_with(&self, portion: usize) -> bool {
        portion < self.unborn || self.lifetimes[portion].start == 0.0
    }

    /// What has not been drawn of each portion.
    pub(super) fn rest(&self) -> impl Iterator<Item = Portion> {
        let portions = self.lifetimes.iter().map(|lifetime| lifetime.portion);
        portions.zip(&self.drawn).map(|(it, drawn)| Portion { start: it.start + drawn, ..it })
    }

    #[inline]
    pub(super) fn draw(&mut self) -> Option<Draw> {
        while let Some(next) = self.lifetimes.get(self.unborn)
            && self.alive.peek().is_none_or(|Reverse((time, _))| next.start.to_bits() <= *time)
        {
            self.bear(0);
        }
        let mut first = self.alive.peek_mut()?;
        let portion = first.0.1;
        let (lifetime, drawn) = (&self.lifetimes[portion], &mut self.drawn[portion]);
        *drawn += 1;
        let is_last = *drawn == lifetime.portion.len();
        if is_last {
            PeekMut::pop(first);
        } else {
            first.0.0 = lifetime.time(*drawn, self.seed).to_bits();
        }
        Some(Draw { portion, place: lifetime.portion.start + *drawn - 1, is_last })
    }

    /// Takes in the next portion, of which so many samples are `drawn` already.
    fn bear(&mut self, drawn: u32) {
        let lifetime = &self.lifetimes[self.unborn];
        self.drawn[self.unborn] = drawn;
        if drawn < lifetime.portion.len() {
            self.alive.push(Reverse((lifetime.time(drawn, self.seed).to_bits(), self.unborn)));
        }
        self.unborn += 1;
    }

    fn skip_to(&mut self, target: u64, mut late: f64) {
        let (mut early, mut count) = (0.0_f64, 0);
        for _ in 0..f64::MANTISSA_DIGITS {
            if target - count <= NEAR {
                break;
            }
            let middle = early.midpoint(late);
            match self.count_before(middle) {
                found if found <= target => (early, count) = (middle, found),
                _ => late = middle,
            }
        }
        while let Some(next) = self.lifetimes.get(self.unborn).filter(|it| it.start < early) {
            self.bear(next.count_before(early, self.seed));
        }
        for _ in count..target {
            self.draw();
        }
    }

    fn count_before(&self, time: f64) -> u64 {
        // The last portion that has ended knows how many samples came before it.
        let ended = self.lifetimes.partition_point(|it| it.end < time).saturating_sub(1);
        let rest = self.lifetimes[ended..].iter().take_while(|it| it.start < time);
        let counts = rest.map(|it| u64::from(it.count_before(time, self.seed)));
        self.lifetimes.get(ended).map_or(0, |it| it.before) + counts.sum::<u64>()
    }
}

impl Lifetime {
    /// Each sample falls somewhere in its own equal share of the lifetime.
    #[inline]
    fn time(&self, sample: u32, seed: u64) -> f64 {
        let key = [self.portion.range.into(), (self.portion.start + sample).into()];
        let jitter = f64::from(random(seed, key) as u32) / (1u64 << 32) as f64;
        let share = (f64::from(sample) + jitter) / f64::from(self.portion.len());
        (self.start + share * (self.end - self.start)).min(self.end)
    }

    fn count_before(&self, time: f64, seed: u64) -> u32 {
        let len = self.portion.len();
        if self.end < time {
            return len;
        }
        #[allow(clippy::cast_sign_loss, reason = "a guess below 0 is as good as 0")]
        let guess = ((time - self.start) / (self.end - self.start) * f64::from(len)) as u32;
        let is_before = |&sample: &u32| self.time(sample, seed) < time;
        let known = (0..guess.min(len)).rev().find(is_before).map_or(0, |sample| sample + 1);
        known + (known..len).take_while(is_before).count() as u32
    }
}

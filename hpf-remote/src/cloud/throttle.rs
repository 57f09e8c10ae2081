//! Waits out a busy server, and meanwhile sends it fewer requests at once.
//!
//! S3 answers `SlowDown` for minutes while it splits a prefix, and the other clouds do the like.
//! Each such reply lowers the limit on requests in flight, and successes raise it again.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::blocking::{MAX_IN_FLIGHT, PATIENCE_IN_TIMEOUTS};
use crate::config::Interrupt;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A request gets this many tries in any case, so that a job that has given up can still clear up.
const MIN_TRIES: u32 = 4;
const SUCCESSES_PER_TURN: usize = 4;
const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);
/// How often a pause looks for an interrupt.
const TICK: Duration = Duration::from_millis(50);

pub(super) struct Throttle {
    turns: Semaphore,
    state: Mutex<State>,
    timeout: Duration,
    interrupt: Interrupt,
}

#[derive(Default)]
struct State {
    /// How many turns have been taken out of use.
    withheld: usize,
    successes: usize,
    /// When the server began to refuse every request.
    busy_since: Option<Instant>,
    warned: Option<Instant>,
}

/// The course of one request's tries.
pub(super) struct Wait {
    began: Instant,
    tries: u32,
    pauses: ExponentialBackoff,
}

impl Throttle {
    pub(super) fn new(timeout: Duration, interrupt: Interrupt) -> Self {
        Self { turns: Semaphore::new(MAX_IN_FLIGHT), state: Mutex::default(), timeout, interrupt }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn turn(&self) -> io::Result<SemaphorePermit<'_>> {
        self.turns.acquire().await.map_err(io::Error::other)
    }

    /// Takes note of a reply that was not a refusal for being busy.
    pub(super) fn speed_up(&self) {
        let mut state = self.state();
        (state.busy_since, state.successes) = (None, (state.successes + 1) % SUCCESSES_PER_TURN);
        if state.withheld > 0 && state.successes == 0 {
            state.withheld -= 1;
            self.turns.add_permits(1);
        }
    }

    /// Gives all turns back, so that requests do not wait for a silent server one after another.
    pub(super) fn lift(&self) {
        self.turns.add_permits(std::mem::take(&mut self.state().withheld));
    }

    /// Halves the turns, as far as they are free. `turn` is that of the request that was refused.
    pub(super) fn slow_down(&self, turn: SemaphorePermit<'_>) {
        let mut state = self.state();
        state.busy_since.get_or_insert_with(Instant::now);
        let half = (MAX_IN_FLIGHT - state.withheld) / 2;
        let free = self.turns.forget_permits(half);
        state.withheld += free;
        if free < half {
            turn.forget();
            state.withheld += 1;
        }
    }

    pub(super) fn begin_wait(&self) -> Wait {
        let longest = self.timeout / 4;
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE.min(longest))
            .with_max_delay(longest)
            .without_max_times()
            .with_jitter();
        Wait { began: Instant::now(), tries: 0, pauses: pauses.build() }
    }

    /// Pauses before another try, or fails if there is to be none. `refusal` is the last reply.
    pub(super) async fn pause(&self, wait: &mut Wait, refusal: &str) -> io::Result<()> {
        wait.tries += 1;
        let (may_give_up, patience) =
            (wait.tries >= MIN_TRIES, self.timeout * PATIENCE_IN_TIMEOUTS);
        let shown = humantime::format_duration(patience);
        if may_give_up {
            let mut state = self.state();
            if state.busy_since.unwrap_or(wait.began).min(wait.began).elapsed() > patience {
                let advice = "HPF_TIMEOUT can allow it longer";
                return Err(io::Error::other(format!(
                    "{refusal}; gave up after {shown}; {advice}"
                )));
            }
            if state.warned.is_none_or(|warned| warned.elapsed() >= BETWEEN_WARNINGS) {
                state.warned = Some(Instant::now());
                drop(state);
                log::warn!("{refusal}; slowing down, and trying again for up to {shown}");
            }
        }
        let end = Instant::now() + wait.pauses.next().unwrap_or(FIRST_PAUSE);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            if may_give_up && self.interrupt.is_set() {
                return Err(io::Error::other(format!("{refusal}; the wait was interrupted")));
            }
            tokio::time::sleep(left.min(TICK)).await;
        }
        Ok(())
    }
}

#[test]
fn refusals_leave_one_turn_and_successes_bring_all_back() {
    let throttle = Throttle::new(Duration::from_secs(1), Interrupt::default());
    let take = || throttle.turns.try_acquire().unwrap();
    let in_flight: Vec<_> = (0..100).map(|_| take()).collect();
    for turn in in_flight.into_iter().chain(std::iter::repeat_with(take).take(10)) {
        throttle.slow_down(turn);
    }
    assert_eq!(throttle.turns.available_permits(), 1);
    (0..1000).for_each(|_| throttle.speed_up());
    assert_eq!(throttle.turns.available_permits(), MAX_IN_FLIGHT);
}

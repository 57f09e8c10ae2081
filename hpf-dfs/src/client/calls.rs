//! Calls to the name server, and when they are tried again.
//!
//! A client that is under way rides out a restart of the name server. One that has just begun
//! fails soon, since a wrong address or safe mode is then the likelier cause. All the calls that
//! meet one outage share one wait, so cleaning up after a failure does not wait again.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ExponentialBuilder};

use super::Client;
use crate::edit::Edit;
use crate::error::Retry;
use crate::protocol::{Call, Change, Changed};
use crate::{Error, ErrorKind, Id, Result};

/// How long a client keeps trying a server that it has never heard from.
const FIRST_CONTACT: Duration = Duration::from_secs(1);

/// The timeouts that a client waits through an outage.
const PATIENCE: u32 = 4;

/// A shorter wait is not worth a word.
const QUIET: Duration = Duration::from_secs(2);

pub(super) fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_millis(250))
        .without_max_times()
}

/// A time in which the name server is away, or takes no changes.
pub(super) struct Outage {
    since: Instant,
    /// When a call last failed.
    last: Instant,
    /// Whether that call got an answer, so that others may well succeed meanwhile.
    is_partial: bool,
    /// The kind of failure that the user was last told of, and whether it was partial.
    told: Option<(ErrorKind, bool)>,
}

impl Client {
    fn full_patience(&self) -> Duration {
        self.0.link.timeout.saturating_mul(PATIENCE)
    }

    /// Ends the outage if no call has failed for a timeout before `now`.
    fn outage_at<T>(&self, now: Instant, look: impl FnOnce(&mut Option<Outage>) -> T) -> T {
        self.0.link.with_outage(|outage| {
            outage.take_if(|it| now.saturating_duration_since(it.last) > self.0.link.timeout);
            look(outage)
        })
    }

    pub(super) fn call_once<C: Call>(&self, call: &C) -> Result<C::Reply> {
        // A name server that hangs must not stretch the wait.
        let silence = self.outage_at(Instant::now(), |outage| {
            outage.as_ref().filter(|it| !it.is_partial).map(|it| it.since.elapsed())
        });
        let (link, left) =
            (&self.0.link, self.full_patience().saturating_sub(silence.unwrap_or_default()));
        let reply =
            link.call_within(&self.0.server, call, left.clamp(link.timeout / 10, link.timeout));
        if !reply.as_ref().is_err_and(Error::is_unanswered) {
            self.0.has_heard.store(true, Relaxed);
        }
        reply
    }

    pub(crate) fn call<C: Call>(&self, call: &C) -> Result<C::Reply> {
        self.persist(call, |_| false)
    }

    /// Tries a call until it is answered or the wait is over. `is_in_doubt` sees each failure.
    fn persist<C: Call>(
        &self,
        call: &C,
        mut is_in_doubt: impl FnMut(&Error) -> bool,
    ) -> Result<C::Reply> {
        let (started, mut has_failed) = (Instant::now(), false);
        let reply = (|| self.call_once(call))
            .retry(backoff())
            .when(|error| {
                has_failed = true;
                self.should_wait(started, error, is_in_doubt(error))
            })
            .call()?;
        self.0.link.with_outage(|outage| outage.take_if(|it| has_failed || !it.is_partial));
        Ok(reply)
    }

    fn should_wait(&self, started: Instant, error: &Error, in_doubt: bool) -> bool {
        match error.retry {
            Retry::Never => return false,
            Retry::OnceStarted if !in_doubt && !self.0.has_changed.load(Relaxed) => return false,
            Retry::NotSent | Retry::NoReply if !in_doubt && !self.0.has_heard.load(Relaxed) => {
                return started.elapsed() < FIRST_CONTACT;
            }
            _ => {}
        }
        let (left, is_news) = self.outage_at(started, |outage| {
            let (last, is_partial) = (Instant::now(), !error.is_unanswered());
            let outage =
                outage.get_or_insert(Outage { since: started, last, is_partial, told: None });
            (outage.last, outage.is_partial) = (last, is_partial);
            let waited = outage.since.min(started).elapsed();
            let is_long = waited >= QUIET.min(self.0.link.timeout);
            let cause = (error.kind(), is_partial);
            let is_news = is_long && outage.told.replace(cause) != Some(cause);
            (self.full_patience().saturating_sub(waited), is_news)
        });
        if is_news && !left.is_zero() {
            log::warn!("{error}; trying again for up to {}s", left.as_millis().div_ceil(1000));
        }
        !left.is_zero()
    }

    /// Makes a change to `subject`. Any error but `OutcomeUnknown` means that it never happens.
    pub(super) fn change(&self, change: &Change, subject: impl Display) -> Result<Changed> {
        let mut in_doubt = false;
        let reply = self.persist(change, |error| {
            in_doubt |= matches!(error.retry, Retry::NoReply | Retry::Undecided);
            in_doubt
        });
        match reply {
            Ok(changed) => {
                self.0.has_changed.store(true, Relaxed);
                self.0.link.with_outage(Option::take);
                changed.outcome.about(subject).map(|()| changed)
            }
            // An open write that nobody knows of changes no path, and expires.
            Err(error) if in_doubt && !matches!(change.edit, Edit::Begin { .. }) => {
                let message = format!("{subject}: may or may not have been changed: {error}");
                Err(Error::new(ErrorKind::OutcomeUnknown, message)
                    .with_hint("look with `hpf dfs ls` once the servers are back"))
            }
            Err(error) => Err(error.about(subject)),
        }
    }
}

impl Change {
    pub(crate) fn new(edit: Edit) -> Result<Self> {
        Ok(Self { request: Id::random()?, edit, holders: Vec::new() })
    }
}

//! The one thread that changes the namespace: it logs a batch, waits until that is synced here and
//! on enough data servers, applies it, and replies.
//!
//! Changes that arrive meanwhile make the next batch. Nothing is visible before it is durable.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Shared;
use super::feed::Snapshot;
use super::quorum::Follower;
use crate::client::Link;
use crate::edit::{Edit, Outcome, Roster, Term};
use crate::error::Retry;
use crate::protocol::Change;
use crate::server::now_ms;
use crate::state::{Record, StateFolder, snapshot, staging};
use crate::util::lock;
use crate::{Error, ErrorKind, Id, Result};

/// Changes that may wait for the log.
const QUEUE_LEN: usize = 8192;
const MAX_BATCH: usize = 1024;

/// A snapshot is also due after this many bytes of log, or this long with any.
const MAX_LOG_LEN: u64 = 64 << 20;
const MAX_LOG_AGE: Duration = Duration::from_secs(60 * 60);

/// How often it looks for what nothing wakes it for, such as a change to the roster.
pub(super) const REVIEW: Duration = Duration::from_millis(100);

pub(super) struct Pending {
    record: Record,
    holders: Vec<Vec<Id>>,
    reply: oneshot::Sender<Outcome>,
}

impl Pending {
    fn new(Change { request, edit, holders }: Change) -> (Self, oneshot::Receiver<Outcome>) {
        let (reply, outcome) = oneshot::channel();
        (Self { record: Record { request, time_ms: now_ms(), edit }, holders, reply }, outcome)
    }
}

/// The way to the [`Scribe`].
pub(super) struct Journal(SyncSender<Pending>);

impl Journal {
    pub(super) fn new() -> (Self, Receiver<Pending>) {
        let (sender, queue) = mpsc::sync_channel(QUEUE_LEN);
        (Self(sender), queue)
    }

    /// Queues a change, which then happens whether or not anybody waits for its outcome.
    pub(super) fn submit(&self, change: Change) -> Result<oneshot::Receiver<Outcome>> {
        let (pending, outcome) = Pending::new(change);
        self.0.try_send(pending).map(|()| outcome).map_err(|_| {
            Error::new(ErrorKind::Unavailable, "the name server is too busy")
                .with_retry(Retry::Soon)
        })
    }

    /// Gives up these writes. One that cannot be queued stays open, and expires again.
    pub(super) fn abandon(&self, edits: Vec<Edit>) {
        for edit in edits {
            let _ = Change::new(edit).and_then(|change| self.submit(change));
        }
    }
}

pub(super) struct Scribe {
    queue: Receiver<Pending>,
    pub(super) folder: StateFolder,
    pub(super) shared: Arc<Shared>,
    pub(super) link: Link,
    snapshot_every: u64,
    /// When the last checkpoint began, and its thread.
    checkpoint: (Instant, Option<JoinHandle<()>>),
}

impl Scribe {
    pub(super) fn new(
        queue: Receiver<Pending>,
        folder: StateFolder,
        shared: Arc<Shared>,
        link: Link,
    ) -> Self {
        let snapshot_every = lock(&shared.state).options.snapshot_every;
        Self { queue, folder, shared, link, snapshot_every, checkpoint: (Instant::now(), None) }
    }

    /// Goes on until a recovery replaces this name server, or the log fails, since nobody knows
    /// what a failed sync has left on disk.
    pub(super) fn run(mut self) -> Error {
        loop {
            if let Err(error) = self.take_over().and_then(|()| self.lead()) {
                return error;
            }
        }
    }

    /// Logs changes until a data server turns out to have promised itself to a later term.
    fn lead(&mut self) -> Result<()> {
        loop {
            let has_set_aside = staging::has_set_aside(self.folder.path());
            let mut state = lock(&self.shared.state);
            state.quorum.has_set_aside = has_set_aside;
            if state.is_outranked() || !state.quorum.is_leading {
                return Ok(());
            }
            let roster = state.wanted_roster();
            let is_due =
                roster != state.namespace.roster && state.could_commit(Follower::is_present);
            drop(state);
            if is_due && !self.enlist(roster)? {
                return Ok(());
            }
            let until = Instant::now() + REVIEW;
            while let Some(left) = until.checked_duration_since(Instant::now()) {
                let first = self.queue.recv_timeout(left);
                let batch = first.into_iter().chain(self.queue.try_iter()).take(MAX_BATCH);
                let batch: Vec<_> = batch.collect();
                if !batch.is_empty() && !self.commit(batch)? {
                    return Ok(());
                }
                self.checkpoint_if_due()?;
            }
        }
    }

    /// Logs a roster under this name server's term, and says whether that was acknowledged.
    pub(super) fn enlist(&mut self, roster: Roster) -> Result<bool> {
        let state = lock(&self.shared.state);
        let (term, mut left) =
            (state.quorum.term.unwrap_or(Term::NONE), state.namespace.roster.servers.clone());
        drop(state);
        left.retain(|server| !roster.has(server.id));
        let (pending, _) = Pending::new(Change::new(Edit::Enlist { term, roster })?);
        if !self.commit(vec![pending])? {
            return Ok(false);
        }
        let mut state = lock(&self.shared.state);
        state.quorum.is_forced = false;
        for server in left {
            state.log.info(format_args!("data server {} has left the cluster", server.address));
        }
        Ok(true)
    }

    /// Says whether the batch was acknowledged, which it is unless this name server is outranked.
    fn commit(&mut self, batch: Vec<Pending>) -> Result<bool> {
        let records = || batch.iter().map(|pending| &pending.record);
        let encoded = self.folder.append(records())?;
        // The data servers sync while this one does.
        let mut state = lock(&self.shared.state);
        records().zip(encoded).for_each(|(record, bytes)| state.feed.push(record, bytes));
        drop(state);
        self.shared.news.send_replace(());
        self.folder.sync()?;

        let mut state = lock(&self.shared.state);
        while !state.is_committed(self.folder.position) && !state.is_outranked() {
            state = self.shared.wait_for_followers(state);
        }
        let is_committed = state.is_committed(self.folder.position);
        // The namespace keeps to the log either way, as it would after a restart.
        state.quorum.is_leading &= is_committed;
        state.counts.syncs += 1;
        for Pending { record, holders, reply } in batch {
            let outcome = state.apply(&record, &holders);
            if is_committed {
                // A client that has hung up learns the outcome when it retries.
                let _ = reply.send(outcome);
            }
        }
        Ok(is_committed)
    }

    fn checkpoint_if_due(&mut self) -> Result<()> {
        let (sequence, (began, writer)) = (self.folder.position.sequence, &self.checkpoint);
        let records = sequence - self.folder.saved;
        let is_due = records >= self.snapshot_every
            || self.folder.logged >= MAX_LOG_LEN
            || began.elapsed() >= MAX_LOG_AGE;
        if records == 0 || !is_due || writer.as_ref().is_some_and(|writer| !writer.is_finished()) {
            return Ok(());
        }
        let bytes = snapshot::save(&lock(&self.shared.state).namespace);
        let checkpoint = self.folder.begin_checkpoint(sequence, bytes)?;
        let (shared, folder) = (self.shared.clone(), self.folder.path().to_owned());
        let writer = thread::spawn(move || {
            let written = checkpoint.finish().and_then(|()| Snapshot::open(&folder, sequence));
            let mut state = lock(&shared.state);
            match written {
                Ok(snapshot) => {
                    state.feed.replace_snapshot(snapshot);
                    state.log.info(format_args!("wrote a snapshot at record {sequence}"));
                }
                Err(error) => {
                    state.log.warn(format_args!("no snapshot, so the logs are kept: {error}"));
                }
            }
        });
        self.checkpoint = (Instant::now(), Some(writer));
        Ok(())
    }

    pub(super) fn finish_checkpoint(&mut self) {
        if let Some(Err(panic)) = self.checkpoint.1.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

//! How a name server takes charge: it catches up with the newest copy of the log, has the data
//! servers promise to obey no earlier one, and logs the first record of its term.
//!
//! Every start does this, so an old folder and an empty one differ only in how much is fetched.

use std::path::Path;
use std::thread;
use std::time::Duration;

use super::State;
use super::feed::Feed;
use super::journal::Scribe;
use super::safe_mode::Mode;
use crate::edit::Term;
use crate::server::following::{PIECE_LEN, POLL};
use crate::state::{Loaded, Position, StateFolder, files, replace_file, staging, sync_folder};
use crate::util::lock;
use crate::{Error, ErrorKind, Result, Server};

/// An empty file that is there from the beginning of a recovery to its end.
const RECOVERING: &str = "recovering";

/// Servers that start together call within this. Enough of them have every record, unless one was
/// itself put back from a backup, so the rest are worth a short wait.
const ROLL_CALL: Duration = Duration::from_secs(3);

/// Says whether the folder is to be recovered, as it is if that was asked now or left unfinished.
pub(super) fn begin_recovery(folder: &StateFolder, is_asked: bool) -> Result<bool> {
    let is_under_way = files::exists(&folder.path().join(RECOVERING))?;
    if is_asked && !is_under_way {
        if folder.position.sequence > 0 {
            let message = format!("{}: it has a name server's state", folder.path().display());
            return Err(Error::invalid(message)
                .with_hint("start without --recover, or recover into an empty folder"));
        }
        replace_file(folder.path(), RECOVERING, b"")?;
    }
    Ok(is_asked || is_under_way)
}

enum Step {
    Wait,
    Fetch(Server, Position),
    Ask(Term),
    Lead,
}

impl State {
    fn next_step(&self, folder: &Path) -> Result<Step> {
        let (promised, own) = (self.latest_promise(), self.namespace.terms.last());
        if promised.recovery > own.recovery && !self.quorum.is_recovering {
            let message = format!("{}: a recovery has replaced this name server", folder.display());
            return Err(Error::new(ErrorKind::Denied, message).with_hint(
                "use the recovered name server, or start this one on an empty folder with --recover",
            ));
        }
        // With no roster to go by, it waits for as many servers as safe mode does.
        let is_early = self.namespace.roster.servers.is_empty()
            && self.mode != Mode::Off
            && self.quorum.followers.len() < self.options.replication.into();
        let awaits_more = self.started.elapsed() < ROLL_CALL && !self.has_heard_from_all();
        Ok(if let Some((server, end)) = self.newer_copy() {
            Step::Fetch(server, end)
        } else if is_early || awaits_more || !self.could_lead(|_| true) {
            Step::Wait
        } else if self.is_outranked() {
            Step::Ask(promised.max(own).next(self.quorum.is_recovering)?)
        } else if self.could_lead(|follower| Some(follower.promised) == self.quorum.term) {
            Step::Lead
        } else {
            Step::Wait
        })
    }
}

impl Scribe {
    /// Returns once this name server leads, or has been outranked on the way.
    pub(super) fn take_over(&mut self) -> Result<()> {
        self.finish_checkpoint();
        let shared = self.shared.clone();
        let mut state = lock(&shared.state);
        (state.quorum.term, state.quorum.is_leading) = (None, false);
        state.repairs.cancel_all();
        loop {
            match state.next_step(self.folder.path())? {
                Step::Wait => state = shared.wait_for_followers(state),
                Step::Ask(term) => {
                    state.quorum.term = Some(term);
                    shared.news.send_replace(());
                }
                Step::Fetch(server, end) => {
                    drop(state);
                    self.catch_up(server, end)?;
                    state = lock(&shared.state);
                }
                Step::Lead => break,
            }
        }
        let (roster, is_recovering) = (state.wanted_roster(), state.quorum.is_recovering);
        if state.quorum.is_forced || !state.has_heard_from_all() {
            state.doubted_writes = state.leases.keys().copied().collect();
        }
        state.had_roster = !state.namespace.roster.servers.is_empty();
        drop(state);
        if !self.enlist(roster)? {
            return Ok(());
        }
        if is_recovering {
            files::remove(&self.folder.path().join(RECOVERING))?;
            sync_folder(self.folder.path())?;
        }
        let mut state = lock(&shared.state);
        (state.quorum.is_leading, state.quorum.is_recovering) = (true, false);
        state.log.info(format_args!("took charge at record {}", state.namespace.sequence));
        state.leave_safe_mode_if_ready();
        Ok(())
    }

    /// Exchanges this folder's state for a data server's. Only a failure of its own is an error.
    fn catch_up(&mut self, from: Server, end: Position) -> Result<()> {
        let (folder, log) = (self.folder.path().to_owned(), lock(&self.shared.state).log.clone());
        let Loaded { folder: mut new, namespace, records, .. } = match self.fetch(from, end) {
            Ok(loaded) => loaded,
            Err(error) => {
                log.warn(format_args!("cannot fetch the log from {}: {error}", from.address));
                // If it is still there, it asks again meanwhile.
                lock(&self.shared.state).quorum.followers.remove(&from.id);
                thread::sleep(2 * POLL);
                return Ok(());
            }
        };
        let (feed, own) = (Feed::new(&new, &namespace, records)?, self.folder.position);
        if !feed.holds(own) {
            let aside = self.folder.set_aside()?;
            let aside = aside.display();
            log.warn(format_args!(
                "its log had records that the cluster lacks, and is kept in {aside}"
            ));
        }
        new.install(&folder)?;
        self.folder = new;
        log.warn(format_args!(
            "caught up from record {} to {}, with the log of {}",
            own.sequence, namespace.sequence, from.address
        ));
        lock(&self.shared.state).adopt(namespace, feed);
        Ok(())
    }

    fn fetch(&self, from: Server, end: Position) -> Result<Loaded> {
        let draft = staging::begin(self.folder.path())?;
        let names = self.link.read_mirror(from, "")?;
        for name in String::from_utf8_lossy(&names).lines().filter(|name| files::is_state(name)) {
            let mut bytes = Vec::new();
            loop {
                let piece = self.link.read_mirror(from, &format!("/{name}/{}", bytes.len()))?;
                bytes.extend_from_slice(&piece);
                if (piece.len() as u64) < PIECE_LEN {
                    break;
                }
            }
            replace_file(&draft, name, &bytes)?;
        }
        let loaded = StateFolder::load(&draft)?;
        if loaded.folder.position < end {
            return Err(Error::new(ErrorKind::Damaged, "it is shorter than that server said"));
        }
        Ok(loaded)
    }
}

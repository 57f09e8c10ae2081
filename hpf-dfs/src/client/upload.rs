//! Sends one block to all of its servers at once, and replaces those that fail or fall behind.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::Client;
use super::replicas::HEDGE;
use crate::chunk::Sealer;
use crate::limits::time_to_move;
use crate::protocol::Place;
use crate::util::spawn;
use crate::{BlockId, Error, ErrorKind, Id, Result, Server};

/// A block that is synced on each of its `holders`.
pub(super) struct Uploaded {
    pub(super) len: u32,
    pub(super) holders: Vec<Id>,
}

/// How sending a block to a server ended, and how long that took.
type Ended = (Id, Result<()>, Duration);

struct Upload<'a> {
    client: &'a Client,
    block: BlockId,
    sealed: Arc<Vec<u8>>,
    holders: Vec<Id>,
    /// The servers that have yet to answer. Each has a thread, which may outlive the upload.
    pending: Vec<Id>,
    failed: Vec<Id>,
    failure: Option<Error>,
    /// When it was last sent to any.
    sent: Instant,
    /// The longest that a server has taken to store the block.
    pace: Option<Duration>,
    ended: (Sender<Ended>, Receiver<Ended>),
}

impl Client {
    /// Makes `replication` replicas. When no other server is left to take the place of one that
    /// failed or hangs, two are enough, and the name server makes up the rest when it can.
    pub(super) fn upload(&self, sealer: Sealer, replication: u8) -> Result<Uploaded> {
        let (block, len) = (sealer.block(), sealer.len() as u32);
        let mut upload = Upload {
            client: self,
            block,
            sealed: sealer.finish().into(),
            holders: Vec::new(),
            pending: Vec::new(),
            failed: Vec::new(),
            failure: None,
            sent: Instant::now(),
            pace: None,
            ended: mpsc::channel(),
        };
        let (enough, mut may_try_again) = (replication.min(2).into(), true);
        while upload.holders.len() < replication.into() {
            let servers = upload.choose(len, replication, upload.holders.len() >= enough)?;
            if !servers.is_empty() {
                upload.send(&servers)?;
                upload.wait_for(&servers.iter().map(|server| server.id).collect::<Vec<_>>());
            } else if upload.holders.len() >= enough {
                break;
            } else if !upload.pending.is_empty() {
                // They may all be slow alike.
                upload.receive(Duration::MAX);
                upload.wait_for(&upload.pending.clone());
            } else if std::mem::take(&mut may_try_again) {
                // One cut in the network breaks all the connections at once.
                upload.failed.clear();
            } else {
                return Err(upload.shortfall(replication));
            }
        }
        Ok(Uploaded { len, holders: upload.holders })
    }
}

impl Upload<'_> {
    /// More servers, which are suspects only if there are no others, and slow ones only if needed.
    fn choose(&self, len: u32, replication: u8, has_enough: bool) -> Result<Vec<Server>> {
        let suspects = self.client.0.link.suspects();
        let tried = [&self.holders[..], &self.pending, &self.failed].concat();
        let place = |avoid: Vec<Id>| {
            let (have, avoid) = (self.holders.len() as u8, [&tried[..], &avoid].concat());
            let mut servers = self.client.call(&Place { len, replication, have, avoid })?;
            servers.retain(|server| !tried.contains(&server.id));
            Ok(servers)
        };
        let servers = place(suspects.keys().copied().collect())?;
        let slow = suspects.iter().filter(|(_, suspect)| suspect.is_slow && has_enough);
        let slow: Vec<_> = slow.map(|(&server, _)| server).collect();
        if servers.is_empty() && slow.len() < suspects.len() { place(slow) } else { Ok(servers) }
    }

    fn send(&mut self, servers: &[Server]) -> Result<()> {
        let started = Instant::now();
        self.sent = started;
        for &server in servers {
            let (client, block) = (self.client.clone(), self.block);
            let (sealed, ended) = (self.sealed.clone(), self.ended.0.clone());
            spawn(move || {
                let result = client.0.link.write_replica(server, block, &sealed);
                drop(sealed);
                // The upload may have gone on without this server.
                let _ = ended.send((server.id, result, started.elapsed()));
            })?;
            self.pending.push(server.id);
        }
        Ok(())
    }

    /// Returns once each of these servers has answered, or has taken far longer than the others.
    fn wait_for(&mut self, servers: &[Id]) {
        while servers.iter().any(|server| self.pending.contains(server)) {
            let alone = time_to_move(self.sealed.len() as u64, HEDGE);
            let allowed = self.pace.map_or(alone, |pace| 2 * pace + HEDGE);
            if !self.receive(allowed.saturating_sub(self.sent.elapsed())) {
                // Whichever does answer in the end is trusted again.
                self.pending.iter().for_each(|&server| self.client.0.link.suspect(server, true));
                break;
            }
        }
    }

    /// Takes the next answer, and says whether one came in time.
    fn receive(&mut self, patience: Duration) -> bool {
        let Ok((server, result, time)) = self.ended.1.recv_timeout(patience) else { return false };
        self.pending.retain(|&other| other != server);
        match result {
            Ok(()) => {
                self.holders.push(server);
                self.pace = self.pace.max(Some(time));
            }
            Err(error) => {
                self.failed.push(server);
                self.failure = Some(error);
            }
        }
        true
    }

    fn shortfall(self, replication: u8) -> Error {
        let (kind, cause) = match self.failure {
            Some(error) if error.kind() == ErrorKind::Full => (ErrorKind::Full, error.to_string()),
            Some(error) => (ErrorKind::Unavailable, error.to_string()),
            None => (ErrorKind::Full, "the others are full or down".into()),
        };
        let took = self.holders.len();
        Error::new(
            kind,
            format_args!("only {took} of {replication} data servers took a block: {cause}"),
        )
        .with_hint("`hpf dfs metrics` shows the data servers; start more, or free some space")
    }
}

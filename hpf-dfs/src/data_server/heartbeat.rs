//! The thread that reports to the name server, and brings its orders.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{DataServerOptions, Shared};
use crate::server::reports::{Heartbeat, Register};
use crate::util::lock;
use crate::{BlockId, Error, ErrorKind, Id, Result};

/// Replicas in one heartbeat.
const REPORT_LEN: usize = 20_000;

/// A session is started anew after this long, which corrects whatever a writer wrongly claimed.
const SESSION_LEN: Duration = Duration::from_secs(6 * 60 * 60);

pub(super) const RECONNECT: Duration = Duration::from_millis(100);

pub(super) struct Reporter {
    shared: Arc<Shared>,
    options: DataServerOptions,
    address: SocketAddr,
    has_joined: bool,
    /// Why the name server could not be reached, so that it is logged only once.
    trouble: Option<String>,
    /// The time of the last line of the log that this session has sent.
    logged_us: u64,
}

impl Reporter {
    pub(super) fn new(
        shared: Arc<Shared>,
        options: DataServerOptions,
        address: SocketAddr,
    ) -> Self {
        Self { shared, options, address, has_joined: false, trouble: None, logged_us: 0 }
    }

    /// A refusal at the first meeting is a mistake in how the server was started, and ends it.
    /// Later it keeps serving reads, and waits for the right name server to come back.
    pub(super) fn run(mut self) -> Error {
        loop {
            let ended = self.session();
            self.shared.inbox.clear();
            let Err(error) = ended else { continue };
            let error =
                error.about(format_args!("the name server at {}", self.options.name_server));
            if error.kind() == ErrorKind::Denied && !self.has_joined {
                return error;
            }
            if self.trouble.replace(error.to_string()) != self.trouble {
                self.shared.log.warn(error);
            }
            std::thread::sleep(RECONNECT);
        }
    }

    fn session(&mut self) -> Result<()> {
        let (shared, session, started) = (self.shared.clone(), Id::random()?, Instant::now());
        let (server, cluster, address) = (shared.id, lock(&shared.identity).cluster, self.address);
        let heartbeat_ms = self.options.heartbeat.map(|period| period.as_millis() as u64);
        let register = Register { server, session, cluster, address, heartbeat_ms };
        let welcome = shared.link.call(&self.options.name_server, &register)?;
        lock(&shared.identity).check_cluster(welcome.cluster)?;
        if self.trouble.take().is_some() || !self.has_joined {
            shared.log.info(format_args!("joined cluster {}", welcome.cluster));
        }
        (self.has_joined, self.logged_us) = (true, 0);

        // Listed only now, so that a replica stored before the session began cannot be left out.
        lock(&shared.volume.index).changed.clear();
        for page in shared.volume.blocks().chunks(REPORT_LEN) {
            self.beat(session, page, false, Vec::new())?;
        }
        let period = self.options.heartbeat.unwrap_or(Duration::from_millis(welcome.heartbeat_ms));
        while started.elapsed() < SESSION_LEN {
            // In this order, an order's effect is never reported later than its end.
            let finished = std::mem::take(&mut *lock(&shared.inbox.finished));
            let changed = std::mem::take(&mut lock(&shared.volume.index).changed);
            let changed = Vec::from_iter(changed);
            let mut pages = changed.chunks(REPORT_LEN);
            let last = pages.next_back().unwrap_or_default();
            pages.try_for_each(|page| self.beat(session, page, false, Vec::new()))?;
            self.beat(session, last, true, finished)?;
            shared.news.wait(period);
        }
        Ok(())
    }

    fn beat(
        &mut self,
        session: Id,
        blocks: &[BlockId],
        is_complete: bool,
        finished: Vec<(BlockId, bool)>,
    ) -> Result<()> {
        let Shared { id, identity, volume, link, inbox, .. } = &*self.shared;
        let log = self.shared.log.after(self.logged_us);
        self.logged_us = log.last().map_or(self.logged_us, |line| line.time_us);
        let (space, replicas) = (volume.space(), volume.conditions(blocks));
        let beat = Heartbeat { server: *id, session, space, replicas, is_complete, finished, log };
        let orders = link.call(&self.options.name_server, &beat)?;
        match orders.claim {
            Some(claim) => lock(identity).check_claim(claim).map(|()| inbox.receive(orders))?,
            None => inbox.clear(),
        }
        Ok(())
    }
}

//! Decides what to copy and what to delete. Orders go out in the replies to heartbeats.
//!
//! What is known here may be out of date, so no decision is trusted with a last copy. A replica is
//! deleted outright only when the durable namespace says that its file has gone; any other goes only
//! after its server has had the remaining ones checked.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::State;
use super::replicas::Tally;
use crate::server::reports::Order;
use crate::state::Need;
use crate::{BlockId, Id};

/// Blocks looked at in one round. The next round goes on from there.
const ROUND_LEN: usize = 50_000;

/// Bytes of work that a server may have been ordered and not have finished.
const BACKLOG: u64 = 2 << 30;

/// An order that has not ended after this long is given again, maybe to another server.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(super) struct Repairs {
    /// A block with a job is left alone.
    jobs: HashMap<BlockId, Vec<Job>>,
    undelivered: HashMap<Id, Vec<Order>>,
    /// The last block of the round before.
    cursor: Option<BlockId>,
}

struct Job {
    server: Id,
    cost: u64,
    until: Instant,
}

impl Repairs {
    pub(super) fn deliver(&mut self, server: Id) -> Vec<Order> {
        self.undelivered.remove(&server).unwrap_or_default()
    }

    /// Ends a job, now or after a `pause` that keeps a failure from being repeated at once.
    pub(super) fn finish(&mut self, block: BlockId, server: Id, pause: Option<Duration>) {
        let jobs = self.jobs.get_mut(&block).into_iter().flatten();
        for job in jobs.filter(|job| job.server == server) {
            (job.cost, job.until) = (0, Instant::now() + pause.unwrap_or_default());
        }
    }

    pub(super) fn cancel(&mut self, server: Id) {
        self.undelivered.remove(&server);
        self.keep_jobs(|job| job.server != server);
    }

    pub(super) fn cancel_all(&mut self) {
        *self = Self::default();
    }

    fn keep_jobs(&mut self, keep: impl Fn(&Job) -> bool) {
        self.jobs.retain(|_, jobs| {
            jobs.retain(&keep);
            !jobs.is_empty()
        });
    }
}

impl State {
    pub(super) fn plan_repairs(&mut self) {
        let now = Instant::now();
        self.repairs.keep_jobs(|job| job.until > now);
        let mut backlogs: HashMap<Id, u64> = HashMap::new();
        for job in self.repairs.jobs.values().flatten() {
            *backlogs.entry(job.server).or_default() += job.cost;
        }

        let start = self.repairs.cursor.unwrap_or(BlockId { file: Id(0), index: 0 });
        let mut round: Vec<_> =
            self.replicas.unsettled.range(start..).take(ROUND_LEN).copied().collect();
        self.repairs.cursor = round.get(ROUND_LEN - 1).copied();
        round.retain(|&block| self.review(block) && !self.repairs.jobs.contains_key(&block));
        // The blocks that are nearest to being lost go first.
        round.sort_by_cached_key(|&block| self.replicas.of(block).len());

        // Without a quorum, it may be a name server that has been replaced.
        let (copies_before, may_delete) =
            (self.counts.copies_ordered, self.require_quorum().is_ok());
        for (server, order) in
            round.into_iter().flat_map(|block| self.orders_for(block)).collect::<Vec<_>>()
        {
            // Small blocks cost their requests and syncs.
            let cost = match &order {
                Order::Copy(block) | Order::Trim(block) => u64::from(block.len).max(1 << 20),
                Order::Delete(_) => 128 << 10,
            };
            let backlog = backlogs.entry(server).or_default();
            if *backlog >= BACKLOG || !(may_delete || matches!(order, Order::Copy(_))) {
                continue;
            }
            *backlog += cost;
            self.counts.copies_ordered += u64::from(matches!(order, Order::Copy(_)));
            let job = Job { server, cost, until: now + PATIENCE };
            self.repairs.jobs.entry(order.block()).or_default().push(job);
            self.repairs.undelivered.entry(server).or_default().push(order);
        }
        if let copies @ 1.. = self.counts.copies_ordered - copies_before {
            self.log.info(format_args!("ordered {copies} copies of under-replicated blocks"));
        }
    }

    fn orders_for(&mut self, block: BlockId) -> Vec<(Id, Order)> {
        let len = match self.namespace.need(block) {
            Need::Replicas { len, .. } => len,
            Need::Pending | Need::Unknown => return Vec::new(),
            Need::Nothing => {
                let holders = self.replicas.of(block).iter();
                return holders.map(|replica| (replica.server, Order::Delete(block))).collect();
            }
        };
        let Some(Tally { wanted, sound, damaged }) = self.tally(block) else { return Vec::new() };
        let mut status = self.block_status(block, 0, len);
        if sound < wanted {
            // Two damaged replicas are as good as a sound one, unless it is in the same chunk.
            let count = if sound > 0 || damaged > 1 { wanted - sound } else { 0 };
            let holders: Vec<_> = status.servers.iter().map(|server| server.id).collect();
            let targets = self.choose(count, len, &holders).into_iter();
            return targets.map(|server| (server, Order::Copy(status.clone()))).collect();
        }
        let fullness = |server: &crate::Server| self.members[&server.id].load().fullness();
        status.servers.sort_by(|a, b| fullness(a).total_cmp(&fullness(b)));
        let extra =
            [status.servers.split_off(wanted), std::mem::take(&mut status.damaged)].concat();
        extra.into_iter().map(|server| (server.id, Order::Trim(status.clone()))).collect()
    }
}

//! Which live server has which block.
//!
//! Every block whose replicas are not just as its file needs them is in `unsettled`, so counting
//! and repairing cost nothing in a healthy cluster, whatever its size.

use std::collections::{BTreeSet, HashMap};

use super::State;
use crate::server::reports::Condition;
use crate::state::{File, Need};
use crate::{BlockId, BlockStatus, FileStatus, Health, Id};

#[derive(Clone, Copy)]
pub(super) struct Replica {
    pub(super) server: Id,
    /// The server's epoch when it was last known to be there.
    epoch: u32,
    pub(super) is_damaged: bool,
}

pub(super) struct Replicas {
    /// No list is empty.
    by_block: HashMap<BlockId, Vec<Replica>>,
    pub(super) unsettled: BTreeSet<BlockId>,
}

/// The replicas of a finished file's block.
pub(super) struct Tally {
    pub(super) wanted: usize,
    pub(super) sound: usize,
    pub(super) damaged: usize,
}

impl Replicas {
    /// The state at a start, when no replica of these blocks is known.
    pub(super) fn none_of(blocks: impl Iterator<Item = BlockId>) -> Self {
        Self { by_block: HashMap::new(), unsettled: blocks.collect() }
    }

    pub(super) fn of(&self, block: BlockId) -> &[Replica] {
        self.by_block.get(&block).map_or(&[], Vec::as_slice)
    }

    /// Forgets a server's replicas, except those known in the epoch `keep`.
    pub(super) fn forget(&mut self, server: Id, keep: Option<u32>) {
        self.by_block.retain(|&block, replicas| {
            let before = replicas.len();
            replicas.retain(|replica| replica.server != server || Some(replica.epoch) == keep);
            self.unsettled.extend((replicas.len() < before).then_some(block));
            !replicas.is_empty()
        });
    }
}

impl State {
    /// Takes a data server's word on its replica.
    pub(super) fn note_replica(&mut self, block: BlockId, server: Id, epoch: u32, now: Condition) {
        let replicas = self.replicas.by_block.entry(block).or_default();
        replicas.retain(|replica| replica.server != server);
        if now != Condition::Gone {
            replicas.push(Replica { server, epoch, is_damaged: now == Condition::Damaged });
        } else if replicas.is_empty() {
            self.replicas.by_block.remove(&block);
        }
        self.review(block);
    }

    /// Takes a writer's word on who has its block, so that it can be read before they report it.
    pub(super) fn take_on_trust(&mut self, block: BlockId, holders: &[Id]) {
        for &server in holders {
            let is_known = self.replicas.of(block).iter().any(|replica| replica.server == server);
            if !is_known && self.is_alive(server) {
                self.note_replica(block, server, self.members[&server].epoch, Condition::Sound);
            }
        }
        self.review(block);
    }

    /// Puts `block` among the unsettled ones or takes it out, and says whether it is one now.
    pub(super) fn review(&mut self, block: BlockId) -> bool {
        let is_settled = match self.tally(block) {
            Some(tally) => tally.sound == tally.wanted && tally.damaged == 0,
            // The blocks of an open write stay in view, since they are litter if it is abandoned.
            None => self.replicas.of(block).is_empty(),
        };
        if is_settled {
            self.replicas.unsettled.remove(&block);
        } else {
            self.replicas.unsettled.insert(block);
        }
        !is_settled
    }

    /// Looks at every block again, as another namespace needs.
    pub(super) fn review_all(&mut self) {
        self.replicas.unsettled = self.namespace.all_blocks().collect();
        for block in self.replicas.by_block.keys().copied().collect::<Vec<_>>() {
            self.review(block);
        }
    }

    pub(super) fn tally(&self, block: BlockId) -> Option<Tally> {
        let Need::Replicas { count, .. } = self.namespace.need(block) else { return None };
        let replicas = self.replicas.of(block);
        let damaged = replicas.iter().filter(|replica| replica.is_damaged).count();
        Some(Tally { wanted: count, sound: replicas.len() - damaged, damaged })
    }

    pub(super) fn tallies(&self) -> impl Iterator<Item = Tally> {
        self.replicas.unsettled.iter().filter_map(|&block| self.tally(block))
    }

    pub(super) fn is_fully_replicated(&self) -> bool {
        self.tallies().all(|tally| tally.sound >= tally.wanted)
    }

    /// The blocks that data servers have, of files that the namespace has never heard of.
    pub(super) fn unknown_blocks(&self) -> impl Iterator<Item = BlockId> {
        self.replicas.unsettled.iter().copied().filter(|&block| {
            self.namespace.need(block) == Need::Unknown && !self.replicas.of(block).is_empty()
        })
    }

    pub(super) fn health(&self) -> Health {
        let start = Health { unknown: self.unknown_blocks().count() as u64, ..Health::default() };
        self.tallies().fold(start, |sum, Tally { wanted, sound, damaged }| Health {
            under_replicated: sum.under_replicated + u64::from((1..wanted).contains(&sound)),
            missing: sum.missing + u64::from(sound == 0),
            over_replicated: sum.over_replicated + u64::from(sound > wanted),
            damaged: sum.damaged + u64::from(damaged > 0),
            ..sum
        })
    }

    pub(super) fn block_status(&self, id: BlockId, offset: u64, len: u32) -> BlockStatus {
        let holders = |damaged: bool| {
            let replicas = self.replicas.of(id).iter().filter(|it| it.is_damaged == damaged);
            let members = replicas.filter_map(|replica| self.members.get(&replica.server));
            let mut servers: Vec<_> = members.map(|member| member.server).collect();
            servers.sort_by_key(|server| server.address);
            servers
        };
        BlockStatus { id, offset, len, servers: holders(false), damaged: holders(true) }
    }

    pub(super) fn file_status(&self, id: Id, file: &File) -> FileStatus {
        let mut end = 0;
        let blocks = file.block_ids(id).zip(&file.blocks).map(|(block, &len)| {
            end += u64::from(len);
            self.block_status(block, end - u64::from(len), len)
        });
        FileStatus { id, entry: file.entry(id), blocks: blocks.collect() }
    }
}

//! Requests to data servers. Each names the server's id, so another at its address refuses it.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use ureq::http::Method;

use super::Link;
use super::link::Allowance;
use crate::{BlockId, BlockStatus, Error, ErrorKind, Result, Server, chunk};

/// How long a data server may keep a client waiting before another is asked.
pub(super) const HEDGE: Duration = Duration::from_millis(750);

impl Link {
    fn ask(
        &self,
        server: Server,
        method: Method,
        path: std::fmt::Arguments<'_>,
        body: &[u8],
        allowance: Allowance,
    ) -> Result<Vec<u8>> {
        let (path, started) = (format_args!("{}/{path}", server.id), Instant::now());
        let reply = self.send(method, server.address, path, body, allowance);
        if reply.as_ref().is_err_and(Error::is_unanswered) {
            self.suspect(server.id, started.elapsed() >= HEDGE.min(self.timeout) / 2);
        } else {
            self.trust(server.id);
        }
        reply
    }

    /// Reads from a data server's copy of the name server's log.
    #[cfg(feature = "server")]
    pub(crate) fn read_mirror(&self, server: Server, path: &str) -> Result<Vec<u8>> {
        // It checks all of its copy before it lists the files.
        let allowance = Allowance::new(self.timeout, 256 << 20);
        self.ask(server, Method::GET, format_args!("mirror{path}"), &[], allowance)
    }

    /// Returns once `server` has synced the block.
    pub(super) fn write_replica(
        &self,
        server: Server,
        block: BlockId,
        sealed: &[u8],
    ) -> Result<()> {
        let allowance = Allowance::new(self.timeout, sealed.len() as u64);
        self.ask(server, Method::PUT, format_args!("blocks/{block}"), sealed, allowance).map(drop)
    }

    /// Returns once `server` has read its whole replica, found it sound, and means to keep it.
    #[cfg(feature = "server")]
    pub(crate) fn check_replica(&self, server: Server, block: &BlockStatus) -> Result<()> {
        let path = format_args!("blocks/{}/check", block.id);
        self.ask(server, Method::POST, path, &[], Allowance::new(self.timeout, block.len.into()))
            .map(drop)
    }

    /// Reads and checks some sealed chunks, from the first of the block's servers that has them.
    ///
    /// It succeeds if each chunk is sound somewhere, even when every replica is damaged.
    pub(crate) fn read_chunks(&self, block: &BlockStatus, chunks: Range<u32>) -> Result<Vec<u8>> {
        let (suspects, mut servers) = (self.suspects(), block.servers.clone());
        // Always starting at the same replica keeps each block in one server's cache.
        let first = (block.id.file.0 ^ u64::from(block.id.index)) as usize % servers.len().max(1);
        servers.rotate_left(first);
        servers.extend(&block.damaged);
        let is_suspect = |server: &Server| suspects.contains_key(&server.id);
        servers.sort_by_key(is_suspect);
        // When all of them are slow, hurrying would only add to their load.
        let should_hurry = servers.len() > 1 && !servers.iter().all(is_suspect);
        self.read_from_any(block, chunks, &servers, should_hurry)
    }

    /// In a hurry, it moves on from a server that is slow to answer, and comes back to it last.
    fn read_from_any(
        &self,
        block: &BlockStatus,
        chunks: Range<u32>,
        servers: &[Server],
        should_hurry: bool,
    ) -> Result<Vec<u8>> {
        let (mut damaged, mut failure) = (Vec::new(), None);
        let mut turns: VecDeque<_> = servers.iter().map(|&it| (it, should_hurry)).collect();
        while let Some((server, is_hurried)) = turns.pop_front() {
            let started = Instant::now();
            match self.read_from(block, &chunks, server, is_hurried) {
                Ok(sealed) => return Ok(sealed),
                Err(error)
                    if is_hurried && error.is_unanswered() && started.elapsed() > HEDGE / 2 =>
                {
                    turns.push_back((server, false));
                }
                Err(error) => {
                    damaged.extend((error.kind() == ErrorKind::Damaged).then_some(server));
                    failure = Some(error);
                }
            }
        }
        if damaged.len() > 1 && chunks.len() > 1 {
            let middle = chunks.start.midpoint(chunks.end);
            let front = self.read_from_any(block, chunks.start..middle, &damaged, false)?;
            return Ok(
                [front, self.read_from_any(block, middle..chunks.end, &damaged, false)?].concat()
            );
        }
        // A server's "not found" is about its replica, and must not pass for a deleted file.
        let all_damaged = !damaged.is_empty() && damaged.len() == servers.len();
        let (kind, hint) = if all_damaged {
            (ErrorKind::Damaged, "unless a data server that is down has it, write the file again")
        } else {
            (
                ErrorKind::Unavailable,
                "`hpf dfs metrics` shows the data servers; start any that are down",
            )
        };
        let cause = failure.map_or("no live server has it".into(), |error| error.to_string());
        Err(Error::new(kind, format_args!("no replica of block {} can be read: {cause}", block.id))
            .with_hint(hint))
    }

    fn read_from(
        &self,
        block: &BlockStatus,
        chunks: &Range<u32>,
        from: Server,
        is_hurried: bool,
    ) -> Result<Vec<u8>> {
        let range = chunk::sealed_range(block.len, chunks);
        let (id, len) = (block.id, range.end - range.start);
        let path = format_args!("blocks/{id}/{}/{}", chunks.start, chunks.len());
        let allowance = Allowance::new(self.timeout, len);
        let allowance = if is_hurried { allowance.hurried(HEDGE) } else { allowance };
        let sealed = self.ask(from, Method::GET, path, &[], allowance)?;
        if sealed.len() as u64 == len && chunk::are_valid(id, chunks.start, &sealed) {
            return Ok(sealed);
        }
        let message = format!("the bytes from {} fail their checksum", from.address);
        Err(Error::new(ErrorKind::Damaged, message))
    }
}

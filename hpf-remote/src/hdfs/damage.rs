//! Tells a corrupt block from an outage, which the client reports in the same words.
//!
//! A repair gives up what is damaged, so the doubt goes to the outage. Bytes count as damaged only
//! if every data node that holds them has failed on them promptly and yet takes connections, and
//! bytes that could be read before still can.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::cluster::Cluster;
use crate::blocking::PerProcess;

/// A data node with no thread to spare hangs up within this time, and a sound one waits for a request.
const HOLD: Duration = Duration::from_millis(200);
/// For how long a data node that was found sound is not looked at again.
const TRUSTED_FOR: Duration = Duration::from_secs(2);

/// No data node has served a block.
#[derive(Debug, derive_more::Display)]
#[display(
    "no data node that holds it can be read from; start those that are down, and if its blocks are \
     lost for good, run `hdfs fsck -delete` and then repair the archive"
)]
pub(super) struct Unserved {
    holders: Vec<Holder>,
}

impl Error for Unserved {}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Holder {
    address: String,
    host: String,
    port: u16,
}

impl Unserved {
    /// `report` is the client's message, which has its whole record of each node.
    pub(super) fn from_report(report: &str) -> Self {
        let holder = |record: &str| {
            let field =
                |name| Some(record.split_once(name)?.1.split(',').next()?.trim_matches('"'));
            let (address, host) = (field("ip_addr: ")?.into(), field("host_name: ")?.into());
            Some(Holder { address, host, port: field("xfer_port: ")?.parse().ok()? })
        };
        let holders: Option<_> = report.split("DatanodeIdProto {").skip(1).map(holder).collect();
        Self { holders: holders.unwrap_or_default() }
    }
}

/// What the reads of one store have shown.
pub(super) struct Evidence(PerProcess<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    /// The path and offset of a byte that was read.
    readable: Option<(Arc<str>, usize)>,
    sound_at: HashMap<Holder, Instant>,
}

impl Evidence {
    pub(super) fn new() -> Self {
        Self(PerProcess::new())
    }

    fn seen(&self) -> io::Result<MutexGuard<'_, Seen>> {
        let seen = self.0.get_or_try_init(|| Ok(Mutex::default()))?;
        Ok(seen.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn note_read(&self, path: &Arc<str>, offset: usize) -> io::Result<()> {
        self.seen()?.readable = Some((path.clone(), offset));
        Ok(())
    }

    /// The error for a read that has failed twice, the second time promptly and with fresh locations.
    pub(super) async fn judge(&self, cluster: &Cluster, error: io::Error) -> io::Error {
        let unserved = error.get_ref().and_then(|cause| cause.downcast_ref::<Unserved>());
        let holders = unserved.map(|unserved| &*unserved.holders).unwrap_or_default();
        // A block whose nodes have all been down for some minutes is listed with none.
        if holders.is_empty() || !self.are_sound(cluster, holders).await.unwrap_or(false) {
            return error;
        }
        io::Error::new(ErrorKind::InvalidData, "no data node has an undamaged replica of its block")
    }

    async fn are_sound(&self, cluster: &Cluster, holders: &[Holder]) -> io::Result<bool> {
        let (path, offset) = {
            let seen = self.seen()?;
            let is_known = |it| seen.sound_at.get(it).is_some_and(|at| at.elapsed() < TRUSTED_FOR);
            match &seen.readable {
                _ if holders.iter().all(is_known) => return Ok(true),
                Some(readable) => readable.clone(),
                None => return Ok(false),
            }
        };
        let by_name = cluster.property("dfs.client.use.datanode.hostname")?;
        let by_name = by_name.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let checks = holders.iter().map(|Holder { address, host, port }| {
            takes_connections(if by_name { host } else { address }, *port, cluster.timeout)
        });
        if join_all(checks).await.contains(&false) {
            return Ok(false);
        }
        // A wrong setting or an expired token would fail every read just as promptly.
        let file = cluster.ask(async |client| client.read(&path).await).await?;
        if offset >= file.file_length() {
            return Ok(false);
        }
        cluster.call(file.read_range(offset, 1)).await?;
        super::fork::note_read();
        self.seen()?.sound_at.extend(holders.iter().map(|it| (it.clone(), Instant::now())));
        Ok(true)
    }
}

async fn takes_connections(host: &str, port: u16, allowed: Duration) -> bool {
    let Ok(Ok(connection)) = timeout(allowed, TcpStream::connect((host, port))).await else {
        return false;
    };
    timeout(HOLD, connection.peek(&mut [0])).await.is_err()
}

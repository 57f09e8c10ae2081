//! Tells whether a file is still being written.
//!
//! The name node knows, but the client does not pass that on. So it is worked out from lengths: the
//! one that comes with a file's blocks leaves out a block that is being written. Only a file whose
//! length could be that of whole blocks, one in 512, costs a further request or two.

use std::io::{self, ErrorKind};
use std::time::Duration;

use hdfs_native::client::FileStatus;

use super::cluster::Cluster;
use super::status;

/// A block's size is a multiple of the bytes that one checksum covers.
const BLOCK_UNIT: usize = 512;

/// For how long a file without a block may be taken for one whose writer has yet to send any.
const FIRST_BLOCK_WITHIN: Duration = Duration::from_secs(60 * 60);

/// Fails if the file at `path`, whose finished blocks have `len` bytes, is still open.
pub(super) async fn refuse(cluster: &Cluster, path: &str, len: usize) -> io::Result<()> {
    if !len.is_multiple_of(BLOCK_UNIT) {
        return Ok(());
    }
    let file = cluster.status(path).await?;
    let why = if file.length != len || has_open_block(cluster, &file).await? {
        "it is still being written; if its writer has died, `hdfs debug recoverLease` closes it"
    } else if awaits_first_block(&file) {
        "it is empty, and looks as if it is still being written; try again once it has bytes or is \
         an hour old"
    } else {
        return Ok(());
    };
    Err(io::Error::new(ErrorKind::ResourceBusy, why))
}

/// Whether a block has been begun after those that `file` counts.
async fn has_open_block(cluster: &Cluster, file: &FileStatus) -> io::Result<bool> {
    let (len, block_len) = (file.length as u64, file.blocksize.unwrap_or_default());
    if !len.is_multiple_of(block_len) {
        return Ok(false);
    }
    // Quotas charge in full for a block that is being written, however little of it is known.
    let usage = cluster.ask(async |client| client.get_content_summary(&file.path).await).await?;
    let replication = file.replication.unwrap_or(1).into();
    let is_charged = if status::is_erasure_coded(file) {
        len == 0 && usage.space_consumed > 0
    } else {
        usage.space_consumed == len.saturating_add(block_len).saturating_mul(replication)
    };
    Ok(is_charged || usage.length != len)
}

/// Whether an empty file has yet to be closed.
///
/// Both times are set when a file is made, and closing it moves one. They also agree if it was
/// closed in that same millisecond, which is why the doubt ends, and spares a job's marker.
fn awaits_first_block(file: &FileStatus) -> bool {
    file.length == 0
        && file.access_time == file.modification_time
        && !status::has_copied_time(file)
        && status::name(file) != "_SUCCESS"
        && status::modified(file).elapsed().unwrap_or_default() < FIRST_BLOCK_WITHIN
}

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

/// The data and parity blocks in a group, under each of Hadoop's own erasure coding policies.
const POLICIES: [(u64, u64); 4] = [(2, 1), (3, 2), (6, 3), (10, 4)];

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
        is_charged_for_open_group(len, block_len, usage.space_consumed)
    } else {
        usage.space_consumed == len.saturating_add(block_len).saturating_mul(replication)
    };
    Ok(is_charged || usage.length != len)
}

/// Whether an erasure-coded file is charged for one more group of blocks than `len` fills.
///
/// The client does not tell the file's policy, so each is tried. A closed file of a few exact
/// sizes, from 18 blocks up, is charged the same. Refusing it is safer than packing half a file.
fn is_charged_for_open_group(len: u64, block_len: u64, charged: u64) -> bool {
    let Some(blocks) = len.checked_div(block_len).filter(|&blocks| blocks > 0) else {
        return charged > 0;
    };
    POLICIES.into_iter().any(|(data, parity)| {
        let group_len = block_len.saturating_mul(data + parity);
        blocks.is_multiple_of(data) && charged == group_len.saturating_mul(blocks / data + 1)
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_group_of_blocks_shows_in_what_the_file_is_charged() {
        const BLOCK: u64 = 128 << 20;
        let is_open =
            |blocks, charged| is_charged_for_open_group(blocks * BLOCK, BLOCK, charged * BLOCK);
        // With six data blocks and three of parity: none, one and two full groups, then one more.
        assert!(is_open(0, 9) && is_open(6, 18) && is_open(12, 27));
        assert!(!is_open(0, 0) && !is_open(6, 9) && !is_open(12, 18));
        assert!(is_open(10, 28) && !is_open(10, 14));
    }
}

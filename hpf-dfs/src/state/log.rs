//! The bytes of the edit log: a heading, then numbered records with two checksums each.
//!
//! The header has a checksum of its own so that a damaged length cannot pass for a torn end.

use serde::{Deserialize, Serialize};

use super::{Namespace, after_heading, encode, heading};
use crate::edit::Edit;
use crate::{BlockId, Id};

const MAGIC: [u8; 8] = *b"HPFDFSEL";
const HEADER_LEN: usize = 20;

/// More than the longest record, which finishes a file with the most blocks.
const MAX_RECORD_LEN: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) request: Id,
    pub(crate) time_ms: u64,
    pub(crate) edit: Edit,
}

/// A log with no records.
pub(crate) fn empty(cluster: Id) -> Vec<u8> {
    let mut bytes = heading(MAGIC);
    encode(&cluster, &mut bytes);
    bytes
}

pub(crate) fn append(sequence: u64, record: &Record, out: &mut Vec<u8>) {
    let mut payload = Vec::new();
    encode(record, &mut payload);
    append_payload(sequence, &payload, out);
}

pub(crate) fn append_payload(sequence: u64, payload: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(sequence.to_le_bytes());
    out.extend((payload.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(payload).to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend(payload);
}

struct Header {
    sequence: u64,
    /// The record's length, with this header.
    len: usize,
    payload_crc: u32,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (sequence, rest) = bytes.split_first_chunk()?;
        let ([len, payload_crc, crc, ..], _) = rest.as_chunks() else { return None };
        (crc32fast::hash(&bytes[..HEADER_LEN - 4]) == u32::from_le_bytes(*crc)).then(|| Self {
            sequence: u64::from_le_bytes(*sequence),
            len: HEADER_LEN + u32::from_le_bytes(*len) as usize,
            payload_crc: u32::from_le_bytes(*payload_crc),
        })
    }

    fn payload<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        bytes.get(HEADER_LEN..self.len).filter(|bytes| crc32fast::hash(bytes) == self.payload_crc)
    }
}

/// Whether `rest`, which starts with a bad record, is what a crash while appending it can leave.
fn is_torn(rest: &[u8]) -> bool {
    // A file that grew before its bytes reached the disk ends in zeros.
    let written = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    match Header::parse(rest) {
        Some(header) => written <= header.len,
        None => {
            written <= MAX_RECORD_LEN && (1..written).all(|at| Header::parse(&rest[at..]).is_none())
        }
    }
}

/// Takes nothing: the blocks of files removed before a start are found when they are reported.
struct Ignore;

impl Extend<BlockId> for Ignore {
    fn extend<T: IntoIterator<Item = BlockId>>(&mut self, _: T) {}
}

impl Namespace {
    /// Applies the next record of a log that is being loaded.
    pub(crate) fn replay(&mut self, record: &Record) {
        self.apply(record, &mut Ignore);
    }
}

/// Shows `visit` each record of a log that starts at `first`, with its number and its bytes, and
/// returns the log's length without a torn last one.
///
/// An error continues a sentence about the file.
pub(crate) fn read(
    bytes: &[u8],
    cluster: Id,
    first: u64,
    visit: impl FnMut(u64, &Record, &[u8]),
) -> Result<usize, String> {
    let (_, rest) = after_heading(MAGIC, bytes)?;
    let records = rest
        .strip_prefix(&cluster.0.to_le_bytes())
        .ok_or("is damaged, or belongs to another cluster than the snapshot")?;
    read_records(bytes, bytes.len() - records.len(), first, visit)
}

/// The same, for the records from `offset` on.
pub(super) fn read_records(
    bytes: &[u8],
    mut offset: usize,
    mut next: u64,
    mut visit: impl FnMut(u64, &Record, &[u8]),
) -> Result<usize, String> {
    loop {
        let rest = &bytes[offset..];
        let damaged = |how: &str| format!("is damaged at byte {offset}: record {next} {how}");
        let sound = Header::parse(rest).and_then(|header| Some((header.payload(rest)?, header)));
        let Some((payload, header)) = sound else {
            let error = || damaged("fails its checksum, and is not the last");
            return is_torn(rest).then_some(offset).ok_or_else(error);
        };
        if header.sequence != next {
            return Err(damaged(&format!("should be there, not {}", header.sequence)));
        }
        let Ok((record, [])) = postcard::take_from_bytes(payload) else {
            return Err(damaged("is not an edit"));
        };
        visit(next, &record, &rest[..header.len]);
        (offset, next) = (offset + header.len, next + 1);
    }
}

//! Plans requests: joins the ranges that lie close together, and cuts long ones up.

use std::ops::Range;

use super::{DataFile, Pieces, disk};

use crate::Result;
use crate::error::IgnoreDamage;
use crate::store::Access;
use crate::util::in_parallel;

/// Ranges this close are read as one, since the bytes between cost less than a request.
pub(crate) const MAX_GAP: u64 = 16 << 10;

/// Ranges are joined up to this length, beyond which more requests at once are faster.
const REQUEST_LEN: u64 = 2 << 20;

/// The most that a caller should fetch ahead of itself at once.
pub(crate) const BATCH_LEN: u64 = 16 << 20;
pub(crate) const BATCH_RANGES: usize = 2048;

/// Fetches those of the `wanted` ranges that are not at hand. For a mapped file, the kernel starts to.
///
/// What is damaged is left out, for the read that needs those very bytes to report.
pub(crate) fn fetch_ranges(mut wanted: Vec<(&DataFile, Range<u64>)>) -> Result<Pieces> {
    disk::count_ranges(wanted.len());
    // The kernel's own read-ahead does better for a scan.
    let is_scan = is_scan(&wanted);
    wanted.retain_mut(|(file, range)| {
        range.end = range.end.min(file.len());
        !range.is_empty() && if file.is_mapped() { !is_scan } else { !file.is_at_hand(range) }
    });
    join(&mut wanted);
    for (file, range) in wanted.extract_if(.., |(file, _)| file.is_mapped()) {
        file.will_need(range);
    }
    request(&wanted, usize::MAX)
}

/// Gives all the `wanted` ranges, past the cache in memory and with at most so many requests at once.
/// A mapped file is given whole. What is damaged is left out.
pub(crate) fn read_ranges(
    mut wanted: Vec<(&DataFile, Range<u64>)>,
    at_once: usize,
) -> Result<Pieces> {
    wanted.retain(|(file, range)| range.end <= file.len());
    join(&mut wanted);
    let mapped: Vec<_> = wanted.extract_if(.., |(file, _)| file.is_mapped()).collect();
    let mut pieces = request(&wanted, at_once)?;
    for (file, range) in mapped {
        file.will_need(range);
        pieces.insert(file.id(), 0, file.shared_mapping());
    }
    Ok(pieces)
}

fn join(wanted: &mut Vec<(&DataFile, Range<u64>)>) {
    wanted.sort_unstable_by_key(|(file, range)| (file.id(), range.start));
    wanted.dedup_by(|(file, range), (last_file, last)| {
        let joins = file.id() == last_file.id()
            && range.start <= last.end + MAX_GAP
            && range.end <= last.end.max(last.start + REQUEST_LEN)
            && range.start <= file.within_block(last.start..range.start).end;
        if joins {
            last.end = last.end.max(range.end);
        }
        joins
    });
}

fn request(wanted: &[(&DataFile, Range<u64>)], at_once: usize) -> Result<Pieces> {
    let threads =
        wanted.first().map_or(1, |(file, _)| file.context().archive.concurrency().min(at_once));
    let fetched =
        in_parallel(threads, wanted, |(file, range)| file.request(range.clone()).ignore_damage())?;
    let mut pieces = Pieces::default();
    for ((file, range), bytes) in wanted.iter().zip(fetched) {
        pieces.insert(file.id(), range.start, bytes.unwrap_or_default().into());
    }
    Ok(pieces)
}

/// Whether most of the ranges come right after the one before.
fn is_scan(ranges: &[(&DataFile, Range<u64>)]) -> bool {
    let steps = ranges.iter().zip(ranges.iter().skip(1)).filter(|((_, last), (_, range))| {
        (last.start + 1..=last.end + MAX_GAP).contains(&range.start)
    });
    2 * steps.count() > ranges.len()
}

impl DataFile {
    /// Adds `range` to `out` and keeps none of it, for a caller that goes through the file once.
    pub(crate) fn read_once(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if self.whole().is_some() {
            out.extend_from_slice(&self.read(range, Access::Sequential)?);
            return Ok(());
        }
        read_in_parallel(self.context().archive.concurrency(), range, out, |it| self.request(it))
    }
}

/// Adds a long `range` to `out`, which `read` is asked for in pieces, on up to `threads` threads.
pub(crate) fn read_in_parallel<E: From<crate::Error> + Send>(
    threads: usize,
    range: Range<u64>,
    out: &mut Vec<u8>,
    read: impl Fn(Range<u64>) -> Result<Vec<u8>, E> + Sync,
) -> Result<(), E> {
    let starts: Vec<_> =
        (range.start..range.end.max(range.start + 1)).step_by(REQUEST_LEN as usize).collect();
    let pieces =
        in_parallel(threads, &starts, |&start| read(start..range.end.min(start + REQUEST_LEN)))?;
    out.reserve(pieces.iter().map(Vec::len).sum());
    for piece in pieces {
        out.extend_from_slice(&piece);
    }
    Ok(())
}

//! Lets time pass for an archive, without waiting for it.

use std::time::Duration;

use crate::Archive;
use crate::format::ManifestCopy;
use crate::history::manifests;

/// Makes every commit of `archive` look as if it had been made `period` earlier.
pub fn age(archive: &Archive, period: Duration) {
    let (mut newest, period) = (manifests::newest(archive).unwrap(), period.as_millis() as u64);
    newest.time -= period;
    for kept in &mut newest.kept {
        (kept.time, kept.ended) = (kept.time - period, kept.ended - period);
    }
    for path in ManifestCopy::BOTH.map(|copy| copy.path(newest.generation)) {
        archive.delete(&path).unwrap();
        archive.store().publish(&path, &newest.encode()).unwrap();
    }
}

//! Reads every replica and the log now and then, to find the damage that nobody has run into.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Shared;
use crate::ErrorKind;
use crate::util::lock;

/// Bytes a second, which leaves the disk to clients.
const RATE: f64 = (32 << 20) as f64;

/// What a seek to a small replica costs, in bytes.
const MIN_READ_LEN: usize = 128 << 10;

/// Each pass takes its own order, so a server that restarts often still gets round to every block.
pub(super) fn run(shared: &Shared, period: Duration) -> ! {
    let pace = |len: usize| sleep(Duration::from_secs_f64(len.max(MIN_READ_LEN) as f64 / RATE));
    loop {
        let (started, mut blocks) = (Instant::now(), shared.volume.blocks());
        fastrand::shuffle(&mut blocks);
        for block in blocks {
            // Damage is logged and reported by the read that finds it.
            if let Err(error) = shared.volume.verify(block, pace)
                && !matches!(error.kind(), ErrorKind::Damaged | ErrorKind::NotFound)
            {
                shared.log.warn(format_args!("cannot scrub block {block}: {error}"));
            }
        }
        sleep(period.saturating_sub(started.elapsed()));
        lock(&shared.mirror).check();
    }
}

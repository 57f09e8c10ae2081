//! Turns Ctrl-C and `kill` into an error, so that a command clears up before it ends.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::failure::{Failure, Result};

/// How long clearing up may take. A second signal cuts it short.
const PATIENCE: Duration = Duration::from_secs(28);
/// Before that, a wait so short that it needs no explaining.
const SILENT_WAIT: Duration = Duration::from_secs(2);

/// Stops the jobs of every archive that the command has opened.
pub(crate) static INTERRUPT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

static CAUGHT: AtomicI32 = AtomicI32::new(0);

/// The signals that ask a process to end, but for a hangup under `nohup`.
pub(crate) fn endings() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let hangup = (ignored & (1 << (SIGHUP - 1)) == 0).then_some(SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hangup).collect()
}

/// From now on a signal sets [`INTERRUPT`], and passing `ulimit -f` is an error like any other.
pub(crate) fn interrupt_on_signal() -> Result {
    let endings = endings();
    // Set in the handler itself: Ctrl-C also ends the program that feeds us, and the flag must be
    // up before that looks like the end of its data.
    for &signal in &endings {
        signal_hook::flag::register(signal, INTERRUPT.clone()).map_err(failed)?;
    }
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(failed)?;
    let mut signals = Signals::new(endings).map_err(failed)?;
    let watch = move || {
        let Some(signal) = signals.forever().next() else { return };
        CAUGHT.store(signal, Relaxed);
        let mut comes_again = |wait: Duration| {
            (0..wait.as_millis() / 50).any(|_| {
                thread::sleep(Duration::from_millis(50));
                signals.pending().next().is_some()
            })
        };
        if !comes_again(SILENT_WAIT) {
            log::warn!("stopping; press Ctrl-C again to quit without clearing up");
            comes_again(PATIENCE);
        }
        end_by_signal();
    };
    thread::Builder::new().spawn(watch).map(drop).map_err(failed)
}

/// Ends as the caught signal would have, if there was one, so that a calling script stops too.
pub(crate) fn end_by_signal() {
    if INTERRUPT.load(Relaxed) {
        let signal = Some(CAUGHT.load(Relaxed)).filter(|&signal| signal != 0).unwrap_or(SIGINT);
        // If that fails, the exit status still tells of the failure.
        let _ = emulate_default_handler(signal);
    }
}

pub(crate) fn failed(error: io::Error) -> Failure {
    Failure::io("signals", "catch them", error)
}

/// Standard input, on which a wait ends with an interrupt.
pub(crate) fn stdin() -> impl io::Read + Send {
    Stdin
}

struct Stdin;

impl io::Read for Stdin {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (stdin, tick) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 50_000_000 });
        while !INTERRUPT.load(Relaxed) {
            if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&tick))? > 0 {
                return Ok(rustix::io::read(&stdin, out)?);
            }
        }
        Err(io::Error::other("interrupted"))
    }
}

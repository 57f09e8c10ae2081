//! Prints what the libraries warn of while a command runs, such as a wait for a busy server.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, WeakProgressBar};
use log::{Level, LevelFilter, Log, Metadata, Record};

static PRINTER: Printer = Printer { bar: Mutex::new(None) };

struct Printer {
    bar: Mutex<Option<WeakProgressBar>>,
}

/// From now on, warnings go to stderr.
pub(crate) fn print() {
    if log::set_logger(&PRINTER).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

/// Keeps them from being drawn over by `bar`.
pub(crate) fn print_above(bar: &ProgressBar) {
    *PRINTER.bar.lock().unwrap_or_else(PoisonError::into_inner) = Some(bar.downgrade());
}

impl Log for Printer {
    /// Other crates' messages are not written for users, and may hold secrets.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("hpf")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let line = format!("warning: {}\n", record.args());
        // With stderr gone there is nowhere left to complain.
        let write = || drop(io::stderr().write_all(line.as_bytes()));
        let bar = self.bar.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match bar.and_then(|bar| bar.upgrade()) {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn flush(&self) {}
}

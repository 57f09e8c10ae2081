//! All that goes to stderr: progress, skipped entries, the summary and errors.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use hpf_format::name::escape;
use hpf_format::{Cause, Changes, Commit, Event};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::failure::{Failure, Result};
use crate::hints;

const BAR: &str =
    "{spinner} {msg} {wide_bar} {binary_bytes}/{binary_total_bytes} {binary_bytes_per_sec} {eta}";

pub(crate) struct Report {
    quiet: bool,
    bar: Option<ProgressBar>,
    skipped: u64,
}

impl Report {
    pub(crate) fn new(quiet: bool) -> Self {
        Self { quiet, bar: None, skipped: 0 }
    }

    /// Shows a progress bar until the summary, if stderr is a terminal.
    pub(crate) fn start(&mut self, activity: &'static str) {
        if !self.quiet && io::stderr().is_terminal() {
            let style =
                ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::no_length().with_style(style).with_message(activity);
            bar.enable_steady_tick(Duration::from_millis(100));
            crate::warnings::print_above(&bar);
            self.bar = Some(bar);
        }
    }

    pub(crate) fn event(&mut self, event: Event<'_>) {
        match (event, &self.bar) {
            (Event::Progress { done, total, .. }, Some(bar)) => {
                bar.set_length(total);
                bar.set_position(done);
            }
            (Event::Skipped(reason), _) => {
                self.skip(format_args!("skipped: {}", hints::one_line(&reason)));
            }
            (Event::UnusedPattern(pattern), _) => {
                self.line(format_args!("warning: --exclude {pattern} excluded nothing"));
            }
            (Event::SharedContent(name), _) => self.line(format_args!(
                "note: {} has the same content as an erased file; erase it too to destroy that",
                escape(name)
            )),
            _ => {}
        }
    }

    /// Names something that was left out or lost, which makes the exit status 3.
    pub(crate) fn skip(&mut self, line: impl Display) {
        self.skipped += 1;
        self.line(line);
    }

    pub(crate) fn line(&self, line: impl Display) {
        // With stderr gone there is nowhere left to complain.
        self.without_bar(|| drop(io::stderr().write_all(format!("{line}\n").as_bytes())));
    }

    pub(crate) fn without_bar<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub(crate) fn summary(&mut self, summary: impl Display) {
        self.clear_bar();
        if !self.quiet {
            self.line(summary);
        }
    }

    /// Gives a commit's warnings, then `what` it did and the generation that this made.
    pub(crate) fn committed(&mut self, commit: &Commit, what: impl Display) {
        for warning in &commit.warnings {
            let preface = match warning.cause() {
                Cause::MoreOpenThanSource { .. } => "",
                _ => "the commit is safe, but tidying up failed: ",
            };
            self.line(format_args!("warning: {preface}{warning}"));
            hints::hint(warning).inspect(|hint| self.line(format_args!("hint: {hint}")));
        }
        let state =
            if commit.is_new { "generation" } else { "nothing to commit, still generation" };
        self.summary(format_args!("{what} ({state} {})", commit.generation));
    }

    /// Sums up a job that has `done` something with entries of the archive.
    pub(crate) fn copied_out(&mut self, entries: u64, done: impl Display, bytes: u64) {
        let entries = count(entries, "entry", "entries");
        self.summary(format_args!("{entries} {done} ({}){}", ByteSize(bytes), self.and_skipped()));
    }

    /// Counts what changed, and what has been skipped so far.
    pub(crate) fn counts(&self, changes: Changes) -> String {
        let [added, replaced, removed] =
            [changes.added, changes.replaced, changes.removed].map(HumanCount);
        format!("{added} added, {replaced} replaced, {removed} removed{}", self.and_skipped())
    }

    pub(crate) fn and_skipped(&self) -> String {
        if self.skipped == 0 {
            String::new()
        } else {
            format!(", {} skipped", HumanCount(self.skipped))
        }
    }

    pub(crate) fn finish(mut self, result: Result) -> ExitCode {
        self.clear_bar();
        match result {
            Ok(()) if self.skipped > 0 => ExitCode::from(3),
            Ok(()) | Err(Failure::ClosedPipe) => ExitCode::SUCCESS,
            Err(Failure::Error { status, message, hint }) => {
                self.line(format_args!("error: {message}"));
                if let Some(hint) = hint {
                    self.line(format_args!("hint: {hint}"));
                }
                crate::signals::end_by_signal();
                ExitCode::from(status)
            }
        }
    }

    fn clear_bar(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

/// `1 entry`, `1,200 entries`.
pub(crate) fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(number), if number == 1 { one } else { many })
}

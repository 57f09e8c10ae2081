//! The whole jobs that the command has: each runs to its end, shows progress, and stops on Ctrl-C.

pub(crate) mod edits;
pub(crate) mod history;
pub(crate) mod transfers;
pub(crate) mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use hpf_format::{Archive, Cause, Commit, Damage, Event, Result};
use pyo3::exceptions::{PyFileExistsError, PyKeyError, PyValueError};
use pyo3::prelude::*;

use crate::errors::{message, raise};
use crate::interrupt;
use crate::location::Location;
use crate::names::Text;

/// An archive, and a function of the bytes done and the bytes in all.
#[derive(FromPyObject)]
pub(crate) struct Job {
    location: Location,
    progress: Option<Py<PyAny>>,
}

/// What a job said on its way. It becomes a `dict`.
#[derive(Default, IntoPyObject)]
pub(crate) struct Report {
    /// Why each entry was left out or lost.
    skipped: Vec<String>,
    /// What did the job no harm.
    warnings: Vec<String>,
    /// What would be done, and to which name.
    planned: Vec<(String, Text)>,
    shared: Vec<Text>,
    damaged_files: Vec<String>,
    damaged_entries: Vec<Text>,
    notes: Vec<String>,
}

#[derive(IntoPyObject)]
pub(crate) struct Committed {
    generation: u64,
    is_new: bool,
    added: u64,
    replaced: u64,
    removed: u64,
}

/// Takes in a job's events.
pub(crate) struct Listener<'a> {
    report: Report,
    progress: &'a [AtomicU64; 2],
}

impl Job {
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(Archive, &mut Listener<'_>) -> Result<T> + Send,
    ) -> PyResult<(T, Report)> {
        let (flag, progress) = (Arc::<AtomicBool>::default(), <[AtomicU64; 2]>::default());
        let show = |py: Python<'_>| {
            let [done, total] = progress.each_ref().map(|bytes| bytes.load(Relaxed));
            self.progress.as_ref().map_or(Ok(()), |it| it.call1(py, (done, total)).map(drop))
        };
        let result = interrupt::run(py, &flag, show, || {
            let mut listener = Listener { report: Report::default(), progress: &progress };
            let archive = self.location.archive()?.with_interrupt(flag.clone());
            job(archive, &mut listener).map(|value| (value, listener.report))
        })?;
        let done = result.map_err(raise_for_job)?;
        show(py).map(|()| done)
    }
}

impl Listener<'_> {
    fn hear(&mut self, event: Event<'_>) {
        let report = &mut self.report;
        match event {
            Event::Progress { done, total, .. } => {
                self.progress[1].store(total, Relaxed);
                self.progress[0].store(done, Relaxed);
            }
            Event::Skipped(reason) => report.skipped.push(message(&reason)),
            Event::UnusedPattern(pattern) => {
                report.warnings.push(format!("the glob {pattern} excluded nothing"));
            }
            Event::Planned { name, action, .. } => {
                report.planned.push((action.to_string(), Text(name.into())));
            }
            Event::SharedContent(name) => report.shared.push(Text(name.into())),
            Event::Damage(Damage::File { problem, .. }) => {
                report.damaged_files.push(problem.clone());
            }
            Event::Damage(Damage::Entry { name, .. }) => {
                report.damaged_entries.push(Text(name.clone()));
            }
            Event::Repaired(note) if note.is_loss() => report.skipped.push(note.to_string()),
            Event::Repaired(note) => report.notes.push(note.to_string()),
            _ => {}
        }
    }

    fn committed(&mut self, commit: &Commit) -> Committed {
        self.report.warnings.extend(commit.warnings.iter().map(message));
        let Commit { generation, is_new, changes, .. } = *commit;
        let (added, replaced, removed) = (changes.added, changes.replaced, changes.removed);
        Committed { generation, is_new, added, replaced, removed }
    }
}

fn raise_for_job(error: hpf_format::Error) -> PyErr {
    match error.cause() {
        Cause::NoEntry { .. } | Cause::NothingToErase { .. } => {
            PyKeyError::new_err(message(&error))
        }
        Cause::TargetExists { .. } => PyFileExistsError::new_err(message(&error)),
        Cause::IsAFolder { .. } => {
            PyValueError::new_err(format!("{error} (`recursive=True` erases all that is in it)"))
        }
        _ => raise(error),
    }
}

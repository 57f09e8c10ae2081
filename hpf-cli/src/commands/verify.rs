use bytesize::ByteSize;
use hpf_format::{Event, VerifyOptions};

use crate::args::{Reading, Threads};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::{Report, count};

/// Check every byte of the archive and its history, and list what is damaged
///
/// With --at, only that generation is checked. The exit status is 1 if there is damage.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let archive = self.reading.location.archive()?;
        let mut options = VerifyOptions::default();
        options.at = self.reading.at;
        options.threads = self.threads.threads;
        let (mut out, mut printed) = (Output::stdout()?, Ok(()));
        report.start("verifying");
        let found = archive.verify(&options, |event| match event {
            Event::Damage(damage) if printed.is_ok() => {
                printed = report.without_bar(|| out.line(damage).and_then(|()| out.flush()));
            }
            event => report.event(event),
        })?;
        // The verdict stands even if whoever reads the list has stopped.
        if !matches!(printed, Err(Failure::ClosedPipe)) {
            printed?;
        }
        if found.damaged_files > 0 {
            let (files, entries) = (
                count(found.damaged_files, "file", "files"),
                count(found.damaged_entries, "entry", "entries"),
            );
            return Err(Failure::new(
                format!("{archive}: found damage to {files} and {entries}"),
                "if you have a backup, run `hpf repair --from BACKUP`; otherwise `hpf repair` rebuilds what it can",
            ));
        }
        let generations = count(found.generations, "generation", "generations");
        report.summary(format_args!("no damage in {generations} ({})", ByteSize(found.bytes)));
        Ok(())
    }
}

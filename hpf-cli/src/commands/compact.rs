use std::time::Duration;

use bytesize::ByteSize;
use hpf_format::CompactOptions;

use crate::args::{Changing, Threads};
use crate::failure::Result;
use crate::report::Report;

/// Free the space of replaced and removed files
///
/// It does only the work that pays, and others can read and write meanwhile. Space that older
/// generations still use is freed when they expire, or at once with --purge.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// Free all the space that can be freed, even if the whole archive has to be rewritten
    #[arg(long)]
    full: bool,
    /// Also delete all history, and leave no trace of what was removed. Writes that are under way
    /// may fail
    #[arg(long)]
    purge: bool,
    /// Wait this long, such as 12h, before deleting what killed writers and repairs have left [default: 7days]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, conflicts_with = "purge")]
    grace: Option<Duration>,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let mut options = CompactOptions::default();
        options.full = self.full;
        options.purge = self.purge;
        options.grace = self.grace.unwrap_or(options.grace);
        options.threads = self.threads.threads;
        report.start("compacting");
        let done = self.location.archive()?.compact(&options, |event| report.event(event))?;

        let [reclaimed, freed, current, history] =
            [done.reclaimed_bytes, done.freed_bytes, done.current_bytes, done.history_bytes]
                .map(ByteSize);
        let unfinished = match done.uncommitted_bytes {
            0 => String::new(),
            bytes => {
                format!(
                    "; {} of unused files will be deleted once they are older than --grace",
                    ByteSize(bytes)
                )
            }
        };
        let summary = format!(
            "now {current}, {reclaimed} smaller; freed {freed} on disk; history still holds {history}{unfinished}"
        );
        report.committed(&done.commit, summary);
        Ok(())
    }
}

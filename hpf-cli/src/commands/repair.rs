use std::path::PathBuf;

use hpf_format::{Event, RepairOptions};

use crate::args::{self, Changing, Threads};
use crate::failure::Result;
use crate::report::Report;

/// Rebuild what is damaged, say what is lost, and delete nothing
///
/// If you have a copy of the archive, give it with --from. The exit status is 3 if anything is or may be lost.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// First put damaged files back from this copy, by its path or URL
    #[arg(long, value_name = "COPY")]
    from: Option<PathBuf>,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let mut options = RepairOptions::default();
        options.threads = self.threads.threads;
        options.from = self.from.as_deref().map(args::archive).transpose()?;
        let (mut has_losses, mut has_mended) = (false, false);
        report.start("repairing");
        let commit = self.location.archive()?.repair(&options, |event| match event {
            Event::Repaired(note) if note.is_loss() => {
                has_losses = true;
                report.skip(note);
            }
            Event::Repaired(note) => {
                has_mended = true;
                report.line(note);
            }
            event => report.event(event),
        })?;
        if has_losses {
            report.line("hint: a backup or an older generation may still have a lost entry; see `hpf import --glob` and `hpf get --at`");
        } else if self.from.is_some() && !commit.is_new && !has_mended {
            report.line("hint: if an earlier repair lost entries, get each back with `hpf import ARCHIVE COPY --glob /NAME`");
        }
        report.committed(
            &commit,
            match (commit.is_new || has_mended, has_losses) {
                (false, _) => "no damage found",
                (true, false) => "repaired, and nothing was lost",
                (true, true) => "repaired, except for the losses named above",
            },
        );
        Ok(())
    }
}

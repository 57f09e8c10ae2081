use hpf_format::At;

use crate::args::Changing;
use crate::failure::Result;
use crate::report::Report;

/// Go back to an earlier generation, without copying data
///
/// This is a commit like any other, so it can be undone in the same way.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// A generation or a tag, as `hpf log` lists them, or a date or time in UTC
    at: At,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let commit = self.location.archive()?.restore(&self.at)?;
        report.committed(
            &commit,
            format_args!("restored {}: {}", self.at, report.counts(commit.changes)),
        );
        Ok(())
    }
}

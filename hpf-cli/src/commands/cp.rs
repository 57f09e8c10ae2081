use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use hpf_format::At;

use crate::args::Changing;
use crate::failure::Result;
use crate::report::Report;

/// Duplicate a file or folder inside an archive, copying no content
///
/// A file that has the new name is replaced. One folder is merged into another only if FROM ends
/// in `/.`. With --at, a copy to the same name brings back what that generation had.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// The file, link or folder to copy
    from: OsString,
    /// The copy's name or, with a slash at the end, the folder to put it in
    to: OsString,
    /// Take FROM from this generation, tag, or date or time in UTC
    #[arg(long, value_name = "GENERATION|TAG|TIME")]
    at: Option<At>,
    /// Ignored, since folders are always copied whole
    #[arg(short, short_alias = 'R', long, hide = true)]
    recursive: bool,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let archive = self.location.archive()?;
        let commit = archive.copy(self.from.as_bytes(), self.to.as_bytes(), self.at.as_ref())?;
        report.committed(&commit, report.counts(commit.changes));
        Ok(())
    }
}

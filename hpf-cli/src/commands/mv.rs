use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use crate::args::Changing;
use crate::failure::Result;
use crate::report::Report;

/// Rename a file or folder inside an archive, copying no content
///
/// A file that has the new name is replaced. One folder is merged into another only if FROM ends
/// in `/.`.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// The file, link or folder to rename
    from: OsString,
    /// Its new name or, with a slash at the end, the folder to move it into
    to: OsString,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let commit = self.location.archive()?.rename(self.from.as_bytes(), self.to.as_bytes())?;
        report.committed(&commit, report.counts(commit.changes));
        Ok(())
    }
}

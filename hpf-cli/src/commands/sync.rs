use std::path::PathBuf;

use bytesize::ByteSize;
use hpf_format::SyncOptions;

use crate::args;
use crate::failure::Result;
use crate::report::{Report, count};

/// Make or update a copy of an archive, with its history and tags
///
/// It sends only what TO lacks, and checks it. Others can write to FROM meanwhile. If it is
/// interrupted, run it again to carry on. What has expired or been erased in FROM is deleted in TO.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The archive to copy, by its path or URL
    from: PathBuf,
    /// A new or empty folder, or an earlier copy that has no commits of its own
    to: PathBuf,
    /// Sync even if FROM has lost entries to damage. TO then loses them too
    #[arg(long)]
    accept_loss: bool,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let (from, to) = (args::archive(&self.from)?, args::archive(&self.to)?);
        let mut options = SyncOptions::default();
        options.accept_loss = self.accept_loss;
        report.start("syncing");
        let synced = from.sync_to(to, &options, |event| report.event(event))?;
        report.warn(&synced.warnings);
        let (files, bytes) = (count(synced.files, "file", "files"), ByteSize(synced.bytes));
        let state = if synced.is_new { "now" } else { "already" };
        report.summary(format_args!(
            "{files} sent ({bytes}); the copy is {state} at generation {}",
            synced.generation
        ));
        Ok(())
    }
}

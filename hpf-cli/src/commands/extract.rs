use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use hpf_format::Extract;

use crate::args::{Globs, Owners, Reading, Threads, Xattrs};
use crate::failure::Result;
use crate::local_path::local;
use crate::report::Report;

/// Restore files, links and folders, with their modes, times and hard links
///
/// Nothing is ever written outside DIR. As with tar, only root restores owners.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Extract only these entries and what is below them, under their full names
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    #[command(flatten)]
    globs: Globs,
    /// The folder to extract into, which is made if it is missing
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: PathBuf,
    /// Replace files that are in the way, instead of skipping their entries
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    owners: Owners,
    #[command(flatten)]
    xattrs: Xattrs,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let directory = local(&self.directory)?;
        let reader = self.reading.open()?;
        let mut extract = Extract::default();
        extract.paths = self.paths.into_iter().map(OsString::into_vec).collect();
        extract.patterns = self.globs.glob;
        extract.overwrite = self.overwrite;
        extract.no_same_owner = self.owners.no_same_owner;
        extract.numeric_owner = self.owners.numeric_owner;
        extract.no_xattrs = self.xattrs.no_xattrs;
        extract.threads = self.threads.threads;
        report.start("extracting");
        let extracted = extract.run(&reader, directory, |event| report.event(event))?;
        report.copied_out(extracted.entries, "extracted", extracted.bytes);
        Ok(())
    }
}

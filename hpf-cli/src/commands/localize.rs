use std::path::PathBuf;

use hpf_convert::Localize;

use crate::args::{Owners, Reading, Threads, Xattrs};
use crate::failure::Result;
use crate::local_path::local;
use crate::report::Report;

/// Extract, and pick this system's build of each file that has several
///
/// A file named `_native_<os>_foo.so` becomes `foo.so` on that system, in place of any plain
/// `foo.so`, and is left out on all others.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// The folder to extract into, which is made if it is missing
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: PathBuf,
    /// The system, such as centos7 [default: the ID and major version in os-release]
    #[arg(long, value_name = "TAG")]
    os: Option<String>,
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
        let mut localize =
            self.os.as_deref().map_or_else(Localize::for_this_machine, Localize::for_os)?;
        localize.overwrite = self.overwrite;
        localize.no_same_owner = self.owners.no_same_owner;
        localize.numeric_owner = self.owners.numeric_owner;
        localize.no_xattrs = self.xattrs.no_xattrs;
        localize.threads = self.threads.threads;
        let reader = self.reading.open()?;
        report.start("extracting");
        let extracted = localize.run(&reader, directory, |event| report.event(event))?;
        let done = format_args!("extracted for {}", localize.os());
        report.copied_out(extracted.entries, done, extracted.bytes);
        Ok(())
    }
}

use std::path::{Path, PathBuf};

use hpf_format::Bundle;

use crate::args::{self, Reading, Threads};
use crate::failure::{Failure, Result};
use crate::report::Report;

/// Make an archive into a single read-only file, for sharing
///
/// The file has one generation, and no trace of removed files. Every command that only reads
/// accepts it in place of an archive, even on a web server.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// The path or URL to write to; a file there is replaced once the bundle is complete
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        if self.output == Path::new("-") {
            return Err(Failure::new(
                "a bundle is not written to stdout",
                "give a file, or use `hpf export`",
            ));
        }
        let (file, reader) = (args::source(&self.output)?, self.reading.open()?);
        let mut bundle = Bundle::default();
        bundle.threads = self.threads.threads;
        report.start("bundling");
        let bytes = bundle.run(&reader, file, |event| report.event(event))?;
        report.copied_out(
            reader.len(),
            format_args!("of generation {} bundled", reader.generation()),
            bytes,
        );
        Ok(())
    }
}

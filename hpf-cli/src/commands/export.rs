use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use hpf_convert::Export;
use hpf_format::name::escape;

use crate::args::{Globs, Reading, Xattrs};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::Report;

/// A plain tar under a name that ends in one of these would mislead.
const NOT_PLAIN_TAR: &[&str] = &[
    "gz", "tgz", "zst", "zstd", "tzst", "bz2", "tbz", "tbz2", "xz", "txz", "lz", "lz4", "lzma",
    "br", "z", "zip", "7z",
];

/// Write entries as a tar, in name order, to stdout
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// Export only these entries and what is below them, under their full names
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    #[command(flatten)]
    globs: Globs,
    /// Write to FILE, which is replaced only once the tar is complete
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    xattrs: Xattrs,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let reader = self.reading.open()?;
        let mut out = match self.output.filter(|path| path != Path::new("-")) {
            Some(path) => file(self.reading.location.outside(&path)?)?,
            None => Output::stdout()?,
        };
        if out.is_terminal() {
            let hint = "pipe it to a program, or give a file with -o";
            return Err(Failure::new("a tar is not written to a terminal", hint));
        }
        let mut export = Export::default();
        export.paths = self.paths.into_iter().map(OsString::into_vec).collect();
        export.patterns = self.globs.glob;
        export.no_xattrs = self.xattrs.no_xattrs;
        report.start("exporting");
        let exported = out.lend(|out| export.run(&reader, out, |event| report.event(event)))?;
        if out.is_a_new_file() {
            out.restrict(&exported.audience);
            out.restrict(&reader.archive().audience()?);
        }
        out.finish()?;
        report.copied_out(exported.entries, "exported", exported.bytes);
        Ok(())
    }
}

fn file(path: &Path) -> Result<Output> {
    let extension = path.extension().unwrap_or_default();
    if NOT_PLAIN_TAR.iter().any(|other| extension.eq_ignore_ascii_case(other)) {
        return Err(Failure::new(
            format!("{}: an export is a plain tar", escape(path.as_os_str().as_bytes())),
            "to compress it, use a pipe: `hpf export ARCHIVE | zstd -o FILE.tar.zst`",
        ));
    }
    Output::file(path)
}

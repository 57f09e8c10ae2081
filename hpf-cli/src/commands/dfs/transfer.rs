//! `put`, `get` and `cat`.

use std::ffi::OsStr;
use std::io::{self, BufRead};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::{ValueEnum, value_parser};
use hpf_dfs::{PutOptions, Transferred};
use hpf_format::name::escape;

use super::remote::{Remote, destination};
use super::servers::block_size;
use crate::failure::{Failure, Result};
use crate::local_path::local;
use crate::output::Output;
use crate::report::{Report, count};

/// Copy a local file or folder to the cluster
#[derive(clap::Args)]
pub(super) struct Put {
    /// A file, a folder, or `-` for stdin
    local: PathBuf,
    /// Its path in the cluster, or a folder there to put it into
    path: String,
    /// From 1KiB to 1GiB [default: the name server's]
    #[arg(long, value_name = "SIZE", value_parser = block_size)]
    block_size: Option<u64>,
    /// Replicas of each block, from 1 to 8 [default: the name server's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=8))]
    replication: Option<u8>,
    /// Keep each record within one block; a line ends at LF
    #[arg(long, value_name = "KIND")]
    records: Option<Records>,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Records {
    Lines,
}

impl Put {
    pub(super) fn run(self, remote: &Remote, report: &mut Report) -> Result {
        let (client, path) = remote.at(&self.path)?;
        let mut options = PutOptions::default();
        options.write.block_size = self.block_size;
        options.write.replication = self.replication;
        options.write.overwrite = self.overwrite;
        options.lines = self.records == Some(Records::Lines);
        if self.local == Path::new("-") {
            if destination(&client, path, "")?.ends_with('/') {
                let message =
                    format!("{}: a folder, and stdin has no name", escape(path.as_bytes()));
                return Err(Failure::new(message, "add the new file's name to the path"));
            }
            let len = client.put_reader(io::stdin().lock(), path, &options);
            let len = len.map_err(|error| failure("stdin", error))?;
            report.summary(format_args!("1 file, {}", ByteSize(len)));
            return Ok(());
        }
        let name = name_inside(local(&self.local)?);
        let name = name.to_str().ok_or_else(|| {
            Failure::new(format!("{}: its name is not UTF-8", escape(name.as_bytes())), "rename it")
        })?;
        let path = destination(&client, path, name)?;
        let skip = |reason| report.skip(format_args!("skipped: {reason}"));
        let total = client.put(&self.local, &path, &options, skip)?;
        report.summary(summary(total) + &report.and_skipped());
        Ok(())
    }
}

/// Copy a file or folder from the cluster to this machine
#[derive(clap::Args)]
pub(super) struct Get {
    /// A file or folder in the cluster
    path: String,
    /// Its path here, a folder to put it into, or `-` for stdout
    #[arg(default_value = ".")]
    local: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

impl Get {
    pub(super) fn run(self, remote: &Remote, report: &mut Report) -> Result {
        let ((client, path), mut local) = (remote.at(&self.path)?, local(&self.local)?.to_owned());
        if local == Path::new("-") {
            return Cat { paths: vec![self.path] }.run(remote);
        }
        if local.is_dir() || local.as_os_str().as_bytes().ends_with(b"/") {
            local.push(name_inside(Path::new(path)));
        }
        let skip = |reason| report.skip(format_args!("skipped: {reason}"));
        let total = client.get(path, &local, self.overwrite, skip)?;
        report.summary(summary(total) + &report.and_skipped());
        Ok(())
    }
}

/// Write the bytes of files to stdout
#[derive(clap::Args)]
pub(super) struct Cat {
    /// Files in the cluster
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
}

impl Cat {
    pub(super) fn run(self, remote: &Remote) -> Result {
        let mut out = Output::stdout()?;
        for path in &self.paths {
            let (client, path) = remote.at(path)?;
            let mut file = client.open(path)?;
            while let piece @ [_, ..] = file.fill_buf().map_err(|error| failure(path, error))? {
                out.bytes(piece)?;
                let len = piece.len();
                file.consume(len);
            }
        }
        out.finish()
    }
}

/// What `source` is called in a folder that it is sent to. `src/.` has no name, as with `cp`, so its
/// contents go straight in.
fn name_inside(source: &Path) -> &OsStr {
    let is_contents = source.as_os_str().as_bytes().ends_with(b"/.");
    source.file_name().filter(|_| !is_contents).unwrap_or_default()
}

fn summary(total: Transferred) -> String {
    format!("{}, {}", count(total.files, "file", "files"), ByteSize(total.bytes))
}

fn failure(source: &str, error: io::Error) -> Failure {
    match error.downcast::<hpf_dfs::Error>() {
        Ok(error) => error.into(),
        Err(error) => Failure::io(escape(source.as_bytes()), "read it", error),
    }
}

//! Arguments that several commands share.

use std::ffi::OsString;
use std::io;
use std::num::NonZero;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use bytesize::ByteSize;
use clap::{Args, value_parser};
use hpf_format::name::escape;
use hpf_format::{Archive, At, Pattern, Reader, Source, WriterOptions};

use crate::failure::{Failure, Result};
use crate::local_path::local;
use crate::name_list::NameList;
use crate::stats;

#[derive(Args)]
pub(crate) struct Location {
    /// The archive: a folder, by its path or URL
    archive: PathBuf,
}

impl Location {
    pub(crate) fn archive(&self) -> Result<Archive> {
        archive(&self.archive)
    }

    /// Refuses an output file that is not local, or would lie among the archive's own.
    pub(crate) fn outside<'a>(&self, output: &'a Path) -> Result<&'a Path> {
        let absolute = std::path::absolute(local(output)?).unwrap_or_default();
        let real = absolute.ancestors().find_map(|path| path.canonicalize().ok());
        match real.zip(local_path(&self.archive)?.and_then(|archive| archive.canonicalize().ok())) {
            Some((real, archive)) if real.starts_with(&archive) => Err(Failure::new(
                format!("{}: it is inside the archive", escape(output.as_os_str().as_bytes())),
                "write to a file outside it",
            )),
            _ => Ok(output),
        }
    }
}

pub(crate) fn archive(location: &Path) -> Result<Archive> {
    let config = config();
    let store = config.store(location).map_err(|error| bad_location(&error))?;
    let cache = config.disk_cache(location).map_err(|error| bad_location(&error))?;
    let archive = Archive::new(stats::watch(store)).with_disk_cache(cache);
    Ok(archive.with_interrupt(crate::signals::INTERRUPT.clone()))
}

/// An archive to commit to.
#[derive(Args)]
pub(crate) struct Changing {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    message: Message,
}

impl Changing {
    pub(crate) fn archive(&self) -> Result<Archive> {
        self.message.on(self.location.archive()?)
    }
}

#[derive(Args)]
pub(crate) struct Message {
    /// A message for the log
    #[arg(short, long, value_name = "TEXT", display_order = 850, allow_hyphen_values = true)]
    message: Option<String>,
}

impl Message {
    pub(crate) fn on(&self, archive: Archive) -> Result<Archive> {
        Ok(archive.with_message(self.message.as_deref().unwrap_or_default())?)
    }
}

#[derive(Args)]
pub(crate) struct Globs {
    /// Take only the names that match this .gitignore-style pattern; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = parsed::<Pattern>)]
    pub(crate) glob: Vec<Pattern>,
}

/// The path that `location` is or names, unless it is on a server.
pub(crate) fn local_path(location: &Path) -> Result<Option<PathBuf>> {
    hpf_remote::local_path(location.as_os_str()).map_err(|error| bad_location(&error))
}

/// A file or folder to read, by its path or URL.
pub(crate) fn source(location: &Path) -> Result<Source> {
    if let Some(path) = local_path(location)? {
        return Ok(path.into());
    }
    let (store, name) = config().source(location).map_err(|error| bad_location(&error))?;
    Ok(Source::in_store(stats::watch(store), name))
}

/// Why a path or URL could not be made into a store.
pub(crate) fn bad_location(error: &io::Error) -> Failure {
    Failure::new(error.to_string(), "`hpf --help` lists the kinds of location and their settings")
}

/// An archive to read, now or as it was.
#[derive(Args)]
pub(crate) struct Reading {
    #[command(flatten)]
    pub(crate) location: Location,
    /// Use the archive as it was at this generation, tag, or date or time in UTC
    #[arg(long, value_name = "GENERATION|TAG|TIME", display_order = 800)]
    pub(crate) at: Option<At>,
}

impl Reading {
    /// For a quick job, or one that reads no content, so that nothing need be fetched ahead.
    pub(crate) fn open_briefly(&self) -> Result<Reader> {
        if self.at.is_some() {
            self.open()
        } else {
            Ok(Reader::open_briefly(self.location.archive()?)?)
        }
    }
    pub(crate) fn open(&self) -> Result<Reader> {
        let archive = self.location.archive()?;
        Ok(match &self.at {
            Some(at) => Reader::open_at(archive, at)?,
            None => Reader::open(archive)?,
        })
    }
}

#[derive(Args)]
pub(crate) struct Threads {
    /// Threads to work on [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads, display_order = 800)]
    pub(crate) threads: Option<NonZero<usize>>,
}

#[derive(Args)]
pub(crate) struct Writing {
    #[command(flatten)]
    threads: Threads,
    /// zstd level up to 22, or 0 to store files as they are [new archive: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=22), help_heading = SETTINGS)]
    level: Option<u32>,
    /// Start a new part file at this size, from 1KiB to 1TiB [new archive: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = part_size, help_heading = SETTINGS)]
    part_size: Option<u64>,
    /// Split the index into pieces of at most this many names [new archive: 200000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4_000_000), help_heading = SETTINGS)]
    shard_capacity: Option<u32>,
    /// Keep this many of the newest generations [new archive: 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000), help_heading = SETTINGS)]
    keep: Option<u32>,
    /// Keep the last generation of each day for this many days. With 0, a generation beyond --keep
    /// that has no tag is deleted, even while it is being read [new archive: 30]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=3660), help_heading = SETTINGS)]
    keep_days: Option<u32>,
}

const SETTINGS: &str = "Settings, which the archive remembers";

impl Writing {
    pub(crate) fn options(&self) -> WriterOptions {
        let mut options = WriterOptions::default();
        options.threads = self.threads.threads;
        options.level = self.level;
        options.part_size = self.part_size;
        options.shard_capacity = self.shard_capacity;
        options.keep = self.keep;
        options.keep_days = self.keep_days;
        options
    }
}

/// Whether extended attributes come out of the archive. Of the two flags, the last wins.
#[derive(Args)]
pub(crate) struct Xattrs {
    /// Include the stored extended attributes; this is the default
    #[arg(long, overrides_with = "no_xattrs")]
    xattrs: bool,
    /// Leave out extended attributes
    #[arg(long, overrides_with = "xattrs")]
    pub(crate) no_xattrs: bool,
}

/// Who gets what root extracts.
#[derive(Args)]
pub(crate) struct Owners {
    /// Do not restore owners, even as root
    #[arg(long)]
    pub(crate) no_same_owner: bool,
    /// Restore owners by their stored numbers, and not by their names
    #[arg(long)]
    pub(crate) numeric_owner: bool,
}

/// Names on the command line, in a file, or both.
#[derive(Args)]
pub(crate) struct Names {
    /// Entries, by their full names; put `--` before one that starts with a dash
    #[arg(value_name = "NAME", required_unless_present = "from")]
    pub(crate) given: Vec<OsString>,
    /// Also take the names in FILE, one a line; `-` is stdin
    #[arg(long = "names-from", value_name = "FILE")]
    from: Option<PathBuf>,
    /// The names in that file are separated by NUL
    #[arg(short = '0', long = "null", requires = "from")]
    null: bool,
}

impl Names {
    pub(crate) fn single(&self) -> Option<&[u8]> {
        (self.given.len() == 1 && self.from.is_none()).then(|| self.given[0].as_bytes())
    }
    pub(crate) fn all(self) -> Result<impl Iterator<Item = Result<Vec<u8>>>> {
        let listed = self.from.map(|path| NameList::open(&path, self.null)).transpose()?;
        let given = self.given.into_iter().map(|name| Ok(name.into_vec()));
        Ok(given.chain(listed.into_iter().flatten()))
    }
}

/// Parses a value of the library's, such as a pattern, with the hint in the message.
pub(crate) fn parsed<T: FromStr<Err = hpf_format::Error>>(
    text: &str,
) -> std::result::Result<T, String> {
    text.parse().map_err(|error: hpf_format::Error| match error.hint() {
        Some(hint) => format!("{error}; {hint}"),
        None => error.to_string(),
    })
}

pub(crate) fn size(text: &str) -> std::result::Result<u64, String> {
    let size = text
        .trim()
        .parse::<ByteSize>()
        .map_err(|_| "expected a size such as 500K, 64MiB or 1.5G")?;
    if size.0 == 0 { Err("it must be more than 0".into()) } else { Ok(size.0) }
}

fn threads(text: &str) -> std::result::Result<NonZero<usize>, &'static str> {
    text.parse().map_err(|_| "expected a whole number, 1 or more")
}

fn part_size(text: &str) -> std::result::Result<u64, String> {
    Some(size(text)?)
        .filter(|size| (1 << 10..=1 << 40).contains(size))
        .ok_or_else(|| "it must be from 1KiB to 1TiB".into())
}

/// The environment's settings, under which Ctrl-C ends a wait for a server.
pub(crate) fn config() -> hpf_remote::Config {
    let is_interrupted = || crate::signals::INTERRUPT.load(std::sync::atomic::Ordering::Relaxed);
    hpf_remote::Config::from_env().with_interrupt(is_interrupted)
}

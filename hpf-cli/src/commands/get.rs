use std::collections::HashSet;
use std::io::BufRead;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hpf_format::name::{ancestors, escape};
use hpf_format::store::Audience;
use hpf_format::{Cause, EntryReader, Error, Kind, Reader};

use crate::args::{Names, Reading};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::Report;

/// Enough to keep many requests in flight on a remote store.
const NAMES_AT_ONCE: usize = 2048;

/// How many of the files that were looked up ahead are kept, so as not to be fetched twice.
const MAX_HELD: usize = 64;

/// Write the bytes of files to stdout, following links that stay inside the archive
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    names: Names,
    /// Write to FILE, which is replaced only if all goes well
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl super::Run for Args {
    fn run(self, _: &mut Report) -> Result {
        // One file is fetched at once, so its reader need not be ready for a long life.
        let (reader, mut held) = match self.names.single().filter(|_| self.reading.at.is_none()) {
            Some(name) => {
                let mut reader = self.reading.open_briefly()?;
                let file = reader.follow(|reader| reader.get(name));
                (reader, vec![file])
            }
            None => (self.reading.open()?, Vec::new()),
        };
        let archive = reader.archive();
        // A slip in a later name should not leave half of the output.
        let given = self.names.given.iter().skip(held.len());
        let given: Vec<_> = given.map(|name| name.as_bytes()).collect();
        for (name, file) in given.iter().zip(reader.stream_many(&given)) {
            let file = explain(file, &reader, name)?;
            if held.len() < MAX_HELD {
                held.push(Ok(file));
            }
        }
        let mut out = match self.output.filter(|path| path != Path::new("-")) {
            Some(path) => Output::file(self.reading.location.outside(&path)?)?,
            None => Output::stdout()?,
        };
        let (mut names, mut folders) = (self.names.all()?.peekable(), HashSet::new());
        while names.peek().is_some() {
            let batch = names.by_ref().take(NAMES_AT_ONCE).collect::<Result<Vec<_>>>()?;
            let rest = reader.stream_many(batch.get(held.len()..).unwrap_or_default());
            for (name, file) in batch.iter().zip(held.drain(..).chain(rest)) {
                let file = explain(file, &reader, name)?;
                if out.is_a_new_file() {
                    out.restrict(&Audience::of_entry(file.metadata()));
                    restrict_to_folders(&mut out, &reader, name, &mut folders)?;
                }
                copy(file, name, &mut out)?;
            }
            folders.clear();
        }
        if out.is_a_new_file() {
            out.restrict(&archive.audience()?);
        }
        out.finish()
    }
}

/// Closes `out` to those whom the folders above `name` keep out, but for those `seen` already.
fn restrict_to_folders(
    out: &mut Output,
    reader: &Reader,
    name: &[u8],
    seen: &mut HashSet<Vec<u8>>,
) -> Result {
    for folder in ancestors(name).filter(|folder| seen.insert(folder.to_vec())) {
        let found = reader.metadata(folder).map(Some).or_else(Error::unless_missing)?;
        found
            .filter(|it| it.kind() == Kind::Folder)
            .inspect(|it| out.restrict(&Audience::of_entry(it)));
    }
    Ok(())
}

fn copy(mut file: EntryReader, name: &[u8], out: &mut Output) -> Result {
    while let piece @ [_, ..] =
        file.fill_buf().map_err(|error| Failure::io(escape(name), "read it", error))?
    {
        out.bytes(piece)?;
        let len = piece.len();
        file.consume(len);
    }
    Ok(())
}

/// Says more about why `name` was not found, if there is more to say.
fn explain(
    file: hpf_format::Result<EntryReader>,
    reader: &Reader,
    name: &[u8],
) -> Result<EntryReader> {
    match file {
        Err(_) if name.is_empty() => {
            Err(Failure::new("a name cannot be empty", "`hpf ls` lists the names"))
        }
        // A folder need not have an entry of its own.
        Err(error)
            if matches!(error.cause(), Cause::NoEntry { .. })
                && reader.tree().get(name)?.is_some() =>
        {
            let (archive, name) = (reader.archive().to_string(), name.into());
            Err(Error::from(Cause::IsAFolder { archive, name }).into())
        }
        file => Ok(file?),
    }
}

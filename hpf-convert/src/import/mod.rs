//! Brings the members of other formats into an archive, as one commit.

mod ledger;
mod notices;
mod patterns;
mod sieve;
mod storing;

use bstr::ByteSlice;
use hpf_format::{
    Archive, At, Cause, Commit, Error, ErrorKind, Event, Pattern, Reader, Result, WriterOptions,
    name,
};

use self::patterns::Patterns;
use self::sieve::Sieve;
use self::storing::{Current, Storing};
use crate::Encoding;
use crate::detect::{Parsed, Parser};
use crate::fault::{explain, unreadable};
use crate::hpf::Entries;
use crate::source::{Input, Progress};

/// What `with_folder` takes off the end of a file's name: one of each of these, in turn.
const EXTENSIONS: [&[&str]; 2] = [
    &["gz", "zst", "zstd", "bz2", "xz"],
    &[
        "tar", "tgz", "tzst", "tbz", "tbz2", "txz", "zip", "jar", "har", "hpf", "bundle", "seq",
        "map",
    ],
];

/// Stores the members of tars, zips, Hadoop containers and other hpf archives, each known by its content.
///
/// Either all the inputs are committed or none is. Within an input the last member of a name wins,
/// and members replace the entries in their way. The `AppleDouble` files that a Mac
/// adds are left out. Owners and hard links are kept.
/// Memory stays bounded whatever the number and size of the members.
///
/// ```
/// use hpf_convert::{Import, Input};
/// use hpf_format::{Archive, Reader, store::MemoryStore};
///
/// # let old = Archive::new(MemoryStore::new());
/// # let mut writer = hpf_format::Writer::open(&old)?;
/// # writer.put("0001.txt", b"cat")?;
/// # writer.commit()?;
/// # let folder = tempfile::tempdir()?;
/// # let shard = folder.path().join("shard-07.tar");
/// # hpf_convert::Export::default().run(&Reader::open(old)?, std::fs::File::create(&shard)?, |_| {})?;
/// let archive = Archive::new(MemoryStore::new());
/// let mut import = Import::new([Input::path(shard)]);
/// import.with_folder = true;
/// import.run(&archive, |_| {})?;
/// assert_eq!(*Reader::open(&archive)?.get_bytes("shard-07/0001.txt")?, *b"cat");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Import {
    /// What to read, in order.
    pub inputs: Vec<Input>,
    /// The folder in the archive that everything goes under.
    pub prefix: Vec<u8>,
    /// Put each input under its file's name, less extensions such as `.tar.gz`.
    pub with_folder: bool,
    /// If there are any, take only the members that one of these matches, or that are in a folder which
    /// does. It is an error if one matches nothing.
    pub patterns: Vec<Pattern>,
    /// The generation to take from each input, instead of the newest. All must then be hpf archives.
    pub at: Option<At>,
    /// Members to leave out, by their names in their input. A folder takes all that is in it.
    pub excludes: Vec<Pattern>,
    /// The encoding of the names in a zip that state none. Without it they are read as UTF-8 if
    /// they can be, and else as CP437.
    pub encoding: Option<Encoding>,
    /// What to do when two inputs have one name.
    pub on_conflict: OnConflict,
    /// Accept a tar that stops between two members, without the marker that should end it, or
    /// that has far more zeros than padding explains.
    pub allow_unfinished: bool,
    /// Store the extended attributes in tars too.
    pub xattrs: bool,
    /// Threads, and settings for the archive.
    pub options: WriterOptions,
}

/// What an import does with a name that an earlier input had too. Two folders never conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnConflict {
    /// Fail, and commit nothing.
    #[default]
    Error,
    /// Keep the earlier member.
    Skip,
    /// Keep the later member, and do not report a name that one input repeats.
    Replace,
}

/// What an import did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The commit that has all of it.
    pub commit: Commit,
    /// How many members lost to one of the same name in another input.
    pub conflicts: u64,
    /// How many members lost to a later one of the same name in their own input.
    pub repeats: u64,
    /// How many `AppleDouble` files (`._*`) were left out.
    pub apple_doubles: u64,
    /// What the user should check: names whose encoding was guessed.
    pub warnings: Vec<Error>,
}

impl Import {
    /// An import of `inputs`, with every option off.
    pub fn new(inputs: impl IntoIterator<Item = Input>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..Self::default() }
    }

    /// Imports and commits, creating the archive if it is missing.
    ///
    /// A member that an archive cannot hold, such as a device or a name with `..`, is reported as
    /// [`Event::Skipped`]. An input that is cut short, damaged, encrypted or of no known format is
    /// an [`ErrorKind::InvalidInput`].
    pub fn run(
        mut self,
        archive: impl Into<Archive>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Imported> {
        let (archive, inputs) = (archive.into(), std::mem::take(&mut self.inputs));
        // A slip in the last of a thousand paths should not wait for the others to be read.
        let mut plans = Vec::new();
        for input in &inputs {
            let outline = input.outline().map_err(|error| unreadable(&input.label, error))?;
            plans.push((outline, self.folder_for(input)?));
        }
        let labels: Vec<_> = inputs.iter().map(|input| input.label.clone()).collect();
        let total = plans.iter().map(|(outline, _)| outline.len).sum();
        let progress = Progress::default();
        let mut storing =
            Storing::new(&archive, &self, &labels, (&progress, total), &mut on_event)?;
        let (mut includes, mut excludes) =
            (Patterns::new(&self.patterns), Patterns::new(&self.excludes));
        let mut apple_doubles = 0;
        for (number, (input, (outline, folder))) in inputs.into_iter().zip(plans).enumerate() {
            storing.current = Current { number, folder, modified: outline.modified };
            if let Some(source) = input.source() {
                storing.writer.restrict_to_readers_of(&source)?;
            }
            let mut sieve = Sieve::new(&archive, [&mut includes, &mut excludes], &mut storing);
            let (as_archive, failed) =
                (input.as_archive(outline), |error| explain(&labels[number], error));
            let mut parser = Parser {
                archive: &archive,
                allow_unfinished: self.allow_unfinished,
                xattrs: self.xattrs,
                encoding: self.encoding,
                visitor: &mut sieve,
            };
            let parsed = match &self.at {
                Some(_) => Parsed::IsArchive,
                None => input
                    .open(outline, &progress)
                    .and_then(|it| parser.parse(it))
                    .map_err(failed)?,
            };
            if parsed == Parsed::IsArchive {
                sieve.keeps_apple_files = true;
                let reader = self.open(as_archive, &labels[number])?;
                let entries =
                    Entries { reader, patterns: &self.patterns, excludes: &self.excludes };
                entries.read(&archive, &progress, &mut sieve).map_err(failed)?;
            }
            apple_doubles += sieve.apple_doubles;
        }
        if let Some(pattern) = includes.unused().next() {
            let archive = if let [only] = &labels[..] { only.clone() } else { "the inputs".into() };
            return Err(Cause::UnmatchedGlob {
                archive,
                pattern: pattern.to_string(),
                has_folders: false,
            }
            .into());
        }
        let imported = storing.commit(apple_doubles)?;
        excludes.unused().for_each(|pattern| on_event(Event::UnusedPattern(pattern)));
        Ok(imported)
    }

    fn open(&self, input: Option<Archive>, label: &str) -> Result<Reader> {
        let input =
            input.ok_or_else(|| Cause::NotAnArchive { archive: label.into(), is_folder: false })?;
        self.at.as_ref().map_or_else(|| Reader::open(&input), |at| Reader::open_at(&input, at))
    }

    /// The folder in the archive that the members of `input` go under.
    fn folder_for(&self, input: &Input) -> Result<Vec<u8>> {
        let own = if self.with_folder { stem(&input.file_name) } else { b"" };
        if self.with_folder && matches!(own, b"" | b"." | b"..") {
            let message = format!("{}: it has no name to make a folder from", input.label);
            return Err(Error::new(ErrorKind::InvalidInput, message)
                .with_hint("use --prefix instead of --with-folder"));
        }
        Ok(name::normalize(&name::join(&self.prefix, own))?.into_owned())
    }
}

fn stem(file_name: &[u8]) -> &[u8] {
    EXTENSIONS.iter().fold(file_name, |name, known| match name.rsplit_once_str(".") {
        Some((stem @ [_, ..], last))
            if known.iter().any(|known| last.eq_ignore_ascii_case(known.as_bytes())) =>
        {
            stem
        }
        _ => name,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stem_loses_only_the_extensions_of_containers() {
        for (name, expected) in [
            ("shard-001.tar", "shard-001"),
            ("linux-6.1.tar.zst", "linux-6.1"),
            ("PHOTOS.ZIP", "PHOTOS"),
            ("train.001.tgz", "train.001"),
            ("train.001", "train.001"),
            (".tar", ".tar"),
        ] {
            assert_eq!(stem(name.as_bytes()), expected.as_bytes());
        }
    }
}

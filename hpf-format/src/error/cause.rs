//! Everything that can go wrong, with its values.

use std::borrow::Cow;
use std::io;

use super::{Error, ErrorKind, escape};

/// What an [`Error`] is about, for a program that reacts to it or words its own advice.
///
/// An `archive`, a `path` or a `subject` is ready to print. A `name` is the entry's own bytes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // Each variant's message says what its fields are.
pub enum Cause {
    /// A store or a local file failed.
    #[error("{subject}: cannot {action}: {source}")]
    Io { subject: String, action: String, source: io::Error },
    /// The job was asked to stop.
    #[error("{archive}: interrupted")]
    Interrupted { archive: String },

    /// There is nothing at the location.
    #[error("{archive}: no such archive")]
    NoArchive { archive: String },
    /// Something else is there: a file, or a folder of other files.
    #[error("{archive}: not an hpf archive, {}",
        if *.is_folder { "but a folder of other files" } else { "which is a folder or a bundle" })]
    NotAnArchive { archive: String, is_folder: bool },
    /// A later version of hpf wrote it.
    #[error(
        "{archive}: it has format version {found}, and this hpf reads only up to version {supported}"
    )]
    NewerFormat { archive: String, found: u16, supported: u16 },
    /// A later version of hpf switched on features that reading, or only writing, needs.
    #[error("{archive}: {} it needs features that this hpf lacks ({features:#x})",
        if *.to_write { "changing" } else { "reading" })]
    UnknownFeatures { archive: String, features: u32, to_write: bool },
    /// The archive's own file at `path` is not as it was written.
    #[error("{archive}: {path} {source}")]
    Damaged { archive: String, path: String, source: Corruption },

    /// The file of a bundle is not as it was written.
    #[error("{archive}: the bundle {source}")]
    BrokenBundle { archive: String, source: Corruption },

    /// A change was asked of a bundle.
    #[error("{archive}: it is a bundle, which can only be read")]
    ReadOnlyBundle { archive: String },

    /// The target of a sync, or what a repair is to mend from, is no copy of the archive.
    #[error("{copy}: it is a different archive, not a copy of {archive}")]
    NotACopy { archive: String, copy: String },

    /// The target of a sync would lose commits.
    #[error("{copy}: it {} commits that {archive} lacks, up to generation {generation}", if *.is_certain { "has" } else { "may have" })]
    Diverged { archive: String, copy: String, generation: u64, is_certain: bool },

    /// The target of a sync could lose what only it still has; see [`SyncOptions::accept_loss`](crate::SyncOptions::accept_loss).
    #[error("{archive}: it has lost entries in a repair, and {copy} may still have them")]
    SourceHasLosses { archive: String, copy: String },

    /// No entry has the name.
    #[error("{archive}: {}: no such entry", escape(.name))]
    NoEntry { archive: String, name: Vec<u8> },
    /// A get has met a folder.
    #[error("{archive}: {}: a folder, not a file", escape(.name))]
    IsAFolder { archive: String, name: Vec<u8> },
    /// A get has followed links, and found no file.
    #[error("{archive}: {}: {dead_end}", escape(.name))]
    BrokenLink { archive: String, name: Vec<u8>, dead_end: DeadEnd },
    /// A glob that was to choose entries matches none.
    #[error("{archive}: {} the glob `{pattern}`", if *.has_folders { "only folders match" } else { "nothing matches" })]
    UnmatchedGlob { archive: String, pattern: String, has_folders: bool },

    /// A data set would be empty.
    #[error("{archive}: no file matches the prefix `{}`{}", escape(.prefix),
        .pattern.as_ref().map(|pattern| format!(" and the glob `{pattern}`")).unwrap_or_default())]
    NoMatch { archive: String, prefix: Vec<u8>, pattern: Option<String> },

    /// The generation being read has left the history, or an erasure or a repair has given it new files.
    #[error(
        "{archive}: generation {generation} {} while it was being read",
        if *.was_rewritten { "was rewritten by an erasure or a repair" } else { "expired" }
    )]
    Expired { archive: String, generation: u64, was_rewritten: bool },
    /// The generation asked for had left it already.
    #[error("{archive}: generation {generation} is no longer kept")]
    NoLongerKept { archive: String, generation: u64 },
    /// There has never been such a generation, or is no such tag.
    #[error("{archive}: there is no {at}")]
    NoGeneration { archive: String, at: String },
    /// A tag cannot be on two generations.
    #[error("{archive}: tag `{tag}` is already on generation {generation}")]
    TagTaken { archive: String, tag: String, generation: u64 },
    /// No further tag can be set.
    #[error("{archive}: it has {limit} tags, which is the limit")]
    TooManyTags { archive: String, limit: usize },
    /// A purge would drop tagged generations.
    #[error("{archive}: a purge drops all history, but there are tags: `{}`",
        escape(.tags.join("`, `").as_bytes()))]
    TagsInTheWay { archive: String, tags: Vec<String> },
    /// The next manifest would be too large.
    #[error("{archive}: it has more layers or history than a manifest can hold")]
    HistoryFull { archive: String },
    /// The store was lost while committing, or else the writer stalled for too long to find out.
    #[error("{archive}: generation {generation} may or may not have been committed: {source}")]
    OutcomeUnknown { archive: String, generation: u64, source: Error },

    /// A commit has put something private into an archive that was there before, and is more open.
    #[error("{archive}: more users can read this archive than can read the files just stored")]
    MoreOpenThanSource { archive: String },
    /// A file or folder to pack is missing.
    #[error("{path}: cannot read it: {source}")]
    NoSource { path: String, source: io::Error },
    /// A source is the archive, or is inside it.
    #[error("{path}: an archive cannot be packed into itself")]
    SourceInArchive { path: String },
    /// Two source folders would both go to the root.
    #[error("{first} and {second} would be mixed into one folder")]
    MixedFolders { first: String, second: String },
    /// Two sources would get one name.
    #[error("{first} and {second} would both be stored as {}", escape(.name))]
    NameClash { first: String, second: String, name: Vec<u8> },
    /// A pack has skipped a link; see [`OutsideLinks`](crate::OutsideLinks).
    #[error("{path}: a link to {}, which is {}", escape(.target),
        if .target.starts_with(b"/") { "an absolute path, and so outside the archive" } else { "outside the source" })]
    OutsideLink { path: String, target: Vec<u8> },
    /// A pack has kept the entries of a folder; see [`Pack::force`](crate::Pack::force).
    #[error("{path}: {}, so its entries stay", if *.was_mount_point {
        "a disk was mounted there, and is not now"
    } else {
        "it is empty, as if its disk were not mounted"
    })]
    MaybeUnmounted { path: String, was_mount_point: bool },
    /// A pack would remove so much that it looks like a mistake.
    #[error("{archive}: refusing to remove {removed} of {entries} entries: {}", .empty_source.as_ref()
        .map_or("that is over half of them".into(), |path| format!("{path} has no files")))]
    MassRemoval { archive: String, removed: u64, entries: u64, empty_source: Option<String> },

    /// A move or a copy has no clear or safe place to go.
    #[error("{archive}: {}: {}", escape(.name),
        if *.is_folder { "a folder of that name exists" } else { "a file or link is where a folder must be" })]
    TargetExists { archive: String, name: Vec<u8>, is_folder: bool },
    /// No generation that is kept has, or has removed, what was to be erased.
    #[error("{archive}: {what}: it is in no generation of the history")]
    NothingToErase { archive: String, what: String },
    /// An extraction has written an entry, but without its owner or an extended attribute.
    #[error("{}: it is written, but its {what} could not be set: {source}", escape(.name))]
    AttributeLost { name: Vec<u8>, what: String, source: io::Error },
    /// An extraction needs a folder to write into.
    #[error("{path}: cannot extract into it: not a folder")]
    TargetNotAFolder { path: String },
    /// An entry's place is taken; see [`Extract::overwrite`](crate::Extract::overwrite).
    #[error("{}: {}", escape(.name),
        if *.needs_folder { "a file or link is where a folder must be" } else { "already exists" })]
    InTheWay { name: Vec<u8>, needs_folder: bool },
    /// A file system cannot hold this file or link; see [`Node::is_shadowed`](crate::Node::is_shadowed).
    #[error("{}: a folder of the same name hides this entry", escape(.name))]
    Shadowed { name: Vec<u8> },

    /// A number is out of its range.
    #[error("the {what} must be from {min} to {max}, not {value}")]
    OutOfRange { what: &'static str, value: u64, min: u64, max: u64 },
    /// Any other refusal of a name, a path, an option or a change.
    #[error("{subject}: {reason}")]
    Refused { kind: ErrorKind, subject: String, reason: Cow<'static, str> },
    /// An error of code that builds on this crate; see [`Error::new`].
    #[error("{error}")]
    Other { kind: ErrorKind, error: Box<dyn std::error::Error + Send + Sync> },
}

/// What is wrong with a file of an archive.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum Corruption {
    #[error("is missing")]
    Missing,
    #[error("is {} ({found} bytes, expected {expected})",
        if .found < .expected { "cut short" } else { "too long" })]
    WrongLength { found: u64, expected: u64 },
    #[error("cannot be read: {0}")]
    Unreadable(#[source] io::Error),
    #[error("has no byte {offset}, which the archive refers to")]
    PastTheEnd { offset: u64 },
    #[error("has a damaged record at byte {offset}")]
    BadRecord { offset: u64 },
    #[error("has the wrong record at byte {offset}")]
    WrongRecord { offset: u64 },
    #[error("has a damaged catalog block at byte {offset}")]
    BadCatalogBlock { offset: u64 },
    #[error("has a damaged index page (number {number})")]
    BadIndexPage { number: u64 },
    #[error("has a damaged line in its list of parts (number {number})")]
    BadPartTable { number: u32 },
    #[error("holds generation {found}")]
    WrongGeneration { found: u64 },
    #[error("fails its checksum, and claims the newer format version {version}")]
    BadNewerManifest { version: u16 },
    #[error("is missing, and so is its copy; the newest that is left is generation {newest_left}")]
    LostManifest { newest_left: u64 },
    #[error("is empty or missing")]
    NoManifests,
    #[error("{0}")]
    Other(&'static str),
}

impl From<&'static str> for Corruption {
    fn from(problem: &'static str) -> Self {
        Self::Other(problem)
    }
}

/// Where following links has ended.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum DeadEnd {
    #[error("a link leads to {}, which is not a file in the archive", escape(.target))]
    Dangling { target: Vec<u8> },
    #[error("a link leads out of the archive")]
    Outside,
    #[error("its links go round in a loop, or are over {limit}")]
    Loop { limit: usize },
}

impl Cause {
    pub(super) fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { .. } | Self::NoSource { .. } | Self::AttributeLost { .. } => ErrorKind::Io,
            Self::Interrupted { .. } => ErrorKind::Interrupted,
            Self::NoArchive { .. } | Self::NotAnArchive { .. } => ErrorKind::NoArchive,
            Self::NewerFormat { .. } | Self::UnknownFeatures { .. } => ErrorKind::Unsupported,
            Self::Damaged { .. } | Self::BrokenBundle { .. } => ErrorKind::Damaged,
            Self::IsAFolder { .. } => ErrorKind::WrongKind,
            Self::Expired { .. } => ErrorKind::Expired,
            Self::OutcomeUnknown { .. } => ErrorKind::OutcomeUnknown,
            Self::NoEntry { .. }
            | Self::BrokenLink { .. }
            | Self::NoMatch { .. }
            | Self::UnmatchedGlob { .. }
            | Self::NothingToErase { .. }
            | Self::NoLongerKept { .. }
            | Self::NoGeneration { .. } => ErrorKind::NotFound,
            Self::TagTaken { .. }
            | Self::NotACopy { .. }
            | Self::Diverged { .. }
            | Self::SourceHasLosses { .. }
            | Self::TagsInTheWay { .. }
            | Self::TargetExists { .. }
            | Self::MoreOpenThanSource { .. }
            | Self::MaybeUnmounted { .. }
            | Self::MassRemoval { .. }
            | Self::InTheWay { .. }
            | Self::Shadowed { .. } => ErrorKind::Conflict,
            Self::TooManyTags { .. }
            | Self::ReadOnlyBundle { .. }
            | Self::HistoryFull { .. }
            | Self::SourceInArchive { .. }
            | Self::MixedFolders { .. }
            | Self::NameClash { .. }
            | Self::OutsideLink { .. }
            | Self::TargetNotAFolder { .. }
            | Self::OutOfRange { .. } => ErrorKind::InvalidInput,
            Self::Refused { kind, .. } | Self::Other { kind, .. } => *kind,
        }
    }

    /// Advice that holds whatever program is asking.
    pub(super) fn hint(&self) -> Option<&'static str> {
        use io::ErrorKind as Io;
        Some(match self {
            Self::Io { source, .. } => match source.kind() {
                Io::StorageFull | Io::QuotaExceeded => "free some space and run it again",
                Io::PermissionDenied => "check its permissions",
                Io::ReadOnlyFilesystem => "use a disk that is writable",
                Io::FileTooLarge => "raise the limit on file sizes, or use a smaller part size",
                _ => return None,
            },
            Self::NoArchive { .. } | Self::NoSource { .. } => "check the location",
            Self::NotAnArchive { .. } => "a new archive needs a new or empty folder",
            Self::NewerFormat { .. } | Self::UnknownFeatures { .. } => {
                "upgrade to a newer version of hpf"
            }
            Self::Damaged { .. } => {
                "put the file back from a copy of the archive, or else repair it"
            }
            Self::MoreOpenThanSource { .. } => {
                "to keep the files private, change the permissions of the archive's folder"
            }
            Self::TargetExists { is_folder: true, .. } => {
                "end the target with `/` to go inside it, or the source with `/.` to merge the two"
            }
            Self::TargetExists { .. } => "remove that first, or choose another name",
            Self::NothingToErase { .. } => {
                "check the name, which is exact and starts at the archive's root"
            }
            Self::BrokenBundle { .. } => "download or copy it again",
            Self::ReadOnlyBundle { .. } => "sync it to a new folder, and change that",
            Self::NotACopy { .. } => "check both locations; a new copy needs a new or empty folder",
            Self::Diverged { .. } => "check the direction, or sync to a new location",
            Self::SourceHasLosses { .. } => {
                "import what was lost from the copy, then sync and accept the loss"
            }
            Self::UnmatchedGlob { .. } => {
                "a glob with a slash matches whole names, and one without matches their last part"
            }
            Self::NoEntry { .. } => "names are exact and start at the archive's root",
            Self::NoMatch { .. } => {
                "a prefix is a whole folder name, and a glob with a slash matches whole names"
            }
            Self::Expired { was_rewritten: true, .. } => "open it again",
            Self::Expired { .. } => "start again on the newest generation, or tag one to keep it",
            Self::OutcomeUnknown { .. } => "the archive has either all of the change or none",
            _ => return None,
        })
    }
}

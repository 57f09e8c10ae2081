//! What to do about the library's errors, in terms of commands and flags.

use std::io::ErrorKind::{FileTooLarge, IsADirectory, NotADirectory, NotFound};

use hpf_format::Corruption::{LostManifest, NoManifests};
use hpf_format::{Cause, Error};

/// The next step after an error that ends a command.
pub(crate) fn hint(error: &Error) -> Option<&str> {
    Some(match error.cause() {
        Cause::Io { source, .. } => match source.kind() {
            FileTooLarge => "allow larger files with `ulimit -f`, or use a smaller --part-size",
            NotFound | NotADirectory => {
                error.hint().unwrap_or("check the path, and that its folder exists")
            }
            IsADirectory => "give the path of a file",
            _ => return error.hint(),
        },
        Cause::NoArchive { .. } => {
            "check the location, and that the archive comes first; `hpf pack` makes a new one, and `hpf sync` restores a backup"
        }
        Cause::NotAnArchive { is_folder: false, .. } => {
            "the archive comes first on the command line; only a bundle can be a file or on the web"
        }
        Cause::NotAnArchive { .. } => {
            "a new archive or copy needs a new or empty folder; the archive comes first on the command line"
        }
        Cause::Damaged { source: NoManifests | LostManifest { .. }, .. } => {
            "run `hpf repair`, with `--from COPY` if you have a copy of the archive"
        }
        Cause::Damaged { .. } => {
            "`hpf verify` lists all damage; run `hpf repair`, with `--from COPY` if you have a copy"
        }
        Cause::ReadOnlyBundle { .. } => {
            "`hpf sync BUNDLE FOLDER` turns it into an archive that can be changed"
        }
        Cause::SourceHasLosses { .. } => {
            "get each back with `hpf import ARCHIVE COPY --glob /NAME` (and --at for a tag), then sync with --accept-loss"
        }
        Cause::NoEntry { name, .. } if name.contains(&b'*') => {
            "names are literal; for a pattern, use --glob"
        }
        Cause::NoEntry { .. } => {
            "names are exact and start at the archive's root; `hpf ls` lists them, and `hpf log ARCHIVE NAME` finds a removed one"
        }
        Cause::IsAFolder { .. } => "`hpf ls` lists a folder, and `hpf extract` gets it",
        Cause::UnmatchedGlob { has_folders: true, .. } => {
            "use -r to include those folders and everything in them"
        }
        Cause::BrokenLink { .. } => "`hpf ls -l` shows where links point",
        Cause::Expired { was_rewritten: false, .. } => {
            "start again on the newest generation, or keep one for as long as you need with `hpf tag`"
        }
        Cause::NoLongerKept { .. } | Cause::NoGeneration { .. } => {
            "`hpf log` lists the generations and tags"
        }
        Cause::TagTaken { .. } => "choose another name, or first remove it with `hpf tag --delete`",
        Cause::TooManyTags { .. } => "remove some with `hpf tag --delete`",
        Cause::TagsInTheWay { .. } => "remove each with `hpf tag --delete`, then purge again",
        Cause::HistoryFull { .. } => "run `hpf compact`, delete tags, or keep fewer generations",
        Cause::OutcomeUnknown { .. } => {
            "the archive has either all of the change or none; check with `hpf log`, or run it again"
        }
        Cause::NoSource { .. } => {
            "check the path; the archive comes first on the command line, then the sources"
        }
        Cause::SourceInArchive { .. } => {
            "the archive comes first on the command line, then the sources"
        }
        Cause::MixedFolders { .. } => {
            "use --with-folder to put each under its own name, or pack them one at a time"
        }
        Cause::NameClash { .. } => "pack them one at a time, each with its own --prefix",
        Cause::MassRemoval { .. } => {
            "check the source and the prefix, and add --force if this is right"
        }
        Cause::TargetExists { is_folder: true, .. } => {
            "end TO with `/` to put FROM inside it, or end FROM with `/.` to merge the two folders"
        }
        Cause::TargetExists { .. } => "remove that with `hpf rm`, or choose another name",
        Cause::NothingToErase { .. } => {
            "check the name with `hpf ls --at`; for a file that has expired, `hpf compact --purge` destroys what is left of it, and all history too"
        }
        Cause::TargetNotAFolder { .. } => "give a folder, or use `hpf get -o` to write one file",
        _ => return error.hint(),
    })
}

/// Why an entry was left out and how to have it in, on one line, since there may be thousands.
pub(crate) fn one_line(reason: &Error) -> String {
    let advice = match reason.cause() {
        Cause::OutsideLink { .. } => {
            "; use --follow-links to store its target, or --keep-links to store the link"
        }
        Cause::MaybeUnmounted { .. } => "; --force removes them",
        Cause::InTheWay { .. } => ", and --overwrite was not given",
        Cause::Shadowed { .. } => "; read it with `hpf get`",
        Cause::AttributeLost { what, .. } if what == "owner" => {
            "; --no-same-owner leaves owners alone"
        }
        Cause::AttributeLost { .. } => "; --no-xattrs leaves them out",
        _ => "",
    };
    format!("{reason}{advice}")
}

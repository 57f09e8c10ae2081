use std::cell::Cell;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::rc::Rc;

use hpf_format::{Action, Archive, Event, OutsideLinks, Pack, Pattern};

use crate::args::{self, Changing, Writing};
use crate::failure::Result;
use crate::name_list::NameList;
use crate::output::Output;
use crate::report::Report;

/// Create or update an archive from files and folders
///
/// A folder's contents go to the root of the archive, and a file goes under its own name. Files
/// that have not been touched since the last pack are not read again.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// Files and folders to pack, by their paths or URLs
    #[arg(value_name = "SOURCE", required_unless_present = "files_from")]
    sources: Vec<PathBuf>,
    /// Put everything under this folder in the archive
    #[arg(long, value_name = "PATH")]
    prefix: Option<OsString>,
    /// Put each folder under its own name; needed for several folders
    #[arg(long)]
    with_folder: bool,
    /// For a link that is absolute or leads outside the sources, store its target
    #[arg(long, conflicts_with = "keep_links")]
    follow_links: bool,
    /// For a link that is absolute or leads outside the sources, store just the link
    #[arg(long)]
    keep_links: bool,
    /// Also store extended attributes, such as ACLs and capabilities
    #[arg(long)]
    xattrs: bool,
    /// Leave out this path, or what matches as in a .gitignore at the top of the source; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = args::parsed::<Pattern>)]
    exclude: Vec<Pattern>,
    /// Pack only the files listed in FILE, relative to the folder SOURCE or to `.`; `-` is stdin.
    /// Listing a folder does not pack its contents
    #[arg(long, value_name = "FILE")]
    files_from: Option<PathBuf>,
    /// The names in that file are separated by NUL
    #[arg(short = '0', long, requires = "files_from")]
    null: bool,
    /// Also remove every entry that the source lacks, under --prefix or else in the whole archive.
    /// Excluded and unreadable files stay
    #[arg(long, conflicts_with = "files_from")]
    delete: bool,
    /// With --delete, go ahead even if a folder is empty or unmounted, or most entries would be removed
    #[arg(long, requires = "delete")]
    force: bool,
    /// Only list what would change
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Commit after each SIZE of files, so that a killed pack carries on from there
    #[arg(long, value_name = "SIZE", value_parser = args::size)]
    checkpoint: Option<u64>,
    #[command(flatten)]
    writing: Writing,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let archive = self.location.archive()?;
        let sources = if self.sources.is_empty() { vec![".".into()] } else { self.sources };
        let sources = sources.iter().map(|source| args::source(source));
        let mut pack = Pack::new(sources.collect::<Result<Vec<_>>>()?);
        pack.prefix = self.prefix.unwrap_or_default().into_vec();
        pack.with_folder = self.with_folder;
        pack.excludes = self.exclude;
        pack.outside_links = match (self.follow_links, self.keep_links) {
            (true, _) => OutsideLinks::Follow,
            (_, true) => OutsideLinks::Keep,
            _ => OutsideLinks::Skip,
        };
        pack.xattrs = self.xattrs;
        pack.delete = self.delete;
        pack.force = self.force;
        pack.dry_run = self.dry_run;
        pack.checkpoint = self.checkpoint;
        pack.options = self.writing.options();

        // The library can only say that the list failed; this knows which file, and what to do.
        let list_failure = Rc::new(Cell::new(None));
        if let Some(path) = &self.files_from {
            let noted = Rc::clone(&list_failure);
            let names = NameList::open(path, self.null)?.map(move |name| {
                name.map_err(|failure| {
                    noted.set(Some(failure));
                    io::ErrorKind::InvalidData.into()
                })
            });
            pack.only = Some(Box::new(names));
        }
        let run = if self.dry_run { plan } else { store };
        run(pack, archive, report).map_err(|failure| list_failure.take().unwrap_or(failure))
    }
}

fn store(pack: Pack, archive: Archive, report: &mut Report) -> Result {
    report.start("packing");
    let commit = pack.run(archive, |event| report.event(event))?;
    report.committed(&commit, report.counts(commit.changes));
    Ok(())
}

fn plan(pack: Pack, archive: Archive, report: &mut Report) -> Result {
    let (mut out, mut printed) = (Output::stdout()?, Ok(()));
    let plan = pack.run(archive, |event| match event {
        Event::Planned { name, action, .. } if printed.is_ok() => {
            printed = print_action(&mut out, action, name);
        }
        event => report.event(event),
    })?;
    printed.and_then(|()| out.finish())?;
    report.summary(format_args!("{} (dry run)", report.counts(plan.changes)));
    Ok(())
}

pub(super) fn print_action(out: &mut Output, action: Action, name: &[u8]) -> Result {
    out.text(format_args!("{action} "))?;
    out.name(name)?;
    out.bytes(b"\n")
}

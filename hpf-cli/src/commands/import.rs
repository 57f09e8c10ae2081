use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use hpf_convert::{Encoding, Import, Imported, Input, OnConflict};
use hpf_format::store::Store;
use hpf_format::{At, Pattern};

use crate::args::{self, Changing, Globs, Writing, bad_location};
use crate::failure::{Failure, Result};
use crate::name_list::NameList;
use crate::report::{Report, count};
use crate::stats;

/// Add the files inside tars, zips, Hadoop containers and other archives, in one commit
///
/// An input's format is found from its content: a tar (plain, gzip, zstd, bzip2 or xz), a zip, a
/// SequenceFile, the folder of a HAR, a MapFile or a Java HPF archive, or an hpf archive or bundle. If
/// any input is cut short or damaged, nothing is committed. The `._*` files that a Mac adds are left out.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// Paths or URLs to import; `-` is stdin
    #[arg(value_name = "FILE", required_unless_present = "files_from")]
    files: Vec<OsString>,
    /// Also import the paths or URLs in FILE, one a line; `-` is stdin
    #[arg(long, value_name = "FILE")]
    files_from: Option<PathBuf>,
    /// The paths in that file are separated by NUL
    #[arg(short = '0', long, requires = "files_from")]
    null: bool,
    /// Put everything under this folder in the archive
    #[arg(long, value_name = "PATH")]
    prefix: Option<OsString>,
    /// Put each input in a folder named after it, without extensions such as .tar.gz
    #[arg(long)]
    with_folder: bool,
    #[command(flatten)]
    globs: Globs,
    /// Take this generation, tag, or date or time in UTC from inputs that are hpf archives
    #[arg(long, value_name = "GENERATION|TAG|TIME")]
    at: Option<At>,
    /// Leave out what matches, as in a .gitignore at the top of each input; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = args::parsed::<Pattern>)]
    exclude: Vec<Pattern>,
    /// The encoding of names in zips that do not declare one, such as shift-jis, gbk, big5, euc-kr or cp866
    #[arg(long, value_name = "NAME", value_parser = args::parsed::<Encoding>)]
    encoding: Option<Encoding>,
    /// What to do with a name that two inputs have
    #[arg(long, value_name = "ACTION", default_value = "error")]
    on_conflict: Conflict,
    /// Accept a tar that has no end marker or ends in a long run of zeros, although it may be cut short
    #[arg(long)]
    allow_unfinished: bool,
    /// Also store the extended attributes in tars
    #[arg(long)]
    xattrs: bool,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Conflict {
    /// Fail, and commit nothing
    Error,
    /// Keep the earlier input's member
    Skip,
    /// Keep the later input's member, and accept names that one input repeats
    Replace,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let archive = self.location.archive()?;
        let mut import = Import::new(self.inputs()?);
        import.prefix = self.prefix.unwrap_or_default().into_vec();
        import.with_folder = self.with_folder;
        (import.patterns, import.at) = (self.globs.glob, self.at);
        import.excludes = self.exclude;
        import.encoding = self.encoding;
        import.on_conflict = match self.on_conflict {
            Conflict::Error => OnConflict::Error,
            Conflict::Skip => OnConflict::Skip,
            Conflict::Replace => OnConflict::Replace,
        };
        import.allow_unfinished = self.allow_unfinished;
        import.xattrs = self.xattrs;
        import.options = self.writing.options();
        report.start("importing");
        let imported = import.run(archive, |event| report.event(event))?;
        for warning in &imported.warnings {
            report.line(format_args!("warning: {warning}"));
            warning.hint().inspect(|hint| report.line(format_args!("hint: {hint}")));
        }
        report.committed(&imported.commit, summary(&imported, report));
        Ok(())
    }
}

impl Args {
    fn inputs(&self) -> Result<Vec<Input>> {
        let named = self.files.iter().map(OsString::as_os_str);
        let list = self.files_from.as_deref();
        if named.chain(list.map(AsRef::as_ref)).filter(|file| *file == "-").count() > 1 {
            return Err(Failure::new("stdin can be read only once", "give `-` just once"));
        }
        let (mut inputs, mut stores) = (Vec::new(), HashMap::new());
        for file in &self.files {
            inputs.push(if file == "-" { stdin()? } else { input(file, &mut stores)? });
        }
        for file in
            list.map(|list| NameList::open(list, self.null)).transpose()?.into_iter().flatten()
        {
            inputs.push(input(&OsString::from_vec(file?), &mut stores)?);
        }
        if inputs.is_empty() {
            return Err(Failure::new(
                "the list of files is empty",
                "check the command that made it",
            ));
        }
        Ok(inputs)
    }
}

fn summary(imported: &Imported, report: &Report) -> String {
    let others = [
        (imported.conflicts, "conflict settled", "conflicts settled"),
        (imported.repeats, "name repeated", "names repeated"),
        (imported.apple_doubles, "AppleDouble file left out", "AppleDouble files left out"),
    ];
    let others = others.into_iter().filter(|&(number, ..)| number > 0);
    others.fold(report.counts(imported.commit.changes), |summary, (number, one, many)| {
        format!("{summary}, {}", count(number, one, many))
    })
}

fn stdin() -> Result<Input> {
    if io::stdin().is_terminal() {
        return Err(Failure::new("stdin is a terminal", "pipe a file to it, or give a path"));
    }
    Ok(Input::stream("stdin", crate::signals::stdin()).read_from("/dev/stdin"))
}

/// Inputs in one remote folder share a store, and so its connections.
fn input(location: &OsStr, stores: &mut HashMap<String, Arc<dyn Store>>) -> Result<Input> {
    if let Some(path) = args::local_path(location.as_ref())? {
        return Ok(Input::path(path));
    }
    let (store, name) = args::config().input(location).map_err(|error| bad_location(&error))?;
    // What a location shows lacks the query of a link, which may be all that tells two apart.
    let shared = if name.is_empty() {
        store
    } else {
        stores.entry(store.location()).or_insert(store).clone()
    };
    Ok(Input::in_store(stats::watch(shared), name))
}

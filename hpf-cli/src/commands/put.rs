use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hpf_format::Writer;
use hpf_format::name::{escape, normalize};

use crate::args::{self, Changing, Writing};
use crate::failure::{Failure, Result};
use crate::report::Report;

/// Add or replace one entry, creating the archive if need be
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    /// The entry's full name
    name: OsString,
    /// The path or URL of the file to store, with its mode and time [default: stdin]
    file: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let name = normalize(self.name.as_bytes())?;
        if name.is_empty() {
            return Err(Failure::new(
                "an entry needs a name",
                "give one such as `notes/today.txt`",
            ));
        }
        if self.name.as_bytes().ends_with(b"/") {
            // Whoever types this means "into that folder", and a second such put would replace the first.
            return Err(Failure::new(
                format!("{}: an entry's name cannot end in a slash", escape(self.name.as_bytes())),
                "give the full name, or use `hpf pack --prefix` to put files into a folder",
            ));
        }
        if self.file.is_none() {
            refuse_forgotten_file(Path::new(&self.name))?;
        }
        let file = self.file.filter(|file| file != Path::new("-"));
        file.as_deref().map(refuse_folder).transpose()?;

        let mut writer = Writer::open_with(self.location.archive()?, &self.writing.options())?;
        match file {
            Some(file) => writer.put_file(name, args::source(&file)?)?,
            None => {
                // It may be a private file that the shell has opened.
                writer.restrict_to_readers_of(&"/dev/stdin".into())?;
                writer.put_reader(name, crate::signals::stdin())?;
            }
        }
        let commit = writer.commit()?;
        report.committed(&commit, report.counts(commit.changes));
        Ok(())
    }
}

/// Under cron, `hpf put ARCHIVE FILE` would otherwise replace that entry with nothing.
fn refuse_forgotten_file(name: &Path) -> Result {
    let device = |path: &str| fs::metadata(path).ok().map(|it| (it.file_type(), it.rdev()));
    if device("/dev/stdin") == device("/dev/null")
        && name.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
    {
        return Err(Failure::new(
            format!(
                "{}: no file to store is given, and stdin is empty",
                escape(name.as_os_str().as_bytes())
            ),
            "give the entry's name and then the file, even if they are the same",
        ));
    }
    Ok(())
}

fn refuse_folder(file: &Path) -> Result {
    let shown = escape(file.as_os_str().as_bytes());
    let failed = |error| Failure::io(&shown, "read it", error);
    let is_folder = match args::local_path(file)? {
        Some(path) => path.metadata().map_err(failed)?.is_dir(),
        None => {
            let (store, name) =
                args::config().source(file).map_err(|error| args::bad_location(&error))?;
            name.is_empty() || store.stat(&name).map_err(failed)?.name.ends_with('/')
        }
    };
    if is_folder {
        return Err(Failure::new(
            format!("{shown}: a folder, not a file"),
            "use `hpf pack --prefix` for a folder",
        ));
    }
    Ok(())
}

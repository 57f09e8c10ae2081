use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::CommandFactory;
use hpf_format::name::escape;

use crate::Cli;
use crate::failure::{Failure, Result};
use crate::local_path::local;
use crate::report::Report;

/// Write a man page for hpf and one for each of its commands
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder for the pages, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl super::Run for Args {
    fn run(self, _: &mut Report) -> Result {
        let folder = local(&self.folder)?;
        let shown = escape(folder.as_os_str().as_bytes());
        fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
            .map_err(|error| Failure::io(shown, "write the man pages there", error))
    }
}

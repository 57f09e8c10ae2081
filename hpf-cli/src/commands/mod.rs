//! The subcommands.

mod bundle;
mod compact;
mod completions;
mod cp;
mod dfs;
mod diff;
mod erase;
mod export;
mod extract;
mod get;
mod import;
mod info;
mod localize;
mod log;
mod ls;
mod ls_attributes;
mod man;
#[cfg(feature = "mount")]
mod mount;
mod mv;
mod pack;
mod put;
mod repair;
mod restore;
mod rm;
mod sync;
mod tag;
mod verify;

use enum_dispatch::enum_dispatch;

use crate::failure::Result;
use crate::report::Report;

#[enum_dispatch]
trait Run {
    fn run(self, report: &mut Report) -> Result;
}

#[enum_dispatch(Run)]
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    Pack(pack::Args),
    Put(put::Args),
    Get(get::Args),
    Ls(ls::Args),
    Extract(extract::Args),
    Rm(rm::Args),
    Mv(mv::Args),
    Cp(cp::Args),
    Info(info::Args),
    Log(log::Args),
    Diff(diff::Args),
    Tag(tag::Args),
    Restore(restore::Args),
    Verify(verify::Args),
    Repair(repair::Args),
    Compact(compact::Args),
    Erase(erase::Args),
    Sync(sync::Args),
    Bundle(bundle::Args),
    Import(import::Args),
    Export(export::Args),
    Localize(localize::Args),
    #[cfg(feature = "mount")]
    Mount(mount::Args),
    Dfs(dfs::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    pub(crate) fn start(self, report: &mut Report) -> Result {
        use Command::{
            Bundle, Compact, Cp, Erase, Extract, Import, Localize, Mv, Pack, Put, Repair, Rm, Sync,
        };
        // Ending these on the spot could leave something behind.
        if let Pack(_) | Put(_) | Rm(_) | Import(_) | Compact(_) | Repair(_) | Extract(_)
        | Localize(_) | Mv(_) | Cp(_) | Erase(_) | Sync(_) | Bundle(_) = self
        {
            crate::signals::interrupt_on_signal()?;
        }
        self.run(report)
    }
}

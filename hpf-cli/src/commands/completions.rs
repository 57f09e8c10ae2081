use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::failure::Result;
use crate::output::Output;
use crate::report::Report;

/// Print the script that completes hpf's commands and options in a shell
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl super::Run for Args {
    fn run(self, _: &mut Report) -> Result {
        // The generator panics if a write fails, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "hpf", &mut script);
        let mut out = Output::stdout()?;
        out.bytes(&script)?;
        out.finish()
    }
}

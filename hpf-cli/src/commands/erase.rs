use bytesize::ByteSize;
use hpf_format::{Cause, Erase, Event, Pattern};

use crate::args::{self, Changing, Names, Threads};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::{Report, count};

const OUT_OF_REACH: &str =
    "note: erasing does not reach backups, snapshots, other copies or the disk's free blocks";

/// Destroy files for good, in every generation and tag
///
/// The rest of the history stays. Each name is printed before it is erased. This cannot be undone,
/// and large writes under way fail. It does not reach backups, snapshots or other copies.
#[derive(clap::Args)]
#[command(mut_arg("given", |names| names.required_unless_present("glob")))]
pub(crate) struct Args {
    #[command(flatten)]
    location: Changing,
    #[command(flatten)]
    names: Names,
    /// Also erase the names that match, as in .gitignore; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = args::parsed::<Pattern>)]
    glob: Vec<Pattern>,
    /// Erase folders, with everything in them
    #[arg(short, long)]
    recursive: bool,
    /// Only list what would be erased, and say how much would be rewritten
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let archive = self.location.archive()?;
        let mut erase = Erase::default();
        erase.names = self.names.all()?.collect::<Result<_>>()?;
        erase.patterns = self.glob;
        (erase.recursive, erase.dry_run) = (self.recursive, self.dry_run);
        erase.threads = self.threads.threads;
        if erase.names.is_empty() && erase.patterns.is_empty() {
            let hint = "check the command that made it";
            return Err(Failure::new("the list of names is empty", hint));
        }

        let (mut out, mut printed) = (Output::stdout()?, Ok(()));
        if !self.dry_run {
            report.start("erasing");
        }
        let mut sharers = 0;
        let erased = erase.run(archive, |event| match event {
            Event::Planned { name, .. } if printed.is_ok() => {
                printed = report.without_bar(|| print(&mut out, name));
            }
            event => {
                sharers += u64::from(matches!(event, Event::SharedContent(_)));
                report.event(event);
            }
        });
        let erased = erased.map_err(|error| match error.cause() {
            Cause::IsAFolder { .. } => {
                Failure::new(error.to_string(), "use -r to erase it with everything in it")
            }
            _ => error.into(),
        })?;
        match printed {
            Err(failure) if self.dry_run => return Err(failure),
            // Status 1 would say that the archive is unchanged.
            Err(Failure::Error { message, .. }) => {
                report.skip(format_args!("skipped: the list of erased names: {message}"));
            }
            _ => {}
        }

        report.summary(OUT_OF_REACH);
        if sharers > 0 {
            let others = count(sharers, "other name", "other names");
            report.summary(format_args!("note: some of the content stays, under {others}"));
        }
        let names = count(erased.names, "name", "names");
        let (bytes, skipped) = (ByteSize(erased.rewritten_bytes), report.and_skipped());
        if self.dry_run {
            report.summary(format_args!(
                "{names} would be erased, {bytes} rewritten{skipped} (dry run)"
            ));
        } else {
            let what = format_args!("{names} erased, {bytes} rewritten{skipped}");
            report.committed(&erased.commit, what);
        }
        Ok(())
    }
}

/// It flushes, so that no name is gone before it has been shown.
fn print(out: &mut Output, name: &[u8]) -> Result {
    out.name(name)?;
    out.bytes(b"\n")?;
    out.flush()
}

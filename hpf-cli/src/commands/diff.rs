use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use hpf_format::{At, Cause, Changes, Difference, OutsideLinks, Pack, Pattern, Reader};
use indicatif::HumanCount;
use serde_json::json;

use super::ls_attributes::set_bytes;
use crate::args::{self, Location, Threads};
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report::Report;

const SOURCE: &str = "Comparing with a folder";

/// List the files and links that differ between two generations, or between one and a folder
///
/// Each line has A (added), M (modified) or D (deleted), a tab and the name. With --source, A means
/// that only the folder has the file, and contents are compared byte for byte.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    location: Location,
    /// A generation, a tag, or a date or time in UTC [default with --source: the newest]
    #[arg(required_unless_present = "source")]
    from: Option<At>,
    /// The generation, tag or time to compare it with [default: the newest]
    #[arg(conflicts_with = "source")]
    to: Option<At>,
    /// Print a JSON object for each difference, one a line
    #[arg(long, conflicts_with = "null")]
    json: bool,
    /// End each name with NUL instead of a newline
    #[arg(short = '0', long)]
    null: bool,
    /// Print only the number of differences, and their sizes
    #[arg(long, conflicts_with = "null")]
    stat: bool,
    /// Exit with status 1 if there is any difference
    #[arg(long)]
    exit_code: bool,
    /// Compare content with this folder, by its path or URL
    #[arg(long, value_name = "FOLDER", help_heading = SOURCE)]
    source: Option<PathBuf>,
    /// The --prefix that the source was packed with
    #[arg(long, value_name = "PATH", requires = "source", help_heading = SOURCE)]
    prefix: Option<OsString>,

    /// Leave out what matches, as for `hpf pack`; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = args::parsed::<Pattern>, requires = "source", help_heading = SOURCE)]
    exclude: Vec<Pattern>,
    /// Follow links that lead outside the folder, as `hpf pack --follow-links` does
    #[arg(long, requires = "source", help_heading = SOURCE)]
    follow_links: bool,
    #[command(flatten)]
    threads: Threads,
}

impl super::Run for Args {
    fn run(mut self, report: &mut Report) -> Result {
        let archive = self.location.archive()?;
        let open = |at: Option<&At>| {
            at.map_or_else(|| Reader::open(&archive), |at| Reader::open_at(&archive, at))
        };
        let from = open(self.from.as_ref()).map_err(|error| match (&self.from, error.cause()) {
            (Some(At::Tag(tag)), Cause::NoGeneration { .. }) if Path::new(tag).is_dir() => {
                Failure::new(error.to_string(), "to compare with a folder, put --source before it")
            }
            _ => error.into(),
        })?;
        let Some(source) = &self.source else {
            return self.print(from.diff(&open(self.to.as_ref())?)?, report);
        };
        let mut pack = Pack::new([args::source(source)?]);
        pack.prefix = self.prefix.take().unwrap_or_default().into_vec();
        pack.excludes.clone_from(&self.exclude);
        pack.outside_links =
            if self.follow_links { OutsideLinks::Follow } else { OutsideLinks::Keep };
        pack.options.threads = self.threads.threads;
        report.start("comparing");
        let differences = pack.diff(&from, |event| report.event(event))?;
        self.print(differences, report)
    }
}

impl Args {
    fn print(
        &self,
        differences: impl Iterator<Item = hpf_format::Result<Difference>>,
        report: &mut Report,
    ) -> Result {
        report.clear_bar();
        let (mut out, mut changes, mut sizes) = (Output::stdout()?, Changes::default(), [0, 0]);
        let print_all = || {
            for difference in differences {
                let difference = difference?;
                changes.count(difference.change());
                sizes[0] += difference.old_size.unwrap_or(0);
                sizes[1] += difference.new_size.unwrap_or(0);
                if !self.stat {
                    self.print_one(&difference, &mut out)?;
                }
            }
            if self.stat {
                self.print_totals(changes, sizes, &mut out)?;
            }
            out.flush()
        };
        // The verdict stands even if whoever reads the list has stopped.
        match print_all() {
            Ok(()) | Err(Failure::ClosedPipe) => {}
            failed => return failed,
        }
        match changes == Changes::default() {
            false if self.exit_code => return Err(Failure::Differences),
            true if self.source.is_some() => {
                let but = if self.exclude.is_empty() {
                    ""
                } else {
                    ", but the excluded files were not compared"
                };
                report
                    .summary(format_args!("no difference in content{but}{}", report.and_skipped()));
            }
            _ => {}
        }
        Ok(())
    }

    fn print_one(&self, difference: &Difference, out: &mut Output) -> Result {
        let Difference { name, old_size, new_size, .. } = difference;
        if self.json {
            let change = difference.change().to_string();
            let mut object =
                json!({ "change": change, "name": "", "old_size": old_size, "new_size": new_size });
            set_bytes(&mut object, "name", name);
            return out.json(&object);
        }
        out.text(format_args!("{}\t", difference.change()))?;
        out.name(name)?;
        out.bytes(if self.null { b"\0" } else { b"\n" })
    }

    fn print_totals(&self, changes: Changes, [old, new]: [u64; 2], out: &mut Output) -> Result {
        let Changes { added, replaced: modified, removed: deleted, .. } = changes;
        if self.json {
            return out.json(&json!({
                "added": added, "modified": modified, "deleted": deleted, "old_size": old, "new_size": new,
            }));
        }
        let ([added, modified, deleted], [old, new]) =
            ([added, modified, deleted].map(HumanCount), [old, new].map(ByteSize));
        out.line(format_args!(
            "{added} added, {modified} modified, {deleted} deleted ({old} before, {new} after)"
        ))
    }
}

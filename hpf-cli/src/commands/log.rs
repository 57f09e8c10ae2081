use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use hpf_format::name::escape;
use hpf_format::{Changes, Generation};
use serde_json::json;

use crate::args::Reading;
use crate::failure::Result;
use crate::output::{self, Output};
use crate::report::Report;

/// List the generations that can be read and restored, newest first
///
/// With --at, the list starts at that generation.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// List only the generations that changed this file, or anything in this folder
    name: Option<OsString>,
    /// Print a JSON object for each generation, one a line
    #[arg(long)]
    json: bool,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let newest =
            if self.reading.at.is_some() { self.reading.open()?.generation() } else { u64::MAX };
        let archive = self.reading.location.archive()?;
        let mut log =
            self.name.map_or_else(|| archive.log(), |name| archive.log_of(name.as_bytes()))?;
        log.retain(|line| line.generation <= newest);
        let mut out = Output::stdout()?;
        if !self.json {
            out.line("GENERATION  TIME                  OPERATION    ENTRIES     ADDED  REPLACED   REMOVED  TAGS")?;
        }
        for line in &log {
            let Generation {
                generation,
                entries,
                tags,
                changes: Changes { added, replaced, removed, .. },
                ..
            } = line;
            let time = output::time(line.time, self.json);
            let operation =
                if line.is_damaged { "damaged".into() } else { line.operation.to_string() };
            if self.json {
                out.json(&json!({
                    "generation": generation, "time": time, "operation": operation, "entries": entries,
                    "added": added, "replaced": replaced, "removed": removed, "tags": tags,
                    "message": line.message, "includes_expired": line.includes_expired,
                }))?;
            } else {
                let counts = format!("{entries:>11}{added:>10}{replaced:>10}{removed:>10}");
                let row = format!(
                    "{generation:>10}  {time}  {operation:<9}{counts}  {}",
                    escape(tags.join(" ").as_bytes())
                );
                out.line(row.trim_end())?;
                for text in line.message.lines().map(str::trim_end).filter(|text| !text.is_empty())
                {
                    out.line(format_args!("{:12}{}", "", escape(text.as_bytes())))?;
                }
            }
        }
        out.finish()?;
        for line in log.iter().filter(|line| line.includes_expired && !self.json) {
            report.summary(format_args!(
                "note: the generations just before {} have expired, and may be what changed it",
                line.generation
            ));
        }
        Ok(())
    }
}

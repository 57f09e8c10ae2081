use hpf_format::{At, Reader};

use crate::args::{Message, Reading};
use crate::failure::Result;
use crate::report::Report;

/// Name a generation, so that it never expires
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// The tag: no spaces, and not a number
    name: String,
    /// Remove the tag, and let its generation expire
    #[arg(short, long, conflicts_with = "at")]
    delete: bool,
    #[command(flatten)]
    message: Message,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let (archive, tag) =
            (self.message.on(self.reading.location.archive()?)?, At::Tag(self.name.clone()));
        if self.delete {
            report.committed(&archive.untag(&self.name)?, format_args!("removed {tag}"));
            return Ok(());
        }
        let commit = archive.tag(&self.name, self.reading.at.as_ref())?;
        // The tag is set, so failing to learn where is no reason to say otherwise.
        let place = Reader::open_at(&archive, &tag)
            .map(|tagged| format!(" on generation {}", tagged.generation()));
        report.committed(&commit, format_args!("set {tag}{}", place.unwrap_or_default()));
        Ok(())
    }
}

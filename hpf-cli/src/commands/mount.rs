use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use hpf_format::name::escape;
use hpf_mount::{Mount, Notice};
use signal_hook::iterator::Signals;

use crate::args::Reading;
use crate::failure::Result;
use crate::local_path::local;
use crate::report::Report;
use crate::signals;

/// Show the archive as a read-only folder, until Ctrl-C or `fusermount3 -u DIR`
///
/// A mount is a snapshot: files added later do not appear in it, unless its generation expires.
/// It then moves to the newest one. With --at it never moves.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    reading: Reading,
    /// An existing folder to mount it on
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Let other users read it too, as its modes allow
    #[arg(long)]
    allow_other: bool,
    /// Show extended attributes, which makes `ls -l` slower
    #[arg(long)]
    xattrs: bool,
    /// Requests to serve at once [default: 16]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
}

impl super::Run for Args {
    fn run(self, report: &mut Report) -> Result {
        let shown = escape(local(&self.directory)?.as_os_str().as_bytes());
        // A store that does not answer is met here, while Ctrl-C still ends the wait.
        self.reading.open_briefly()?;
        // Caught from before the mount, so that none of them can leave it behind.
        let mut signals = Signals::new(signals::endings()).map_err(signals::failed)?;
        let mut mount = Mount::default();
        mount.at = self.reading.at;
        mount.allow_other = self.allow_other;
        mount.xattrs = self.xattrs;
        mount.threads = self.threads;
        // `None` asks for the end. Once that has come, nobody is left to tell.
        let (sender, news) = mpsc::channel();
        let notices = sender.clone();
        let on_notice = move |notice| drop(notices.send(Some(notice)));
        let mounted = mount.start(self.reading.location.archive()?, &self.directory, on_notice)?;
        thread::Builder::new()
            .spawn(move || drop(signals.forever().next().map(|_| sender.send(None))))
            .map_err(signals::failed)?;
        report.summary(format_args!("mounted on {shown}; press Ctrl-C to unmount"));
        while let Ok(Some(notice)) = news.recv() {
            match notice {
                Notice::Problem(problem) => {
                    report.line(format_args!("warning: {}", crate::hints::one_line(&problem)));
                }
                Notice::Refreshed(generation) => {
                    report.summary(format_args!("moved on to generation {generation}"));
                }
                Notice::Ended(result) => return Ok(result?),
                _ => {}
            }
        }
        Ok(mounted.unmount()?)
    }
}

//! Gives each member its name in the archive, settles conflicts, and hands it to the writer.

use std::fmt::Display;
use std::io::{self, Read};
use std::time::{SystemTime, UNIX_EPOCH};

use bstr::ByteSlice;
use hpf_format::name::{self, escape};
use hpf_format::{Archive, Content, Error, ErrorKind, Event, Result, Writer};

use super::ledger::{Holder, Ledger, State};
use super::notices::Notices;
use super::{Import, Imported, OnConflict};
use crate::limits::{MAX_FILE_SIZE, MAX_TARGET_LEN};
use crate::member::{Body, EncodingGuess, Member, Visitor};
use crate::source::Progress;

/// The input being read.
pub(super) struct Current {
    pub(super) number: usize,
    /// Where in the archive its members go.
    pub(super) folder: Vec<u8>,
    /// For members that have no time of their own.
    pub(super) modified: SystemTime,
}

pub(super) struct Storing<'a> {
    import: &'a Import,
    labels: &'a [String],
    pub(super) current: Current,
    pub(super) writer: Writer,
    ledger: Ledger,
    conflicts: u64,
    repeats: u64,
    notices: Notices,
    reporter: Reporter<'a>,
}

struct Reporter<'a> {
    on_event: &'a mut dyn FnMut(Event<'_>),
    progress: &'a Progress,
    /// What was last reported.
    done: u64,
    total: u64,
}

impl Reporter<'_> {
    fn tick(&mut self) {
        if self.done != self.progress.get() {
            self.done = self.progress.get();
            (self.on_event)(Event::progress(self.done, self.total.max(self.done)));
        }
    }
}

/// A member's content. It keeps its own error, which the writer would pass on only as text.
struct Watched<'a, 'b> {
    content: &'a mut dyn Read,
    reporter: &'a mut Reporter<'b>,
    failure: Option<io::Error>,
}

impl Read for Watched<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.reporter.tick();
        self.content.read(out).map_err(|error| {
            self.failure = Some(error);
            io::ErrorKind::InvalidData.into()
        })
    }
}

impl<'a> Storing<'a> {
    pub(super) fn new(
        archive: &'a Archive,
        import: &'a Import,
        labels: &'a [String],
        (progress, total): (&'a Progress, u64),
        on_event: &'a mut dyn FnMut(Event<'_>),
    ) -> Result<Self> {
        Ok(Self {
            import,
            labels,
            current: Current { number: 0, folder: Vec::new(), modified: UNIX_EPOCH },
            writer: Writer::open_with(archive, &import.options)?,
            ledger: Ledger::new(archive),
            conflicts: 0,
            repeats: 0,
            notices: Notices::default(),
            reporter: Reporter { on_event, progress, done: 0, total },
        })
    }

    pub(super) fn commit(mut self, apple_doubles: u64) -> Result<Imported> {
        self.ledger.store_links(&mut self.writer)?;
        self.writer.remove_conflicts()?;
        Ok(Imported {
            commit: self.writer.commit()?,
            conflicts: self.conflicts,
            repeats: self.repeats,
            apple_doubles,
            warnings: self.notices.into_warnings(),
        })
    }

    /// The name in the archive of a member, or why it cannot have one. The root's is empty.
    fn name_for(&self, member: &Member<'_, '_>) -> Result<Vec<u8>> {
        let own = name::normalize(member.name)?;
        let what = match member.body {
            Body::Unstorable(what) => what,
            Body::BadXattrs(fault) => {
                let name = escape(member.name);
                let message =
                    format!("{name}: {fault}; it can be imported without its extended attributes");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            Body::File(size, _) if size > MAX_FILE_SIZE => "a file of over 4 TiB",
            Body::Link(to) if to.is_empty() || to.len() > MAX_TARGET_LEN || to.contains(&0) => {
                "a link whose target is empty, over 4,096 bytes or holds a NUL"
            }
            Body::File(..) | Body::Link(_) | Body::HardLink(_) if own.is_empty() => {
                "a member without a name"
            }
            _ => return Ok(name::normalize(&name::join(&self.current.folder, &own))?.into_owned()),
        };
        let message = format!("{}: {what}, which cannot be stored", escape(member.name));
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    /// Whether a member of the present input may take `name` from `holder`.
    fn may_take(&mut self, name: &[u8], holder: Holder, is_folder: bool) -> Result<bool> {
        if holder.input == self.current.number {
            return Ok(true);
        }
        let are_folders = is_folder && matches!(holder.state, State::Folder);
        if !are_folders && self.import.on_conflict == OnConflict::Error {
            let (first, second) = (&self.labels[holder.input], &self.labels[self.current.number]);
            let message = format!("{}: it is in both {first} and {second}", escape(name));
            let way_out = match self.import.with_folder {
                _ if first == second => "give each input just once",
                true => "keep both by importing each with its own --prefix",
                false => "keep both with --with-folder",
            };
            let hint = format!("{way_out}, or choose one with --on-conflict skip or replace");
            return Err(Error::new(ErrorKind::Conflict, message).with_hint(hint));
        }
        self.conflicts += u64::from(!are_folders);
        Ok(self.import.on_conflict != OnConflict::Skip)
    }

    fn link_to(&mut self, target: &[u8]) -> Result<Option<u64>> {
        let Ok(target) = name::normalize(target) else { return Ok(None) };
        self.ledger.link_to(&name::join(&self.current.folder, &target), self.current.number)
    }

    /// Gives `None` for a member that turns out to be skipped.
    fn store(&mut self, name: &[u8], member: Member<'_, '_>) -> io::Result<Option<State>> {
        let modified = member.modified.unwrap_or(self.current.modified);
        let mode = |usual| member.mode.unwrap_or(usual);
        let mut put = |content: Content<'_>, mode| {
            self.writer.put_entry_with(name, content, mode, modified, &member.attributes)
        };
        Ok(match member.body {
            Body::File(_, content) => {
                let mut content = Watched { content, reporter: &mut self.reporter, failure: None };
                let stored = put(Content::File(&mut content), mode(0o644));
                content.failure.map_or(Ok(stored), Err)??;
                Some(State::Stored(self.writer.mark_original()?))
            }
            Body::Link(target) => {
                put(Content::Link(target), 0o777)?;
                Some(State::Stored(self.writer.mark_original()?))
            }
            Body::Folder => {
                put(Content::Folder, mode(0o755))?;
                Some(State::Folder)
            }
            Body::HardLink(target) => {
                let original = self.link_to(target)?;
                if original.is_none() {
                    let (link, target) = (escape(member.name), escape(target));
                    self.skip(format_args!(
                        "{link}: a hard link to {target}, which was not stored from this input"
                    ));
                }
                original.map(State::Linked)
            }
            Body::Unstorable(_) | Body::BadXattrs(_) => None,
        })
    }

    fn skip(&mut self, reason: impl Display) {
        let message = format!("{}: {reason}", self.labels[self.current.number]);
        (self.reporter.on_event)(Event::Skipped(Error::new(ErrorKind::InvalidInput, message)));
    }
}

impl Visitor for Storing<'_> {
    fn member(&mut self, member: Member<'_, '_>) -> io::Result<()> {
        let name = match self.name_for(&member) {
            // The root of an archive has no entry.
            Ok(name) if name.is_empty() => return Ok(()),
            Ok(name) => name,
            Err(reason) => {
                self.skip(reason);
                return Ok(());
            }
        };
        let holder = self.ledger.find(&name)?;
        if let Some(holder) = holder
            && !self.may_take(&name, holder, matches!(member.body, Body::Folder))?
        {
            return Ok(());
        }
        if self.import.encoding.is_some() && !member.name.is_utf8() {
            self.guessed_encoding(EncodingGuess::KeptAsBytes, member.name);
        }
        let Some(state) = self.store(&name, member)? else { return Ok(()) };
        if let Some(holder) = holder
            && holder.input == self.current.number
            && !matches!((holder.state, state), (State::Folder, State::Folder))
        {
            self.repeats += 1;
            if self.import.on_conflict != OnConflict::Replace {
                self.skip(format_args!(
                    "{}: an earlier member of this name; the last is kept",
                    escape(&name)
                ));
            }
        }
        Ok(self.ledger.record(&name, Holder { input: self.current.number, state })?)
    }

    fn left_out(&mut self, what: &str) {
        self.skip(what);
    }

    fn guessed_encoding(&mut self, guess: EncodingGuess, name: &[u8]) {
        self.notices.guessed_encoding(guess, &self.labels[self.current.number], name);
    }
}

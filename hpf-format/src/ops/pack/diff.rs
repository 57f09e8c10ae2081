//! Compares the content of a pack's sources with a generation, reading every byte of both.

use super::Pack;
use super::recheck::{Recheck, Verdicts};
use super::scan::{Scanned, Sources, name_and_kind};
use crate::format::{Fields, Put};
use crate::name::{escape, is_past, is_within};
use crate::snapshot::{EntryCursor, Span};
use crate::spill::Sorter;
use crate::util::{Cursor, Pool};
use crate::{Difference, Error, Event, Kind, Reader, Result};

const MEMORY: usize = 16 << 20;

impl Pack {
    /// The files and links whose content is not the same in the sources as in `reader`, in byte order.
    /// One that only the sources have is [added](crate::Change::Added).
    ///
    /// Sizes, times and modes are not trusted: whatever is not listed has been compared byte for byte,
    /// or else reported as [`Event::Skipped`], as is a source that has the archive inside it. Only
    /// `sources`, `prefix`, `with_folder`, `excludes`, `outside_links` and the threads apply.
    pub fn diff(
        mut self,
        reader: &Reader,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<impl Iterator<Item = Result<Difference>> + Send + 'static> {
        self.only = None;
        let (sources, pool) = (self.resolve(reader.archive())?, Pool::new(self.options.threads));
        // A clean result is taken as leave to delete the folder.
        for root in sources.roots.iter().filter(|root| root.archive_within.is_some()) {
            let why = "the archive is inside this folder, so deleting the folder would delete the archive too";
            let error = Error::invalid(escape(&root.path), why).with_hint("move the archive out");
            on_event(Event::Skipped(error));
        }
        let spans = sources.roots.iter().flat_map(|root| Span::subtree(&root.name));
        let mut comparison = Comparison {
            reader,
            sources: &sources,
            entries: EntryCursor::over(reader.snapshot(), spans.collect(), b"")?,
            recheck: Recheck::new(&pool),
            skipped: Vec::new(),
            found: Sorter::new(reader.archive().scratch(), MEMORY),
            done: 0,
            on_event: &mut on_event,
        };
        sources.scan(reader.archive(), &pool, |scanned| comparison.see(scanned))?;
        comparison.catch_up(None)?;
        while let Some(verdicts) = comparison.recheck.pop()? {
            comparison.settle(verdicts)?;
        }
        let mut found = comparison.found.finish()?.cursor()?;
        self.report_unused_patterns(&sources, &mut on_event);
        Ok(std::iter::from_fn(move || {
            let (name, sizes) = found.pair()?;
            let [old_size, new_size] = Fields(sizes).varints()?.map(|size| size.checked_sub(1));
            let difference = Difference { name: name.into(), old_size, new_size };
            Some(found.advance().map(|()| difference))
        }))
    }
}

struct Comparison<'a> {
    reader: &'a Reader,
    sources: &'a Sources,
    entries: EntryCursor,
    recheck: Recheck,
    /// What could not be looked at, and so may have the next entries in it.
    skipped: Vec<Vec<u8>>,
    /// Verdicts come late, so the differences are sorted at the end.
    found: Sorter,
    done: u64,
    on_event: &'a mut dyn FnMut(Event<'_>),
}

impl Comparison<'_> {
    fn see(&mut self, scanned: Scanned) -> Result<()> {
        let (name, _) = name_and_kind(&scanned);
        self.catch_up(Some(name))?;
        let entry = self.entries.entry().filter(|(_, found, _)| *found == name);
        let entry = entry.map(|(layer, _, row)| (layer, row.clone()));
        if entry.is_some() {
            self.entries.advance()?;
        }
        let found = match scanned {
            Ok(found) => found,
            Err(skipped) => {
                self.skipped.retain(|folder| !is_past(&skipped.name, folder));
                self.skipped.push(skipped.name.strip_suffix(b"/").unwrap_or(&skipped.name).into());
                (self.on_event)(Event::Skipped(skipped.reason));
                return Ok(());
            }
        };
        let entry = entry.filter(|(_, row)| row.is_counted());
        let old = entry.as_ref().and_then(|(_, row)| row.metadata).map(|it| (it.kind, it.size));
        let new = Some(found.stat.metadata)
            .filter(|it| it.kind != Kind::Folder)
            .map(|it| (it.kind, it.size));
        match entry {
            _ if old != new => note(&mut self.found, &found.name, [old, new].map(|it| Some(it?.1))),
            Some((layer, row)) if row.has_record() => {
                let verdicts =
                    self.recheck.push(found, self.reader.snapshot().layers[layer].clone(), row)?;
                self.settle(verdicts)
            }
            Some((_, row)) if *row.target != *found.target => {
                note(&mut self.found, &found.name, [Some(found.stat.metadata.size); 2])
            }
            _ => Ok(()),
        }
    }

    /// Notes as deleted the entries before `limit`, which the scan has passed without seeing.
    fn catch_up(&mut self, limit: Option<&[u8]>) -> Result<()> {
        while let Some((_, name, row)) =
            self.entries.entry().filter(|(_, name, _)| limit.is_none_or(|limit| *name < limit))
        {
            let mut roots = self.sources.roots.iter().filter(|root| is_within(name, &root.name));
            if row.is_counted()
                && !roots.any(|root| self.sources.is_excluded(root, root.relative(name), false))
                && !self.skipped.iter().any(|folder| is_within(name, folder))
            {
                note(&mut self.found, name, [row.metadata.map(|it| it.size), None])?;
            }
            self.entries.advance()?;
        }
        Ok(())
    }

    fn settle(&mut self, verdicts: Verdicts) -> Result<()> {
        for (found, verdict) in verdicts {
            let size = found.stat.metadata.size;
            match verdict {
                Ok(Some(_)) => {}
                Ok(None) => note(&mut self.found, &found.name, [Some(size); 2])?,
                Err(error) if error.is_fatal() => return Err(error),
                Err(reason) => (self.on_event)(Event::Skipped(reason)),
            }
            self.done += size;
            (self.on_event)(Event::progress(self.done, self.reader.content_bytes().max(self.done)));
        }
        Ok(())
    }
}

fn note(found: &mut Sorter, name: &[u8], sizes: [Option<u64>; 2]) -> Result<()> {
    let mut value = Vec::new();
    value.put_varints(sizes.map(|size| size.map_or(0, |size| size + 1)));
    found.push(name, &value)
}

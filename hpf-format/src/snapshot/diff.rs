//! Finds the files and links that differ between two generations.
//!
//! Only the layers that the two do not share are read through. Bytes are compared only for entries
//! that look the same and lie in different places, as they do after a compaction.

use std::collections::VecDeque;
use std::sync::Arc;

use super::reading;
use crate::format::Row;
use crate::io::{BATCH_LEN, BATCH_RANGES};
use crate::layer::{Layer, Location, Rows, fetch_records};
use crate::name;
use crate::util::{Cursor, on_spare_cores};
use crate::{Changes, Kind, Result};

/// How a file or link differs. It is shown as its first letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Change {
    /// Only the second of the two has it.
    #[display("A")]
    Added,
    /// Both have it, but not the same.
    #[display("M")]
    Modified,
    /// Only the first has it.
    #[display("D")]
    Deleted,
}

/// A file or link that differs between two generations, or between one and a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// Its full name.
    pub name: Vec<u8>,
    /// Its size in the first of the two, if it is there.
    pub old_size: Option<u64>,
    /// Its size in the second, if it is there.
    pub new_size: Option<u64>,
}

impl Difference {
    /// Whether it was added, modified or deleted.
    pub fn change(&self) -> Change {
        match (self.old_size, self.new_size) {
            (None, _) => Change::Added,
            (_, None) => Change::Deleted,
            _ => Change::Modified,
        }
    }
}

impl Changes {
    /// Counts one more difference.
    pub fn count(&mut self, change: Change) {
        *match change {
            Change::Added => &mut self.added,
            Change::Modified => &mut self.replaced,
            Change::Deleted => &mut self.removed,
        } += 1;
    }
}

/// What [`Reader::diff`](crate::Reader::diff) finds, in byte order of the names. It ends after an error.
#[derive(derive_more::Debug)]
#[debug("Diff {{ .. }}")]
pub struct Diff {
    /// The layers of the old generation and of the new one.
    layers: [Vec<Arc<Layer>>; 2],
    /// How many of those are the same in both.
    shared: usize,
    shared_rows: Rows,
    own_rows: [Rows; 2],
    folder: Vec<u8>,
    ready: VecDeque<Difference>,
    is_done: bool,
}

/// An entry that may differ: on each side, the number of its layer and its row.
struct Candidate {
    name: Vec<u8>,
    sides: [Option<(usize, Row)>; 2],
    /// `None` until its bytes have been compared.
    differs: Option<Result<bool>>,
}

impl Diff {
    /// Of the entry called `folder` and those below it.
    pub(crate) fn new(old: &[Arc<Layer>], new: &[Arc<Layer>], folder: &[u8]) -> Result<Self> {
        let shared = old.iter().zip(new).take_while(|(a, b)| a.file.id() == b.file.id()).count();
        let own_rows = [Rows::of(&old[shared..], folder)?, Rows::of(&new[shared..], folder)?];
        let first = own_rows.iter().filter_map(Rows::key).min();
        Ok(Self {
            shared_rows: first.map_or(Rows::of(&[], b""), |it| Rows::of(&new[..shared], it))?,
            layers: [old.into(), new.into()],
            shared,
            own_rows,
            folder: folder.into(),
            ready: VecDeque::new(),
            is_done: false,
        })
    }

    pub(crate) fn into_changes(mut self) -> Result<Changes> {
        self.try_fold(Changes::default(), |mut changes, difference| {
            changes.count(difference?.change());
            Ok(changes)
        })
    }

    fn refill(&mut self) -> Result<()> {
        let (mut batch, mut len, mut name) = (Vec::new(), 0, Vec::new());
        while batch.len() < BATCH_RANGES && len < BATCH_LEN && self.next_name(&mut name)? {
            if let Some(candidate) = self.look_at(&name)? {
                let rows = candidate.sides.iter().flatten().filter(|_| candidate.differs.is_none());
                len += rows.map(|(_, row)| u64::from(row.place.len)).sum::<u64>();
                batch.push(candidate);
            }
            for rows in self.own_rows.iter_mut().filter(|rows| rows.key() == Some(&name)) {
                rows.advance()?;
            }
        }
        self.compare_bytes(&mut batch)?;
        for Candidate { name, sides, differs } in batch {
            if differs.unwrap_or(Ok(true))? {
                let [old_size, new_size] = sides.map(|side| Some(side?.1.metadata?.size));
                self.ready.push_back(Difference { name, old_size, new_size });
            }
        }
        Ok(())
    }

    /// Finds the next name within the folder that either side has a row of its own for.
    fn next_name(&mut self, name: &mut Vec<u8>) -> Result<bool> {
        while let Some(next) = self.own_rows.iter().filter_map(Rows::key).min() {
            if name::is_within(next, &self.folder) {
                next.clone_into(name);
                return Ok(true);
            }
            if name::is_past(next, &self.folder) {
                break;
            }
            let inside = name::with_slash(&self.folder);
            self.own_rows.iter_mut().try_for_each(|rows| rows.seek(&inside))?;
        }
        self.is_done = true;
        Ok(false)
    }

    fn look_at(&mut self, name: &[u8]) -> Result<Option<Candidate>> {
        if self.own_rows.iter().any(|rows| rows.key() != Some(name)) {
            self.shared_rows.seek(name)?;
        }
        let sides = self.own_rows.each_ref().map(|own| {
            let (rows, below) =
                if own.key() == Some(name) { (own, self.shared) } else { (&self.shared_rows, 0) };
            let found = rows.row().filter(|(_, found, row)| *found == name && row.is_counted());
            found.map(|(layer, _, row)| (below + layer, row))
        });
        let differs = match sides {
            [None, None] => return Ok(None),
            [Some((old_layer, old)), Some((new_layer, new))] if look_alike(old, new) => {
                let pair = [(&*self.layers[0][old_layer], old), (&*self.layers[1][new_layer], new)];
                // As for a pack, one source id stands for one content.
                if (old.source_id == new.source_id && old.source_id != 0)
                    || (old.has_record() && new.has_record() && share_a_record(pair)?)
                {
                    return Ok(None);
                }
                None
            }
            _ => Some(Ok(true)),
        };
        let sides = sides.map(|side| side.map(|(layer, row)| (layer, row.clone())));
        Ok(Some(Candidate { name: name.into(), sides, differs }))
    }

    fn compare_bytes(&self, batch: &mut [Candidate]) -> Result<()> {
        let undecided = batch.iter_mut().filter_map(|Candidate { name, sides, differs }| {
            let [Some((old_layer, old)), Some((new_layer, new))] = &*sides else { return None };
            let pair = [(&*self.layers[0][*old_layer], old), (&*self.layers[1][*new_layer], new)];
            differs.is_none().then_some((&**name, pair, differs))
        });
        let mut jobs: Vec<_> = undecided.collect();
        let locations = |side: usize| {
            jobs.iter().filter_map(move |it| Location::of(it.1[side].0, it.1[side].1))
        };
        let _fetched = (fetch_records(locations(0))?, fetch_records(locations(1))?);
        on_spare_cores(&mut jobs, |run| {
            let pairs = run.iter().flat_map(|(_, pair, _)| *pair);
            pairs.filter_map(|(layer, row)| Location::of(layer, row)).for_each(Location::prefetch);
            run.iter_mut().all(|(name, pair, differs)| {
                differs.insert(differ_in_bytes(name, *pair).map_err(reading(name))).is_ok()
            })
        });
        Ok(())
    }
}

impl Iterator for Diff {
    type Item = Result<Difference>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.is_done {
            if let Err(error) = self.refill() {
                (self.ready, self.is_done) = (VecDeque::new(), true);
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// An entry that was stored without an owner may be given one, which is no change.
fn look_alike(old: &Row, new: &Row) -> bool {
    let is_unknown = |row: &Row| row.attributes.shared.is_none();
    old.metadata == new.metadata
        && (old.attributes == new.attributes || is_unknown(old) != is_unknown(new))
}

/// Compares two entries that have the same name and metadata.
pub(crate) fn differ_in_bytes(
    name: &[u8],
    [(old, before), (new, after)]: [(&Layer, &Row); 2],
) -> Result<bool> {
    if before.metadata.is_none_or(|metadata| metadata.kind != Kind::File) {
        return Ok(old.target_of(name, before)? != new.target_of(name, after)?);
    }
    if share_a_record([(old, before), (new, after)])? {
        return Ok(false);
    }
    let (before, after) = (old.record_of(name, before)?, new.record_of(name, after)?);
    // A large file's own record has the checksums of its frames, as they were compressed.
    if before.frames()?.is_some() {
        return Ok(
            before.body().stored != after.body().stored && before.digests()? != after.digests()?
        );
    }
    Ok(before.content()? != after.content()?)
}

/// Whether two rows that have records point at the same one.
pub(crate) fn share_a_record(rows: [(&Layer, &Row); 2]) -> Result<bool> {
    let [ours, theirs] = rows.map(|(layer, row)| {
        layer.part(row.place.part).map(|part| (part.info.id, row.place.offset))
    });
    Ok(ours? == theirs?)
}

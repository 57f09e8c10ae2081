//! Works out what new rows do to a generation's counts, from the catalogs alone.

use std::cmp::Ordering;

use std::sync::Arc;

use super::Snapshot;
use crate::format::{Row, Totals};
use crate::layer::{Layer, Rows, Staged};
use crate::util::Cursor;
use crate::{Changes, Result};

/// The effect of some rows on a generation. All the sums wrap, so tallies can be subtracted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) totals: Totals,
    pub(crate) changes: Changes,
    /// Rows that make an entry where there was none.
    pub(crate) fresh: u64,
    /// Rows that replace or remove an entry.
    pub(crate) displacing: u64,
}

impl Tally {
    /// Of rows with these totals, on an empty archive.
    pub(crate) fn onto_nothing(totals: Totals) -> Self {
        let changes = Changes { added: totals.entries(), ..Changes::default() };
        Self { totals, changes, fresh: totals.entries() + totals.folders, displacing: 0 }
    }

    pub(crate) fn of_staged(staged: &Staged, base: &Snapshot) -> Result<Self> {
        let (mut tally, mut cursor) = (Self::default(), staged.rows.cursor()?);
        let mut old = base.rows(cursor.key().unwrap_or_default())?;
        while let Some((name, row)) = Staged::row(&cursor) {
            tally.count(old.entry(name)?, &row);
            cursor.advance()?;
        }
        Ok(tally)
    }

    pub(crate) fn of_layer(layer: &Layer, below: &[Arc<Layer>]) -> Result<Self> {
        let (mut tally, mut cursor, mut old) =
            (Self::default(), layer.cursor(b"")?, Rows::of(below, b"")?);
        while let Some((name, row)) = cursor.entry() {
            tally.count(old.entry(name)?, row);
            cursor.advance()?;
        }
        Ok(tally)
    }

    /// Turns the tally of `layer` on `old` into its tally on `new`.
    ///
    /// Only names that other writers touched in between are looked at, so a huge commit can catch
    /// up with frequent small ones.
    pub(crate) fn rebase(self, layer: &Arc<Layer>, old: &Snapshot, new: &Snapshot) -> Result<Self> {
        let (mut before, mut after) = (Self::default(), Self::default());
        let (mut ours, mut touched) = (layer.cursor(b"")?, touched_rows(old, new)?);
        let (mut old, mut new) = (old.rows(b"")?, new.rows(b"")?);
        while let (Some((name, row)), Some(theirs)) = (ours.entry(), touched.key()) {
            match name.cmp(theirs) {
                Ordering::Less => ours.seek(theirs)?,
                Ordering::Greater => touched.seek(name)?,
                Ordering::Equal => {
                    before.count(old.entry(name)?, row);
                    after.count(new.entry(name)?, row);
                    ours.advance()?;
                }
            }
        }
        Ok(Self {
            totals: self.totals.minus(before.totals).plus(after.totals),
            changes: self
                .changes
                .combine(before.changes, u64::wrapping_sub)
                .combine(after.changes, u64::wrapping_add),
            fresh: self.fresh.wrapping_sub(before.fresh).wrapping_add(after.fresh),
            displacing: self
                .displacing
                .wrapping_sub(before.displacing)
                .wrapping_add(after.displacing),
        })
    }

    fn count(&mut self, old: Option<&Row>, new: &Row) {
        self.fresh += u64::from(old.is_none() && new.metadata.is_some());
        self.displacing += u64::from(old.is_some());
        self.totals =
            self.totals.minus(old.map(Row::totals).unwrap_or_default()).plus(new.totals());
        match (old.is_some_and(Row::is_counted), new.is_counted()) {
            (false, true) => self.changes.added += 1,
            (true, true) => self.changes.replaced += 1,
            (true, false) => self.changes.removed += 1,
            (false, false) => {}
        }
    }
}

/// Every name whose entry may differ between two generations.
pub(crate) fn touched_rows(old: &Snapshot, new: &Snapshot) -> Result<Rows> {
    let shared = old.shared_layers(new);
    Rows::of(&[&old.layers[shared..], &new.layers[shared..]].concat(), b"")
}

//! Commits staged rows as a new layer, merged with the newest layers if they are of its size.

use std::collections::HashSet;
use std::sync::Arc;

use super::options::WriterOptions;
use super::repeats;
use crate::format::{LayerRef, Manifest};
use crate::history::Proposal;
use crate::io::Uploads;
use crate::layer::{Built, Layer, Merge, Staged, StagedPart};
use crate::snapshot::Snapshot;
use crate::snapshot::tally::Tally;
use crate::spill::Sorted;
use crate::util::Pool;
use crate::{Error, ErrorKind, Operation, Result};

/// A commit of more rows than this is too slow to redo after every lost race.
const MAX_ROWS_TO_REDO: u64 = if cfg!(test) { 5 } else { 10_000 };

/// With this many layers, a commit merges whatever that costs it.
const MAX_UNMERGED_LAYERS: usize = 64;

pub(crate) struct Append<'a> {
    staged: Staged,
    /// Entries to give a new row, if they are still as they were.
    pub(super) repeats: Option<Sorted>,
    /// A generation that is open already.
    pub(crate) opened: Option<Arc<Snapshot>>,
    operation: Operation,
    options: &'a WriterOptions,
    pool: &'a Pool,
    /// How many uploads are the staged parts; any later ones belong to an attempt.
    staged_uploads: usize,
    has_lost_a_race: bool,
    /// A layer of just the staged rows, which can go on top of any generation.
    reusable: Option<ReusableLayer>,
    /// What kept the last attempt from merging or repeating all that it should have.
    pub(crate) obstacle: Option<Error>,
}

struct ReusableLayer {
    built: Built,
    tally: Tally,
    tallied_on: Arc<Snapshot>,
}

impl<'a> Append<'a> {
    pub(crate) fn new(
        staged: Staged,
        operation: Operation,
        uploads: &Uploads,
        options: &'a WriterOptions,
        pool: &'a Pool,
    ) -> Self {
        let staged_uploads = uploads.uncommitted().len();
        Self {
            staged,
            repeats: None,
            opened: None,
            operation,
            options,
            pool,
            staged_uploads,
            has_lost_a_race: false,
            reusable: None,
            obstacle: None,
        }
    }

    /// Forgets a layer that was made for another archive's hash seed.
    pub(super) fn start_over(&mut self) {
        self.reusable = None;
    }

    pub(crate) fn propose(
        &mut self,
        base: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<Option<Proposal>> {
        let mut next = base.successor(self.operation)?;
        next.settings = self.options.over(base.settings);
        let rows = self.staged.rows.given();
        let only_settings = |next: Manifest| (next.settings != base.settings).then(|| next.into());
        // Repeats only save a later pack some reading, so they give way to other writers.
        let wanted = self.repeats.as_ref().filter(|repeats| {
            repeats.given() > 0
                && !(self.has_lost_a_race && rows + repeats.given() > MAX_ROWS_TO_REDO)
        });
        if rows == 0 && wanted.is_none() {
            return Ok(only_settings(next));
        }
        let snapshot = match self.opened.take() {
            Some(opened) if opened.manifest.commit == base.commit => opened,
            Some(opened) => Arc::new(opened.open_later(base.clone())?),
            None => Arc::new(Snapshot::open(uploads.archive(), base.clone())?),
        };
        self.opened = Some(snapshot.clone());
        let repeated = wanted.map(|repeats| repeats::resolve(repeats, &snapshot)).transpose()?;
        self.copy_lost_loans(&snapshot)?;
        let repeats = repeated.as_ref().map_or(0, |repeated| repeated.rows.given());
        let skips_merging = self.has_lost_a_race
            && rows > MAX_ROWS_TO_REDO
            && base.layers.len() < MAX_UNMERGED_LAYERS;
        self.has_lost_a_race = true;
        let below = if skips_merging {
            base.layers.len()
        } else {
            layers_to_leave(&base.layers, rows + repeats)
        };
        let is_reusable = below == base.layers.len() && uploads.check_floor(base).is_ok();
        let (built, tally) = match self.reusable.take().filter(|_| is_reusable) {
            Some(ReusableLayer { built, tally, tallied_on }) => {
                let layer = Arc::new(Layer::open(&snapshot.context, &built.reference)?);
                (built, tally.rebase(&layer, &tallied_on, &snapshot)?)
            }
            None => {
                next.layers.truncate(below);
                match self.build_around_damage(&snapshot, repeated.as_ref(), &mut next, uploads) {
                    // A run that changes nothing must work on a full or read-only disk.
                    Err(error) if rows == 0 && error.kind() == ErrorKind::Io => {
                        self.obstacle = Some(error);
                        next.layers.clone_from(&base.layers);
                        return Ok(only_settings(next));
                    }
                    built => built?,
                }
            }
        };
        if tally.fresh == 0 && tally.displacing == 0 && repeats == 0 {
            next.layers.clone_from(&base.layers);
            return Ok(only_settings(next));
        }

        let is_alone = next.layers.len() == base.layers.len();
        next.layers.push(built.reference.clone());
        next.totals = base.totals.plus(tally.totals);
        next.totals.stored = next.totals.stored.wrapping_add(built.stored_change);
        next.changes = tally.changes;
        next.needs_purge |= tally.fresh != rows;
        let files = built.files.clone();
        if is_alone && repeats == 0 && rows > MAX_ROWS_TO_REDO {
            self.reusable = Some(ReusableLayer { built, tally, tallied_on: snapshot });
        }
        Ok(Some(Proposal { manifest: next, files }))
    }

    /// A manifest may name only what its base does (rule 3). So the content that was found in a part
    /// which has left the archive since is copied, from what the writer has kept of that.
    fn copy_lost_loans(&mut self, base: &Snapshot) -> Result<()> {
        let layers = || base.manifest.stacks().flat_map(|(_, layers)| layers);
        let mut named = None;
        for part in &mut self.staged.parts {
            let StagedPart::Lent(lent, layer) = part else { continue };
            if layers().any(|it| it.id == *layer) {
                continue;
            }
            if named.is_none() {
                let current = base.parts()?.into_iter().map(|part| part.info.id);
                named = Some(
                    current
                        .chain(layers().flat_map(|it| it.parts.iter().copied()))
                        .collect::<HashSet<_>>(),
                );
            }
            if named.as_ref().is_some_and(|named| !named.contains(&lent.info.id)) {
                if lent.file.whole().is_none() {
                    let reason = "a stored file that this write relied on as a duplicate has just been deleted";
                    return Err(Error::conflict(base.archive(), reason).with_hint("run it again"));
                }
                (*part, self.reusable) = (StagedPart::Copied(lent.clone()), None);
            }
        }
        Ok(())
    }

    /// Builds, giving layers back to `next` until the merge meets no damage. One bad record must
    /// not keep everything else out of the archive.
    fn build_around_damage(
        &mut self,
        base: &Snapshot,
        repeated: Option<&Staged>,
        next: &mut Manifest,
        uploads: &mut Uploads,
    ) -> Result<(Built, Tally)> {
        self.obstacle = None;
        loop {
            uploads.discard_after(self.staged_uploads);
            uploads.check_floor(&base.manifest)?;
            match (
                self.build(base, repeated, next, uploads),
                base.manifest.layers.get(next.layers.len()),
            ) {
                (Err(damage), Some(layer)) if damage.kind() == ErrorKind::Damaged => {
                    next.layers.push(layer.clone());
                    self.obstacle = Some(damage);
                }
                (built, _) => return built,
            }
        }
    }

    /// Merges the staged rows with the layers of `base` that `next` no longer has.
    fn build(
        &self,
        base: &Snapshot,
        repeated: Option<&Staged>,
        next: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<(Built, Tally)> {
        let staged: Vec<_> = repeated.into_iter().chain([&self.staged]).collect();
        let merge = Merge {
            layers: &base.layers[next.layers.len()..],
            staged: &staged,
            ..Merge::default()
        };
        let mut built = merge.write(next, uploads, self.pool)?;
        let tally = if base.layers.is_empty() {
            built.stored_change = 0;
            Tally::onto_nothing(built.totals)
        } else {
            Tally::of_staged(&self.staged, base)?
        };
        Ok((built, tally))
    }
}

/// How many of the oldest layers stay as they are under `rows` new rows.
///
/// Each of them has more rows than all above it together. So there are at most log2(n) layers,
/// and a row is merged at most that many times.
fn layers_to_leave(layers: &[LayerRef], rows: u64) -> usize {
    let (mut leave, mut above) = (layers.len(), rows);
    for (index, layer) in layers.iter().enumerate().rev() {
        if layer.rows <= above {
            leave = index;
        }
        above += layer.rows;
    }
    leave
}

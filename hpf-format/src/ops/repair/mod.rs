//! Makes every kept generation sound again, in one commit that deletes nothing.
//!
//! An older generation's line in the history gets the healed layers. Its number and tags stay as
//! they were.

mod heal;
mod mend;
mod recover;
pub(crate) mod replay;
mod twins;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::NonZero;
use std::sync::Arc;

use self::mend::Spare;
use self::recover::Remains;
use crate::error::IgnoreDamage;
use crate::format::{FileId, Kept, Manifest, NO_GENERATION, Totals};
use crate::history::{Proposal, commit, manifests, vanished};
use crate::io::Uploads;
use crate::layer::{Built, Layer, Rows};
use crate::ops::verify::damaged_paths;
use crate::ops::verify::scrub::{Scrub, ScrubbedGeneration};
use crate::util::Cursor;
use crate::{Archive, Commit, Event, Operation, RepairNote, Result};

/// Options for [`Archive::repair`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RepairOptions {
    /// A [copy](Archive::sync_to) of the archive. Each damaged file that it has sound is first put back
    /// from there, which needs no commit. Of any other file, the damaged entries are taken from there.
    pub from: Option<Archive>,
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

impl Archive {
    /// Rebuilds lost or damaged indexes, catalogs and manifests, and rescues the sound entries of
    /// damaged parts, for every kept generation.
    ///
    /// Each step and each loss is reported as an [`Event::Repaired`]. No file is deleted or
    /// changed, but for those put back from a copy, and nothing is committed if nothing is damaged.
    pub fn repair(
        &self,
        options: &RepairOptions,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Commit> {
        let mut scrub = Scrub::new(self, options.threads, &mut on_event);
        let spare = options.from.as_ref().map(|copy| Spare::open(self, copy)).transpose()?;
        if let Some(spare) = &spare {
            spare.mend_manifest(&mut scrub)?;
        }
        let newest = manifests::highest(self).ignore_damage()?.map(|(newest, _)| newest);
        let vanished = match &newest {
            Some(newest) => vanished::generation(self, newest)?,
            None => None,
        };
        let (base, remains) = match newest.filter(|_| vanished.is_none()) {
            Some(newest) => (newest, None),
            None => {
                let remains = recover::gather(self, vanished)?;
                (remains.manifest.clone(), Some(remains))
            }
        };
        let spares = spare.map(|spare| spare.mend_data(&mut scrub, &base)).transpose()?;
        let mut repair = Repair {
            scrub,
            remains,
            spares: spares.unwrap_or_default(),
            healed: HashMap::new(),
            notes: Vec::new(),
        };
        let mut uploads = Uploads::new(self, Some(&base))?;
        let (_, commit) =
            commit::commit(&mut uploads, base, |base, uploads| repair.propose(base, uploads))?;
        for note in &repair.notes {
            repair.scrub.tell(note);
        }
        Ok(commit)
    }
}

struct Repair<'a> {
    scrub: Scrub<'a>,
    /// Set while the base is a guess at a lost manifest.
    remains: Option<Remains>,
    /// The layers of the copy, if there is one.
    spares: Vec<Layer>,
    /// By the id of the damaged layer.
    healed: HashMap<FileId, Built>,
    /// What to report if the latest proposal gets in.
    notes: Vec<RepairNote>,
}

impl Repair<'_> {
    fn propose(&mut self, base: &Manifest, uploads: &mut Uploads) -> Result<Option<Proposal>> {
        let remains = self.remains.take();
        let mut next = base.successor(Operation::Repair)?;
        if remains.is_some() {
            next.kept.pop();
            next.ancestors.clear();
            self.scrub.has_losses = true;
        }
        let (generations, mut files) = (self.scrub.examine(&next.kept, base)?, Vec::new());
        if let Some(Remains { as_of, parts, .. }) = &remains {
            if as_of.is_none() || !parts.is_empty() {
                let replayed = self.scrub.rebuild(parts, &next, uploads)?.0;
                next.layers.push(replayed.reference);
                files = replayed.files;
            }
            self.scrub.check_layers(&next.layers)?;
        }
        let paths: BTreeSet<String> = match &remains {
            Some(_) => self.scrub.damage.keys().cloned().collect(),
            None if self.is_moot(base, &generations)? => return Ok(None),
            None => damaged_paths(&self.scrub, &generations),
        };
        self.notes = paths.into_iter().map(|path| RepairNote::Replaced { path }).collect();
        self.notes.extend(remains.as_ref().map(|remains| RepairNote::Recovered {
            as_of: remains.as_of,
            replayed_parts: remains.parts.len() as u64,
            has_history: remains.has_history,
        }));

        let current = next.clone();
        if !self.heal_layers(&mut next, &current, uploads)? && remains.is_some() {
            next.totals = self.count(&next)?;
        }
        next.changes.removed = if remains.is_some() {
            0
        } else {
            base.totals.entries().saturating_sub(next.totals.entries())
        };
        (next.era, next.needs_purge) = (base.era + 1, true);
        next.kept.clear();
        for found in generations.into_iter().rev() {
            next.kept.extend(self.heal_generation(found, &current, uploads)?);
        }
        if self.scrub.has_losses || self.notes.iter().any(RepairNote::is_loss) {
            (next.repaired, next.lineage.lost) = (next.time, next.generation);
        }
        let kept: HashSet<u64> = next.kept.iter().map(|kept| kept.generation).collect();
        next.tags.retain(|_, generation| kept.contains(generation));
        files.extend(self.healed.values().flat_map(|built| built.files.iter().copied()));
        Ok(Some(Proposal { manifest: next, files }))
    }

    /// Whether there is nothing to repair. Files that only seem lost because they expired during
    /// the scrub are an `Expired` error, so that the repair starts again.
    fn is_moot(&self, base: &Manifest, generations: &[ScrubbedGeneration]) -> Result<bool> {
        if damaged_paths(&self.scrub, generations).is_empty() {
            return Ok(true);
        }
        let archive = &self.scrub.context.archive;
        if manifests::newest(archive)?.commit != base.commit {
            return Err(archive.expired(base.generation));
        }
        Ok(false)
    }

    /// Returns the history's new line for a generation, or `None` if that is lost.
    fn heal_generation(
        &mut self,
        found: ScrubbedGeneration,
        current: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<Option<Kept>> {
        let ScrubbedGeneration { kept, manifest, .. } = found;
        let Some(mut manifest) = manifest else {
            let tags = current.tags_of(kept.generation).cloned().collect();
            self.notes.push(RepairNote::LostGeneration { generation: kept.generation, tags });
            return Ok(None);
        };
        let entries = manifest.totals.entries();
        self.heal_layers(&mut manifest, current, uploads)?;
        let lost = entries.saturating_sub(manifest.totals.entries());
        for tag in current.tags_of(kept.generation).filter(|_| lost > 0) {
            self.notes.push(RepairNote::IncompleteTag { tag: tag.clone(), lost });
        }
        Ok(Some(Kept { description: manifest.as_kept().description, ..kept }))
    }

    /// Swaps each damaged layer of `manifest` for a healed one. If there were any, counts its
    /// entries again and returns `true`.
    fn heal_layers(
        &mut self,
        manifest: &mut Manifest,
        current: &Manifest,
        uploads: &mut Uploads,
    ) -> Result<bool> {
        let mut replaced = None;
        let mut layers = std::mem::take(&mut manifest.layers).into_iter();
        while let Some(layer) = layers.next() {
            if !self.healed.contains_key(&layer.id) && !self.scrub.damaged_files(&layer).is_empty()
            {
                let generation =
                    if layers.len() == 0 { manifest.generation } else { NO_GENERATION };
                let below = Manifest { generation, ..manifest.clone() };
                let healed = self.scrub.heal(&layer, &below, current, &self.spares, uploads)?;
                self.healed.insert(layer.id, healed);
            }
            let healed = self.healed.get(&layer.id).map(|built| built.reference.clone());
            replaced = healed.as_ref().map(|_| layer.id).or(replaced);
            manifest.layers.push(healed.unwrap_or(layer));
        }
        let Some(replaced) = replaced else { return Ok(false) };

        // A part cut off between two records replays without a fault, and only the sums show it.
        // Rescued entries are compressed anew, so their stored size proves nothing.
        let totals = self.count(manifest)?;
        let expected = Totals { stored: totals.stored, ..manifest.totals };
        if totals != expected && !self.scrub.has_losses {
            self.scrub.tell(&RepairNote::Inexact { path: replaced.path() });
        }
        manifest.totals = totals;
        Ok(true)
    }

    fn count(&self, manifest: &Manifest) -> Result<Totals> {
        let layers = manifest
            .layers
            .iter()
            .map(|layer| Layer::open(&self.scrub.context, layer).map(Arc::new));
        let (mut rows, mut totals) =
            (Rows::of(&layers.collect::<Result<Vec<_>>>()?, b"")?, Totals::default());
        while let Some((.., row)) = rows.row() {
            totals = totals.plus(row.totals());
            rows.advance()?;
        }
        Ok(totals)
    }
}

//! Removes names from every kept generation, and their bytes from the store.
//!
//! Each part that may have any of them is written again without them, then each layer that has them
//! or uses such a part, and one commit gives every generation its new layers. A sweep deletes the old.

mod equal;
mod rewrite;
mod survey;

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use self::rewrite::Rewritten;
use self::survey::{Selection, Survey};

use super::sweep;
use crate::format::{FileId, Kept, LayerRef, Manifest, NO_GENERATION, Totals};
use crate::history::{Proposal, commit, manifests};
use crate::io::{ReadContext, Uploads};
use crate::layer::{Built, Layer};
use crate::snapshot::tally::Tally;
use crate::util::Pool;
use crate::{Archive, Commit, CompactOptions, ErrorKind, Event, Operation, Pattern, Result};

/// Erases entries for good: from the newest generation, from all older ones and from every tag.
///
/// All else in the history stays. Large writes that are under way fail, and must be run again.
///
/// ```
/// use hpf_format::{At, Erase, Reader, Writer};
///
/// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
/// let mut writer = Writer::open(&archive)?;
/// writer.put("users/17/photo.jpg", b"...")?;
/// writer.put("users/18/photo.jpg", b"...")?;
/// writer.commit()?;
/// archive.tag("v1", None)?;
///
/// let mut erase = Erase::new(["users/17"]);
/// erase.recursive = true;
/// erase.run(&archive, |_| {})?;
/// assert_eq!(Reader::open_at(&archive, &At::Tag("v1".into()))?.len(), 1);
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Erase {
    /// The full names to erase.
    pub names: Vec<Vec<u8>>,
    /// Also erase the names that any of these matches.
    pub patterns: Vec<Pattern>,
    /// Erase folders, with everything in them.
    pub recursive: bool,
    /// Change nothing, but report and count as usual.
    pub dry_run: bool,
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

/// What an erasure did, or would do.
#[derive(Debug)]
#[non_exhaustive]
pub struct Erased {
    /// The commit, which is not new after a dry run.
    pub commit: Commit,
    /// How many names that were a file's or a link's in any generation are gone.
    pub names: u64,
    /// The size of the parts that have to be written again.
    pub rewritten_bytes: u64,
}

impl Erase {
    /// An erasure of `names`, with every option off.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self {
            names: names.into_iter().map(|name| name.as_ref().into()).collect(),
            ..Self::default()
        }
    }

    /// Reports each name as an [`Event::Planned`], with a slash after a folder's, and then erases them all in one commit.
    ///
    /// What it cannot reach is reported too: content that another name has as [`Event::SharedContent`],
    /// and what the store keeps of deleted files as [`Event::Skipped`]. So is a name or a pattern that
    /// matches nothing. If none matches, and no part has remains of expired entries, that is an error.
    ///
    /// It commits first and deletes afterwards. If it is cut short, running it again finishes the job.
    pub fn run(
        &self,
        archive: impl Into<Archive>,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Erased> {
        let archive = archive.into();
        let survey = Survey::new(&archive, Selection::new(self)?);
        let mut job = Job {
            survey,
            on_event: &mut on_event,
            pool: Pool::new(self.threads),
            done: Done::new(&archive),
        };
        let committed = if self.dry_run {
            manifests::with_newest(&archive, |base| {
                job.unless_overtaken(&archive, &base, |job| {
                    job.survey(&archive, &base).map(|_| Commit::unchanged(base.generation))
                })
            })
        } else {
            let base = commit::open(&archive)?;
            let mut uploads = Uploads::new(&archive, Some(&base))?;
            let propose = |base: &Manifest, uploads: &mut Uploads| {
                job.unless_overtaken(&archive, base, |job| job.propose(base, uploads))
                    .inspect_err(|_| uploads.discard_after(0))
            };
            commit::commit(&mut uploads, base, propose).map(|(_, commit)| commit)
        };
        let Survey { names, rewritten_bytes, .. } = job.survey;
        // With nothing left to find, this may be the second run of one that was cut short.
        let found_nothing =
            committed.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let last =
            (found_nothing && !self.dry_run).then(|| manifests::newest(&archive)).transpose()?;
        let last = last.filter(|newest| newest.erased > 0);
        if !self.dry_run && (committed.is_ok() || last.is_some()) {
            let count =
                || last.as_ref().map(|_| archive.data_files().map(|it| it.len())).transpose();
            let before = count()?;
            sweep::sweep(&archive, CompactOptions::default().grace)?;
            let has_deleted = count()? < before;
            sweep::erase_deleted(&archive, &mut on_event);
            if let Some(last) = last.filter(|last| last.erased == last.generation && has_deleted) {
                return Ok(Erased {
                    commit: Commit::unchanged(last.generation),
                    names,
                    rewritten_bytes,
                });
            }
        }
        Ok(Erased { commit: committed?, names, rewritten_bytes })
    }
}

struct Job<'a> {
    survey: Survey<'a>,
    on_event: &'a mut dyn FnMut(Event<'_>),
    pool: Pool,
    done: Done,
}

/// What has been written. After a lost race, only the layers that others have added are left to do.
struct Done {
    parts: Rewritten,
    /// By the id of the old layer.
    layers: HashMap<FileId, Built>,
}

impl Done {
    fn new(archive: &Archive) -> Self {
        Self { parts: Rewritten::new(archive), layers: HashMap::new() }
    }
}

impl Job<'_> {
    /// Other commits may let some of the history expire meanwhile, which looks like damage.
    fn unless_overtaken<T>(
        &mut self,
        archive: &Archive,
        base: &Manifest,
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let result = step(self);
        if result.is_err() {
            self.survey.start_over();
            self.done = Done::new(archive);
        }
        match result {
            Err(error)
                if error.kind() == ErrorKind::Damaged
                    && manifests::newest(archive)?.commit != base.commit =>
            {
                Err(archive.expired(base.generation))
            }
            result => result,
        }
    }

    /// Returns the next manifest, with all of its history described, and every layer of that.
    fn survey(&mut self, archive: &Archive, base: &Manifest) -> Result<(Manifest, Layers)> {
        let mut next = base.successor(Operation::Erase)?;
        commit::describe_history(archive, base, &mut next)?;
        next.undescribed()
            .try_for_each(|kept| manifests::read_kept(archive, base, kept).map(drop))?;
        let layers = Layers {
            context: manifests::read_context(archive, base, HashMap::new()),
            open: HashMap::new(),
        };
        let stacks: Vec<_> = next.stacks().map(|(_, layers)| layers).collect();
        self.survey.add(&layers.context, &stacks, self.on_event)?;
        Ok((next, layers))
    }

    fn propose(&mut self, base: &Manifest, uploads: &mut Uploads) -> Result<Option<Proposal>> {
        let archive = uploads.archive().clone();
        let (mut next, mut layers) = self.survey(&archive, base)?;
        let records = self.survey.take_records()?;
        self.done.parts.add(
            &layers.context,
            records,
            base.settings,
            &self.pool,
            uploads,
            self.on_event,
        )?;

        let (mut files, mut totals) = (Vec::new(), HashMap::new());
        self.rewrite(&mut next, true, &mut layers, &mut files, uploads)?;
        next.totals = layers.totals(&next.layers, &mut totals)?;
        next.changes.removed = base.totals.entries().saturating_sub(next.totals.entries());
        for place in 0..next.kept.len() {
            let kept = next.kept[place].clone();
            let mut older = manifests::read_kept(&archive, &next, &kept)?;
            if self.rewrite(&mut older, false, &mut layers, &mut files, uploads)? {
                older.totals = layers.totals(&older.layers, &mut totals)?;
                next.kept[place] = Kept { description: older.as_kept().description, ..kept };
            }
        }
        next.era += 1;
        sweep::leave_nothing(&archive, &mut next)?;
        Ok(Some(Proposal { manifest: next, files }))
    }

    /// Gives a generation its new layers, and says whether it has any.
    fn rewrite(
        &mut self,
        manifest: &mut Manifest,
        is_newest: bool,
        layers: &mut Layers,
        files: &mut Vec<FileId>,
        uploads: &mut Uploads,
    ) -> Result<bool> {
        let (old, mut has_changed) = (std::mem::take(&mut manifest.layers), false);
        for (place, layer) in old.iter().enumerate() {
            // The top layer names those below it, for a repair that has lost the manifest.
            let is_top = is_newest && place + 1 == old.len();
            if !self.done.layers.contains_key(&layer.id)
                && (self.survey.affects(layer.id) || (is_top && has_changed))
            {
                let generation = if is_top { manifest.generation } else { NO_GENERATION };
                let below = Manifest { generation, kept: Vec::new(), ..manifest.clone() };
                let built = self.done.parts.rewrite_layer(
                    &Layer::open(&layers.context, layer)?,
                    &self.survey,
                    &below,
                    &self.pool,
                    uploads,
                )?;
                self.done.layers.insert(layer.id, built);
            }
            let built = self.done.layers.get(&layer.id);
            has_changed |= built.is_some();
            if let Some(built) =
                built.filter(|built| !layers.open.contains_key(&built.reference.id))
            {
                files.extend(&built.files);
                layers.get(&built.reference)?;
            }
            manifest.layers.push(built.map_or(layer, |built| &built.reference).clone());
        }
        Ok(has_changed)
    }
}

/// The layers of many generations, each opened once.
struct Layers {
    context: Arc<ReadContext>,
    open: HashMap<FileId, Arc<Layer>>,
}

impl Layers {
    fn get(&mut self, layer: &LayerRef) -> Result<Arc<Layer>> {
        if !self.open.contains_key(&layer.id) {
            self.open.insert(layer.id, Arc::new(Layer::open(&self.context, layer)?));
        }
        Ok(self.open[&layer.id].clone())
    }

    /// Generations share their oldest layers, so each stack of those is counted once.
    fn totals(
        &mut self,
        stack: &[LayerRef],
        known: &mut HashMap<Vec<FileId>, Totals>,
    ) -> Result<Totals> {
        let ids: Vec<_> = stack.iter().map(|layer| layer.id).collect();
        let Some((top, below)) = stack.split_last().filter(|_| !known.contains_key(&ids)) else {
            return Ok(known.get(&ids).copied().unwrap_or_default());
        };
        let opened = below.iter().map(|layer| self.get(layer)).collect::<Result<Vec<_>>>()?;
        let totals =
            self.totals(below, known)?.plus(Tally::of_layer(&*self.get(top)?, &opened)?.totals);
        known.insert(ids, totals);
        Ok(totals)
    }
}

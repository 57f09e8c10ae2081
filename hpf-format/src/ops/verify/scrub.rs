//! Checks every byte that the kept generations use, and finds the files that are damaged.
//!
//! Files never change, so a verdict holds for good and each file is read once, however many
//! generations share it and however often the archive moves on during the scrub.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZero;
use std::sync::Arc;

use crate::error::IgnoreDamage;
use crate::format::{
    FileId, HEADER_LEN, Kept, LayerRef, Layout, MAX_LENGTHS_LEN, Manifest, ManifestCopy, PartInfo,
    Row, part,
};
use crate::history::{Listing, lacks_second_copy, manifests};
use crate::index::Slot;
use crate::io::{DataFile, Pieces, ReadContext};
use crate::layer::Layer;
use crate::part::Part;
use crate::store::{Access, FileInfo};
use crate::util::{Cursor, InOrder, Pool};
use crate::{Archive, Corruption, Error, ErrorKind, Event, Result, index, layer};

const BYTES_PER_JOB: u64 = 2 << 20;

pub(crate) struct Scrub<'a> {
    /// Shared by all generations, so that a sound copy of a dictionary serves every part.
    pub(crate) context: Arc<ReadContext>,
    pub(crate) pool: Pool,
    pub(crate) on_event: &'a mut dyn FnMut(Event<'_>),
    /// What is wrong with each damaged file, by path. It may since have left the history.
    pub(crate) damage: BTreeMap<String, Error>,
    /// The length of each data file checked so far.
    pub(crate) checked: HashMap<FileId, u64>,
    /// The files of each layer checked so far, as far as they are known.
    files: HashMap<FileId, Vec<FileId>>,
    /// The lost records reported so far, and for which names. Many layers of the history can share one.
    pub(crate) reported: HashSet<((FileId, u64), Vec<u8>)>,
    /// Whether a repair has told of any loss.
    pub(crate) has_losses: bool,
    done: u64,
    total: u64,
}

/// One kept generation as the scrub found it.
pub(crate) struct ScrubbedGeneration {
    pub(crate) kept: Kept,
    /// `None` if no copy of it can be read.
    pub(crate) manifest: Option<Manifest>,
    /// The paths of its manifest's damaged copies.
    pub(crate) bad_copies: Vec<String>,
}

impl<'a> Scrub<'a> {
    pub(crate) fn new(
        archive: &Archive,
        threads: Option<NonZero<usize>>,
        on_event: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        Self {
            context: ReadContext::for_checking(archive),
            pool: Pool::new(threads),
            on_event,
            damage: BTreeMap::new(),
            checked: HashMap::new(),
            files: HashMap::new(),
            reported: HashSet::new(),
            has_losses: false,
            done: 0,
            total: 0,
        }
    }

    /// Surveys `history`, and returns its generations, newest first.
    pub(crate) fn examine(
        &mut self,
        history: &[Kept],
        newest: &Manifest,
    ) -> Result<Vec<ScrubbedGeneration>> {
        let archive = self.context.archive.clone();
        let (listing, files) = (Listing::read(&archive)?, archive.data_files()?);
        self.total = files.values().map(|file| file.size).sum();
        let read = |kept: &Kept| self.read_manifest(kept.clone(), newest, &listing);
        let generations = history.iter().rev().map(read).collect::<Result<Vec<_>>>()?;
        for manifest in generations.iter().filter_map(|found| found.manifest.as_ref()) {
            manifest.layers.iter().try_for_each(|layer| self.check_layer(layer, &files))?;
        }
        Ok(generations)
    }

    /// Surveys layers that no manifest names.
    pub(crate) fn check_layers(&mut self, layers: &[LayerRef]) -> Result<()> {
        let files = self.context.archive.data_files()?;
        layers.iter().try_for_each(|layer| self.check_layer(layer, &files))
    }

    /// Forgets all that is known of a file that has been put back, so that it is checked again.
    pub(crate) fn forget(&mut self, file: FileId) {
        self.context = ReadContext::for_checking(&self.context.archive);
        self.damage.remove(&file.path());
        self.checked.remove(&file);
        self.files.retain(|_, files| !files.contains(&file));
    }

    pub(crate) fn is_damaged(&self, file: FileId) -> bool {
        self.damage.contains_key(&file.path())
    }

    /// The damaged ones among the files of a layer that has been checked.
    pub(crate) fn damaged_files(&self, layer: &LayerRef) -> HashSet<FileId> {
        self.files
            .get(&layer.id)
            .into_iter()
            .flatten()
            .copied()
            .filter(|&file| self.is_damaged(file))
            .collect()
    }

    /// Takes note of damage to the file at `path`. Any other error ends the scrub.
    fn note<T>(&mut self, path: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                self.damage.entry(path.into()).or_insert(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn read_manifest(
        &mut self,
        kept: Kept,
        newest: &Manifest,
        listing: &Listing,
    ) -> Result<ScrubbedGeneration> {
        let (archive, generation) = (self.context.archive.clone(), kept.generation);
        if let Some(state) = kept.state().filter(|_| generation != newest.generation) {
            let manifest = Some(newest.of_kept(&kept, state));
            return Ok(ScrubbedGeneration { kept, manifest, bad_copies: Vec::new() });
        }
        let mut paths = vec![
            kept.stand_in().map_or_else(|| ManifestCopy::First.path(generation), FileId::path),
        ];
        let should_have_copy =
            generation == newest.generation && generation > 0 && lacks_second_copy(newest, listing);
        if kept.stand_in().is_none()
            && (listing.has(generation, ManifestCopy::Second) || should_have_copy)
        {
            paths.push(ManifestCopy::Second.path(generation));
        }
        let commit = kept.commit;
        let mut found = ScrubbedGeneration { kept, manifest: None, bad_copies: Vec::new() };
        for (index, path) in paths.into_iter().enumerate() {
            let manifest = match manifests::read_file(&archive, &path, generation) {
                Ok(Some(manifest)) if manifest.commit == commit => Ok(manifest),
                Ok(Some(_)) => Err(archive.damaged(&path, "is not the one that was committed")),
                // An older generation's second copy may go at any moment.
                Ok(None) if index > 0 && generation != newest.generation => continue,
                Ok(None) => Err(archive.damaged(&path, Corruption::Missing)),
                Err(error) => Err(error),
            };
            match self.note(&path, manifest)? {
                None => found.bad_copies.push(path),
                manifest => found.manifest = manifest,
            }
        }
        Ok(found)
    }

    fn check_layer(
        &mut self,
        reference: &LayerRef,
        files: &BTreeMap<FileId, FileInfo>,
    ) -> Result<()> {
        if self.files.contains_key(&reference.id) {
            return Ok(());
        }
        let (context, path) = (self.context.clone(), reference.id.path());
        let list_path = reference.part_list().map(FileId::path).unwrap_or_default();
        let listed = self.note(&list_path, layer::listed_parts(&context, reference))?;
        let opened = check_len(&context, reference.id, reference.len, files).and_then(|()| {
            let layer = Layer::open(&context, reference)?;
            Ok((layer.part_table()?, layer))
        });

        let mut parts = listed.clone().unwrap_or_default();
        if let Some((table, layer)) = self.note(&path, opened)? {
            parts = layer::oldest_first(&table);
            let agrees = listed.is_none_or(|listed| listed == parts);
            self.note(
                &path,
                if agrees {
                    check_names(&layer)
                } else {
                    Err(layer.file.damaged("lists the wrong parts"))
                },
            )?;
            self.advance(reference.id, reference.len);
            self.check_parts(table, files)?;
        }
        parts.extend(reference.part_list().into_iter().chain([reference.id]));
        self.files.insert(reference.id, parts);
        Ok(())
    }

    fn advance(&mut self, file: FileId, len: u64) {
        *self.checked.entry(file).or_default() += len;
        self.done = self.done.saturating_add(len);
        (self.on_event)(Event::Progress { done: self.done.min(self.total), total: self.total });
    }

    /// Checks and decodes every record in `parts`, dead ones too.
    pub(crate) fn check_parts(
        &mut self,
        parts: Vec<PartInfo>,
        files: &BTreeMap<FileId, FileInfo>,
    ) -> Result<()> {
        let mut jobs = self.pool.in_order();
        for info in parts {
            if !self.checked.contains_key(&info.id) {
                self.advance(info.id, HEADER_LEN);
                let started = check_len(&self.context, info.id, info.len, files)
                    .and_then(|()| self.start_part(info, &mut jobs));
                self.note(&info.id.path(), started)?;
            }
        }
        while let Some(done) = jobs.pop()? {
            self.collect(done)?;
        }
        Ok(())
    }

    /// Cuts a part into jobs, by following the lengths of its records.
    fn start_part(&mut self, info: PartInfo, jobs: &mut InOrder<Checked>) -> Result<()> {
        let part = Arc::new(Part::open(&self.context, info)?);
        check_header(&part.file)?;
        let mut offset = HEADER_LEN;
        while offset < info.len {
            let start = offset;
            let window = part.file.read_up_to(
                start..start + BYTES_PER_JOB + MAX_LENGTHS_LEN as u64,
                Access::Sequential,
            )?;
            let mut lens = Vec::new();
            while offset < info.len.min(start + BYTES_PER_JOB) {
                let layout = window.get((offset - start) as usize..).and_then(Layout::peek);
                let len = layout.ok_or_else(|| part.damaged_at(offset))?.len() as u64;
                lens.push(len);
                offset += len;
            }
            let mut fetched = Pieces::default();
            if let Cow::Owned(window) = window {
                fetched.insert(info.id, start, window.into());
            }
            let (part, len, held) = (part.clone(), offset - start, part.file.cache().hold(fetched));
            let job = move || {
                let _fetched = held;
                (info.id, len, check_records(&part, start, &lens))
            };
            if let Some(done) = jobs.push(job)? {
                self.collect(done)?;
            }
        }
        Ok(())
    }

    fn collect(&mut self, (part, len, result): Checked) -> Result<()> {
        self.advance(part, len);
        self.note(&part.path(), result).map(drop)
    }
}

/// A part, how many of its bytes a job covered, and the verdict on them.
type Checked = (FileId, u64, Result<()>);

fn check_records(part: &Arc<Part>, mut offset: u64, lens: &[u64]) -> Result<()> {
    let mut scratch = Vec::new();
    for &len in lens {
        part.record(offset, len)?.check_body(&mut scratch)?;
        offset += len;
    }
    Ok(())
}

fn check_len(
    context: &ReadContext,
    file: FileId,
    expected: u64,
    files: &BTreeMap<FileId, FileInfo>,
) -> Result<()> {
    let corruption = match files.get(&file).map(|file| file.size) {
        Some(found) if found == expected => return Ok(()),
        Some(found) => Corruption::WrongLength { found, expected },
        None => Corruption::Missing,
    };
    Err(context.archive.damaged(&file.path(), corruption))
}

fn check_header(file: &DataFile) -> Result<()> {
    let is_own = *file.read(0..HEADER_LEN, Access::Sequential)? == *part::header(file.id());
    if is_own {
        Ok(())
    } else {
        Err(file.damaged("has a damaged header, or is another file under this name"))
    }
}

/// Checks the catalog and the index, and that each has just the names that the other has.
pub(crate) fn check_names(layer: &Layer) -> Result<()> {
    let digest = |hash: u64, slot: Slot| {
        let fields = [hash & 0xff, slot.part.into(), slot.offset, slot.rounded().max_len.into()];
        index::hash(fields.map(u64::to_le_bytes).as_flattened(), 0)
    };
    check_header(&layer.file)?;
    layer.scan_contents(|_, _| Ok(()))?;
    let (mut difference, mut rows) = (0u64, 0);
    layer.index.scan(|hash, slot| {
        difference = difference.wrapping_add(digest(hash, slot));
        Ok(())
    })?;
    // Damage to the groups is their part's, and only keeps this from comparing.
    let (mut cursor, mut groups) = (layer.cursor(b"")?, layer.groups().ignore_damage()?);
    while let Some((name, row)) = cursor.entry() {
        let mut slot = Slot::exact(&row.place);
        if let Some(Some(found)) = groups.as_mut().filter(|_| !row.has_own_record()) {
            let is_same = found
                .row(name)
                .map(|copy| copy == Some(&Row { source_id: 0, ..row.clone() }))
                .ignore_damage()?;
            slot = found.slot;
            difference = difference.wrapping_add((is_same == Some(false)).into());
            groups.take_if(|_| is_same.is_none());
        }
        difference = difference.wrapping_sub(digest(index::hash(name, layer.root.seed), slot));
        rows += 1;
        cursor.advance()?;
    }
    if (difference == 0 || groups.is_none()) && rows == layer.reference.rows {
        Ok(())
    } else {
        Err(layer.file.damaged("has an index that does not match its catalog"))
    }
}

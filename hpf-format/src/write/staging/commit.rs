//! Commits the changes that many writers have staged, or throws them away.
//!
//! The staged files are never this writer's to delete: after a failure they can be committed again.

use std::collections::HashSet;
use std::sync::Arc;

use super::StagedChanges;
use super::rows_file::{self, Item};
use crate::error::IgnoreDamage;
use crate::format::{FileId, Manifest, PartInfo, Place, Row};
use crate::history::{Creation, commit, manifests};
use crate::io::{DataFile, ReadContext};
use crate::layer::{self, Staged, StagedPart};
use crate::name::{self, escape};
use crate::part::Part;
use crate::snapshot::EntryCursor;
use crate::spill::Sorter;
use crate::util::{Cursor, in_parallel};
use crate::write::Append;
use crate::{Archive, Commit, Error, Operation, Result, Writer, WriterOptions};

const ROW_MEMORY: usize = 64 << 20;
/// Small parts are held in memory to be joined, up to this much. Later merges see to any others.
const MAX_FOLDED_LEN: u64 = 64 << 20;
const FILES_AT_ONCE: usize = 16;

/// Options for [`Archive::commit`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CommitOptions {
    /// Also remove every entry at or below this name that the changes do not put; `""` is everything.
    pub overwrite: Option<Vec<u8>>,
    /// Fail if a name was put more than once, rather than keep the last.
    pub unique_names: bool,
    /// Threads, and settings for the archive.
    pub options: WriterOptions,
}

impl Archive {
    /// Commits the changes that writers have [staged](Writer::stage), all as one generation. Where
    /// several have one name, the last wins.
    ///
    /// After an error they can be committed again, or [discarded](Self::discard). Once they are
    /// committed, that is refused.
    pub fn commit(&self, staged: &[StagedChanges], options: &CommitOptions) -> Result<Commit> {
        let mut writer = Writer::open_with(self, &options.options)?;
        let mut uploads = writer.uploads()?;
        let files: Vec<_> = staged.iter().flat_map(StagedChanges::files).collect();
        if files.iter().collect::<HashSet<_>>().len() < files.len() {
            return Err(Error::invalid(self, "the same staged changes were given twice"));
        }
        uploads.check_floor_of(&files, &writer.base)?;
        let salts: Vec<_> = staged.iter().map(|it| it.rows_file.0.salt()).collect();
        // A manifest forgets a rows file only once that is deleted, so it is read before the listing.
        let check_unspent = |base: &Manifest| {
            let (present, done) = (self.data_files()?, base.staged.iter().collect::<HashSet<_>>());
            let is_whole = files.iter().all(|file| present.contains_key(file));
            if is_whole && !salts.iter().any(|salt| done.contains(salt)) {
                Ok(())
            } else {
                Err(spent(self))
            }
        };
        check_unspent(&writer.base)?;

        let (rows, pool) = (gather(&writer, staged, options)?, writer.pool.clone());
        let append = Append::new(rows, Operation::Write, &uploads, &options.options, &pool);
        let mut used = HashSet::new();
        let mut commit = writer.append(append, &mut uploads, |append, base, uploads| {
            uploads.check_floor_of(&files, base)?;
            check_parts(self, staged, base)?;
            check_unspent(base)?;
            let mut proposal = append.propose(base, uploads)?;
            if let Some(proposal) = &mut proposal {
                proposal.manifest.staged.extend(&salts);
            }
            used = proposal.iter().flat_map(|it| it.files.iter().copied()).collect();
            Ok(proposal)
        })?;
        let unused: Vec<_> = files.into_iter().filter(|file| !used.contains(file)).collect();
        commit.warnings.extend(self.delete_all(&unused).err());
        Ok(commit)
    }

    /// Deletes the files of staged changes that are not to be committed. Those that are committed stay.
    ///
    /// Do not call it while a commit of them is under way, or has an unknown outcome. Without this
    /// call, a compaction deletes them after its grace period.
    pub fn discard(&self, staged: &[StagedChanges]) -> Result<()> {
        let named = match commit::open_or_vacant(self)? {
            Some(_) => manifests::with_newest(self, |newest| named_parts(self, &newest))?,
            None => HashSet::new(),
        };
        let files = staged.iter().flat_map(StagedChanges::files);
        self.delete_all(&files.filter(|file| !named.contains(file)).collect::<Vec<_>>())?;
        Creation::abandon_all(self)
    }

    fn delete_all(&self, files: &[FileId]) -> Result<()> {
        in_parallel(self.concurrency(), files, |file| self.delete(&file.path())).map(drop)
    }
}

fn spent(archive: &Archive) -> Error {
    let reason =
        "some of the staged changes have been committed or discarded, or are another archive's";
    Error::conflict(archive, reason).with_hint("check the location and the log")
}

/// The parts of every generation that `manifest` describes.
fn named_parts(archive: &Archive, manifest: &Manifest) -> Result<HashSet<FileId>> {
    let (mut seen, mut parts) = (HashSet::new(), HashSet::new());
    for kept in manifest.history() {
        let Some(kept) = manifests::read_kept(archive, manifest, &kept).ignore_damage()? else {
            continue;
        };
        let context = manifests::read_context(archive, &kept, std::collections::HashMap::new());
        for layer in kept.layers.iter().filter(|layer| seen.insert(layer.id)) {
            parts.extend(layer::listed_parts(&context, layer)?);
        }
    }
    Ok(parts)
}

/// A manifest may name only what its base does, and new files (rule 3).
fn check_parts(archive: &Archive, staged: &[StagedChanges], base: &Manifest) -> Result<()> {
    let named = named_parts(archive, base)?;
    let mut parts = staged.iter().flat_map(|it| &it.parts);
    match parts.find(|(info, is_borrowed)| named.contains(&info.id) != *is_borrowed) {
        None => Ok(()),
        Some((_, false)) => Err(spent(archive)),
        Some((_, true)) => {
            let reason =
                "a stored file that the staged changes relied on as a duplicate has been deleted";
            Err(Error::conflict(archive, reason).with_hint("stage them again"))
        }
    }
}

/// Reads all the rows into one run, as if one writer had written every part in turn.
fn gather(writer: &Writer, staged: &[StagedChanges], options: &CommitOptions) -> Result<Staged> {
    let (archive, mut buffer) = (writer.archive(), Vec::new());
    let mut rows = Sorter::new(archive.scratch(), ROW_MEMORY);
    if let Some(folder) = &options.overwrite {
        let base = writer.newest()?;
        let mut entries = EntryCursor::new(base.snapshot(), &name::normalize(folder)?)?;
        while let Some(name) = entries.key() {
            Staged::push(&mut rows, name, &Row::default(), &mut buffer)?;
            entries.advance()?;
        }
    }
    let repeats: u64 = staged.iter().map(|it| it.repeats).sum();
    if options.unique_names && repeats > 0 {
        return Err(repeated(archive, format_args!("{repeats} of the names were")));
    }

    let context = ReadContext::for_checking(archive);
    let (mut contents, mut names, mut first_part) = (archive.spill_map(), archive.spill_map(), 0);
    for group in staged.chunks(FILES_AT_ONCE) {
        let files = in_parallel(archive.concurrency(), group, |it| {
            rows_file::open(&context, it.rows_file)
        })?;
        for (changes, file) in group.iter().zip(files) {
            let renumber = |place: Place| Place { part: place.part + first_part, ..place };
            rows_file::read(&file, changes.parts.len(), |item| match item {
                Item::Row(name, mut row) => {
                    if options.unique_names {
                        if names.get(name)?.is_some() {
                            return Err(repeated(archive, format_args!("{} was", escape(name))));
                        }
                        names.insert(name, [])?;
                    }
                    if row.has_record() {
                        row.place = renumber(row.place);
                    }
                    Staged::push(&mut rows, name, &row, &mut buffer)
                }
                Item::Content(digest, place) => {
                    let content = Staged::content(digest, renumber(place));
                    contents.insert(content.map(u64::to_le_bytes).as_flattened(), content)
                }
            })?;
            first_part += changes.parts.len() as u32;
        }
    }
    let parts = open_parts(&context, staged, options.options.over(writer.base.settings).part_size)?;
    Ok(Staged { contents: Some(Arc::new(contents)), ..Staged::new(rows, parts)? })
}

fn repeated(archive: &Archive, subject: std::fmt::Arguments<'_>) -> Error {
    Error::invalid(archive, format!("{subject} put more than once"))
        .with_hint("give each entry a name of its own")
}

/// Many writers with little each must not leave as many parts, so the small ones are joined.
fn open_parts(
    context: &Arc<ReadContext>,
    staged: &[StagedChanges],
    part_size: u64,
) -> Result<Vec<StagedPart>> {
    let mut room = MAX_FOLDED_LEN;
    let plan = |(&(info, is_borrowed), order): (&(PartInfo, bool), u32)| {
        let folds = !is_borrowed && info.is_foldable(part_size) && info.len <= room;
        room -= if folds { info.len } else { 0 };
        (PartInfo { order, ..info }, is_borrowed, folds)
    };
    let planned: Vec<_> = staged.iter().flat_map(|it| &it.parts).zip(0..).map(plan).collect();
    in_parallel(context.archive.concurrency(), &planned, |&(info, is_borrowed, folds)| {
        Ok(match (is_borrowed, folds) {
            (true, _) => StagedPart::Borrowed(info),
            (_, false) => StagedPart::Written(info),
            (_, true) => {
                let file = DataFile::open(context, info.id, info.len)?.with_tail(info.len)?;
                StagedPart::Copied(Arc::new(Part::new(file, info)))
            }
        })
    })
}

//! Moves and copies entries within an archive, as references to their content.

use crate::error::IgnoreDamage;
use crate::format::{Manifest, Row};
use crate::history::{commit, manifests};
use crate::io::Uploads;
use crate::layer::{Borrowing, Rows, Staged, StagedPart};
use crate::name::{self, escape, is_within};
use crate::snapshot::{EntryCursor, Snapshot, diff, tally};
use crate::spill::Sorter;
use crate::util::{Cursor, Pool, random_u64};
use crate::write::{Append, Conflicts};
use crate::{
    Archive, At, Cause, Commit, Error, Kind, Node, Operation, Reader, Result, WriterOptions,
};

const MEMORY: usize = 32 << 20;

impl Archive {
    /// Gives a file, a link or a whole folder a new name, in one commit that copies no content.
    ///
    /// `to` is the new name, and a file that has it is replaced. If `to` ends in a slash, or is a
    /// folder while `from` is not, `from` goes inside it. One folder is merged into another only if
    /// `from` ends in `/.`.
    ///
    /// ```
    /// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
    /// let mut writer = hpf_format::Writer::open(&archive)?;
    /// writer.put("inbox/cat.jpg", b"meow")?;
    /// writer.commit()?;
    ///
    /// archive.rename("inbox", "train/cats")?;
    /// assert_eq!(*hpf_format::Reader::open(&archive)?.get_bytes("train/cats/cat.jpg")?, *b"meow");
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<Commit> {
        Transfer { from: from.as_ref(), to: to.as_ref(), at: None, operation: Operation::Move }
            .run(self)
    }

    /// Like [`rename`](Self::rename), but `from` stays, and may be taken from the generation `at`.
    ///
    /// A copy to the same name brings back what that generation had. Entries that it lacked stay.
    pub fn copy(
        &self,
        from: impl AsRef<[u8]>,
        to: impl AsRef<[u8]>,
        at: Option<&At>,
    ) -> Result<Commit> {
        Transfer { from: from.as_ref(), to: to.as_ref(), at, operation: Operation::Copy }.run(self)
    }
}

struct Transfer<'a> {
    /// Both as they were given.
    from: &'a [u8],
    to: &'a [u8],
    at: Option<&'a At>,
    operation: Operation,
}

/// The rows for one base, which hold for a later one if nobody has touched those names.
struct Plan<'a> {
    append: Append<'a>,
    base: Reader,
    source: Reader,
    names: [Vec<u8>; 2],
}

impl Transfer<'_> {
    fn run(&self, archive: &Archive) -> Result<Commit> {
        if self.from.is_empty() || self.to.is_empty() {
            return Err(Error::invalid(archive, "a name is empty").with_hint("the root is `/`"));
        }
        let (base, options, pool) =
            (commit::open(archive)?, WriterOptions::default(), Pool::new(None));
        let (mut uploads, mut last) = (Uploads::new(archive, Some(&base))?, None::<Plan<'_>>);
        let propose = |base: &Manifest, uploads: &mut Uploads| {
            let reader = Reader::new(Snapshot::open(archive, base.clone())?, false)?;
            let mut plan = match last.take() {
                Some(plan) if plan.holds_on(reader.snapshot())? => plan,
                _ => {
                    uploads.discard_after(0);
                    let source = match self.at {
                        Some(at) => {
                            manifests::read_kept(archive, base, &at.resolve(archive, base)?)
                                .and_then(|manifest| {
                                    Reader::new(Snapshot::open(archive, manifest)?, false)
                                })?
                        }
                        None => reader.clone(),
                    };
                    let names = self.resolve(&source, &reader)?;
                    let staged = self.stage(&names, &source, &reader)?;
                    let append = Append::new(staged, self.operation, uploads, &options, &pool);
                    Plan { append, base: reader.clone(), source, names }
                }
            };
            plan.append.opened = Some(reader.snapshot().clone());
            last.insert(plan).append.propose(base, uploads)
        };
        let (_, mut commit) = commit::commit(&mut uploads, base, propose)?;
        commit.warnings.extend(last.and_then(|plan| plan.append.obstacle));
        Ok(commit)
    }

    /// The full names to take from and to give.
    fn resolve(&self, source: &Reader, base: &Reader) -> Result<[Vec<u8>; 2]> {
        let (from, mut to) =
            (name::normalize(self.from)?.into_owned(), name::normalize(self.to)?.into_owned());
        let archive = base.archive();
        let missing = || Cause::NoEntry {
            archive: self.at.map_or_else(|| archive.to_string(), |at| format!("{archive}, {at}")),
            name: from.clone(),
        };
        let is_folder = source.tree().get(&from)?.ok_or_else(missing)?.kind() == Kind::Folder;
        let kind_at = |name: &[u8]| base.tree().get(name).map(|node| node.as_ref().map(Node::kind));
        let brings_back = self.at.is_some() && from == to;
        let merges = brings_back || from.is_empty() || (is_folder && self.from.ends_with(b"/."));
        let goes_inside = self.to.ends_with(b"/")
            || self.to.ends_with(b"/.")
            || to.is_empty()
            || (!is_folder && kind_at(&to)? == Some(Kind::Folder));
        if goes_inside && !merges {
            to = name::join(&to, name::split(&from).1);
        }
        let in_the_way = |name: &[u8], is_folder| {
            Err(Cause::TargetExists { archive: archive.to_string(), name: name.into(), is_folder }
                .into())
        };
        if (from == to && self.at.is_none())
            || (self.operation == Operation::Move && !from.is_empty() && is_within(&to, &from))
        {
            let subject = format_args!("{archive}: {}", escape(self.from));
            return Err(Error::invalid(
                subject,
                "the target is the source itself, or lies inside it",
            )
            .with_hint("choose another target"));
        }
        for folder in name::ancestors(&to).chain(is_folder.then_some(&*to)) {
            if kind_at(folder)?.is_some_and(|kind| kind != Kind::Folder) {
                return in_the_way(folder, false);
            }
        }
        if !merges && kind_at(&to)? == Some(Kind::Folder) {
            return in_the_way(&to, true);
        }
        Ok([from, to])
    }

    fn stage(&self, [from, to]: &[Vec<u8>; 2], source: &Reader, base: &Reader) -> Result<Staged> {
        let (snapshot, mut encoded) = (source.snapshot(), Vec::new());
        let (mut rows, mut parts) =
            (Sorter::new(base.archive().scratch(), MEMORY), Borrowing::default());
        let mut old = EntryCursor::new(snapshot, from)?;
        while let Some((_, name, _)) = old.entry().filter(|_| self.operation == Operation::Move) {
            Staged::push(&mut rows, name, &Row::default(), &mut encoded)?;
            old.advance()?;
        }
        let tables =
            snapshot.layers.iter().map(|layer| layer.part_table()).collect::<Result<Vec<_>>>()?;
        let (mut present, salt) = (base.snapshot().rows(b"")?, random_u64()?);
        // Without its own entry, a folder that was private would be extracted as an open one.
        for folder in name::ancestors(from).filter(|folder| from == to && !folder.is_empty()) {
            let old = source
                .tree()
                .get(folder)?
                .filter(|it| it.kind() == Kind::Folder && it.metadata().is_some());
            if let Some(old) = old.filter(|_| self.at.is_some())
                && present.entry(folder)?.is_none()
            {
                let row = Row {
                    metadata: old.row.metadata,
                    attributes: old.row.attributes,
                    ..Row::default()
                };
                Staged::push(&mut rows, folder, &row, &mut encoded)?;
            }
        }
        let nodes = EntryCursor::new(snapshot, from)?.into_nodes();
        for node in snapshot.prefetch_nodes(nodes, |node| node.kind() == Kind::Link, false) {
            let node = node?;
            let rest = &node.name[from.len()..];
            let name = name::normalize(&name::join(to, rest))?.into_owned();
            let mut row = node.row.clone();
            if name.is_empty()
                || (from == to && is_as_now(&node, snapshot, base.snapshot(), &mut present)?)
            {
                continue;
            }
            let is_moving = self.operation == Operation::Move && is_within(&name, from);
            match present.entry(&name)?.and_then(|row| row.metadata).filter(|_| !is_moving) {
                _ if node.kind() != Kind::Folder => {}
                Some(there) if there.kind != Kind::Folder => {
                    return Err(would_be_lost(base, &name));
                }
                // A folder that others are merged into stays as private as it is.
                Some(_) if from != to => continue,
                _ => {}
            }
            if node.kind() == Kind::File {
                let (layer, number) = (usize::from(node.layer), row.place.part);
                let info = *tables[layer]
                    .get(number as usize)
                    .ok_or_else(|| snapshot.layers[layer].bad_part(number))?;
                (row.is_reference, row.place.part) =
                    (true, parts.number(info.id, || StagedPart::Borrowed(info)));
            } else {
                row = Row {
                    metadata: row.metadata,
                    target: snapshot.target_of(&node)?.into(),
                    attributes: row.attributes,
                    ..Row::default()
                };
            }
            // A copy is another file, though its names are linked among themselves. So are the
            // files of a moved folder, or they would be linked to a later pack of the same source.
            if from != to && (self.operation == Operation::Copy || !rest.is_empty()) {
                row.attributes.hard_link = row.attributes.hard_link.map(|link| link.salted(salt));
            }
            Staged::push(&mut rows, &name, &row, &mut encoded)?;
        }
        let allow = |name: &[u8]| {
            let is_moving = self.operation == Operation::Move && is_within(name, from);
            if is_moving { Ok(()) } else { Err(would_be_lost(base, name)) }
        };
        Staged::new(Conflicts::resolve(rows, base, MEMORY, allow)?, parts.finish([]))
    }
}

fn would_be_lost(base: &Reader, name: &[u8]) -> Error {
    let subject = format_args!("{}: {}", base.archive(), escape(name));
    Error::conflict(subject, "it would be lost, since a file and a folder would have the same name")
        .with_hint("remove it first")
}

/// Whether `base` has `node` just as it was.
fn is_as_now(node: &Node, source: &Snapshot, base: &Snapshot, present: &mut Rows) -> Result<bool> {
    let looks_the_same =
        |now: &Row| (now.metadata, &now.attributes) == (node.row.metadata, &node.row.attributes);
    if !present.entry(&node.name)?.is_some_and(looks_the_same) {
        return Ok(false);
    }
    let Some((layer, name, now)) = present.row() else { return Ok(false) };
    let rows = [(source.layer_of(node)?, &node.row), (&*base.layers[layer], now)];
    // Bringing an entry back is a way out of damage.
    Ok(diff::differ_in_bytes(name, rows).ignore_damage()? == Some(false))
}

impl Plan<'_> {
    fn holds_on(&self, base: &Snapshot) -> Result<bool> {
        let source = &self.source.snapshot().manifest;
        let is_kept = base.manifest.stacks().any(|(_, layers)| *layers == *source.layers);
        if self.source != self.base && !is_kept {
            return Ok(false);
        }
        for (name, with_contents) in self
            .names
            .iter()
            .map(|it| (&**it, true))
            .chain(name::ancestors(&self.names[1]).map(|it| (it, false)))
        {
            let mut touched = tally::touched_rows(self.base.snapshot(), base)?;
            touched.seek(name)?;
            if touched.key() != Some(name) && with_contents {
                touched.seek(&name::with_slash(name))?;
            }
            if touched
                .key()
                .is_some_and(|key| key == name || (with_contents && is_within(key, name)))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

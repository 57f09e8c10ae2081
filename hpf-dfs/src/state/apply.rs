//! What each edit does to the namespace. One that fails changes no path.
//!
//! Edits are logged before they are judged, so these rules are part of the format on disk.

use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use super::Record;
use super::namespace::{File, Namespace, Node};
use crate::BlockId;
use crate::edit::{Edit, Outcome};
use crate::path::{self, DfsPath};

type Step<T = ()> = Result<T, Outcome>;

fn require(condition: bool, otherwise: Outcome) -> Step {
    condition.then_some(()).ok_or(otherwise)
}

/// The keys of the folders that `key` is in, and `key` itself if it is a folder's, from the inside.
fn folders_of(key: &str) -> impl Iterator<Item = &str> {
    key.rmatch_indices('/').map(|(slash, _)| &key[..=slash])
}

impl Namespace {
    /// Applies the next record, and gives `dropped` the blocks of the files that it removes.
    pub(crate) fn apply(&mut self, record: &Record, dropped: &mut impl Extend<BlockId>) -> Outcome {
        self.sequence += 1;
        self.terms.note(self.sequence, record);
        self.discarded.age();
        if let Some(earlier) = self.outcome_of(record.request) {
            return earlier;
        }
        let outcome = self.edit(record, dropped).err().unwrap_or(Outcome::Done);
        self.outcomes.push(record.request, outcome);
        outcome
    }

    fn edit(&mut self, record: &Record, dropped: &mut impl Extend<BlockId>) -> Step {
        let now = record.time_ms;
        match &record.edit {
            Edit::Begin { path, overwrite } => {
                self.check_free(path, *overwrite)?;
                let file = record.request;
                require(self.file(file).is_none() && self.writes.insert(file), Outcome::Exists)?;
            }
            Edit::Finish { file, path, overwrite, layout, blocks } => {
                require(self.writes.remove(file), Outcome::NoSuchWrite)?;
                require(File::is_within_limits(*layout, blocks), Outcome::PastALimit)
                    .and_then(|()| self.check_free(path, *overwrite))
                    .inspect_err(|_| self.discarded.push(*file))?;
                let (path, blocks) = (Arc::<str>::from(path.as_str()), blocks[..].into());
                self.make_folders(&path, now);
                if let Some(Node::File(old)) = self.nodes.insert(path.clone(), Node::File(*file)) {
                    self.drop_file(old, dropped);
                }
                self.add_file(*file, File { path, modified_ms: now, layout: *layout, blocks });
            }
            Edit::Abandon { file } => {
                require(self.writes.remove(file), Outcome::NoSuchWrite)?;
                self.discarded.push(*file);
            }
            Edit::Release { file } => require(self.writes.remove(file), Outcome::NoSuchWrite)?,
            Edit::MakeFolder { path } => {
                self.check_folders(&path.as_folder())?;
                self.make_folders(&path.as_folder(), now);
            }
            Edit::Rename { from, to } => self.rename(from, to, now)?,
            Edit::Remove { path, recursive } => {
                let top = self.movable(path)?;
                require(*recursive || self.tree(&top).nth(1).is_none(), Outcome::NotEmpty)?;
                for key in self.tree(&top).cloned().collect::<Vec<_>>() {
                    if let Some(Node::File(id)) = self.nodes.remove(&key) {
                        self.drop_file(id, dropped);
                    }
                }
            }
            Edit::Enlist { roster, .. } => self.roster.clone_from(roster),
            Edit::Discard { files } => {
                for &file in files {
                    if self.file(file).is_none() && !self.writes.contains(&file) {
                        self.discarded.push(file);
                    }
                }
            }
        }
        Ok(())
    }

    fn rename(&mut self, from: &DfsPath, to: &DfsPath, now: u64) -> Step {
        let top = self.movable(from)?;
        self.check_free(to, false)?;
        require(!to.as_str().starts_with(&from.as_folder()), Outcome::IntoItself)?;
        let renamed = |key: &Arc<str>| {
            let new = format!("{to}{}", &key[from.as_str().len()..]);
            require(path::flaw(new.trim_end_matches('/')).is_none(), Outcome::PastALimit)?;
            Ok((key.clone(), Arc::from(new)))
        };
        let moves = self.tree(&top).map(renamed).collect::<Step<Vec<(_, Arc<str>)>>>()?;
        self.make_folders(to.as_str(), now);
        for (old, new) in moves {
            let Some(node) = self.nodes.remove(&old) else { continue };
            if let Node::File(id) = node {
                self.files.entry(id).and_modify(|file| file.path = new.clone());
            }
            self.nodes.insert(new, node);
        }
        Ok(())
    }

    /// The key of something that may be moved or removed.
    fn movable(&self, path: &DfsPath) -> Step<Arc<str>> {
        require(!path.is_root(), Outcome::IsTheRoot)?;
        self.key_of(path).cloned().ok_or(Outcome::NotFound)
    }

    /// The key `top`, and the keys of all that is below it.
    fn tree<'a>(&'a self, top: &'a str) -> impl Iterator<Item = &'a Arc<str>> {
        let keys = self.nodes.range::<str, _>((Included(top), Unbounded)).map(|(key, _)| key);
        keys.take_while(move |key| ***key == *top || (top.ends_with('/') && key.starts_with(top)))
    }

    fn check_free(&self, path: &DfsPath, overwrite: bool) -> Step {
        match self.key_of(path) {
            Some(key) => require(overwrite && !key.ends_with('/'), Outcome::Exists),
            None => self.check_folders(path.as_str()),
        }
    }

    /// Fails if a file is in the place of one of the folders that `key` needs.
    fn check_folders(&self, key: &str) -> Step {
        let mut missing = folders_of(key).take_while(|folder| !self.nodes.contains_key(*folder));
        let is_a_file = |folder: &str| self.nodes.contains_key(&folder[..folder.len() - 1]);
        require(!missing.any(is_a_file), Outcome::BelowAFile)
    }

    fn make_folders(&mut self, key: &str, modified_ms: u64) {
        for folder in folders_of(key) {
            if self.nodes.contains_key(folder) {
                break;
            }
            self.nodes.insert(folder.into(), Node::Folder { modified_ms });
        }
    }
}

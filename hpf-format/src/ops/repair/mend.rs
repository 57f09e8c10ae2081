//! Puts damaged files back from a copy of the archive. Files never change, so one of the same name is the same.

use std::collections::{HashMap, HashSet};

use crate::error::IgnoreDamage;
use crate::format::{FileId, FileKind, Manifest, ManifestCopy};
use crate::history::{Listing, commit, manifests, vanished};
use crate::io::{DataFile, ReadContext};
use crate::layer::{Layer, Root};
use crate::ops::copy::Item;
use crate::ops::verify::scrub::Scrub;
use crate::store::Published;
use crate::{Archive, Cause, RepairNote, Result};

/// The copy that a repair takes files from.
pub(super) struct Spare<'a> {
    copy: &'a Archive,
    newest: Manifest,
}

impl<'a> Spare<'a> {
    /// Fails if `copy` is another archive than what is left of `archive`.
    pub(super) fn open(archive: &Archive, copy: &'a Archive) -> Result<Self> {
        let newest = manifests::highest(copy)?.0;
        let ids = match manifests::highest(archive).ignore_damage()? {
            Some((own, _)) => vec![own.archive_id],
            None => roots(archive)?.iter().map(|root| root.archive_id).collect(),
        };
        archive.refuse_bundle()?;
        if !ids.is_empty() && !ids.contains(&newest.archive_id) {
            return Err(
                Cause::NotACopy { archive: archive.to_string(), copy: copy.to_string() }.into()
            );
        }
        Ok(Self { copy, newest })
    }

    /// Gives the newest manifest both its files again: from the other one, or from the copy if that
    /// has the very generation that is lost.
    pub(super) fn mend_manifest(&self, scrub: &mut Scrub<'_>) -> Result<()> {
        let archive = &scrub.context.archive.clone();
        let own = manifests::highest(archive).ignore_damage()?.map(|(own, _)| own);
        let lost =
            own.as_ref().map(|own| vanished::generation(archive, own)).transpose()?.flatten();
        let manifest = match own {
            Some(own) if lost.is_none() => own,
            own => {
                let written = roots(archive)?.iter().map(|root| root.generation).max();
                let listed = Listing::read(archive)?.highest();
                let last = listed.max(written).max(lost);
                // Without a manifest or its file, nothing shows that no commit followed.
                let is_certain = own.is_some() || listed == Some(self.newest.generation);
                let follows = own.is_none_or(|own| self.newest.descends_from(&own) != Some(false));
                if last > Some(self.newest.generation)
                    || !follows
                    || self.newest.undescribed().next().is_some()
                {
                    return Ok(());
                }
                if !is_certain {
                    scrub.tell(&RepairNote::AsOfCopy { generation: self.newest.generation });
                }
                self.newest.clone()
            }
        };
        for copy in ManifestCopy::BOTH {
            let path = copy.path(manifest.generation);
            if manifests::read_file(archive, &path, manifest.generation)
                .ignore_damage()?
                .flatten()
                .is_none()
            {
                let bytes = commit::bytes_of(archive, &manifest);
                archive.delete(&path)?;
                if let Err(error) | Ok(Published::Unconfirmed(error)) =
                    archive.store().publish(&path, &bytes)
                {
                    return Err(archive.io(&path, "create", error));
                }
                scrub.tell(&RepairNote::Restored { path });
            }
        }
        Ok(())
    }

    /// Puts back each damaged data file of `base` and its history that the copy has sound.
    /// Returns the copy's layers, for the damage that is left.
    pub(super) fn mend_data(&self, scrub: &mut Scrub<'_>, base: &Manifest) -> Result<Vec<Layer>> {
        let (archive, layers) = (scrub.context.archive.clone(), self.layers()?);
        let mut spares = HashMap::new();
        for layer in &layers {
            let items = Item::all_of(layer).ignore_damage()?.into_iter().flatten();
            spares.extend(items.map(|item| (item.id(), item)));
        }
        // A layer that has been put back may show damage in its parts.
        loop {
            scrub.examine(&base.kept, base)?;
            scrub.check_layers(&base.layers)?;
            let names = scrub.damage.keys().filter_map(|path| path.rsplit('/').next());
            let damaged: Vec<_> = names.filter_map(FileId::from_name).collect();
            let mut has_mended = false;
            for file in damaged {
                // Checked first, since on some stores the damaged file goes before the new one is whole.
                if let Some(item) = spares.remove(&file)
                    && item.check(self.copy).ignore_damage()?.is_some()
                {
                    item.copy(self.copy, &archive, &|_| {})?;
                    scrub.forget(file);
                    scrub.tell(&RepairNote::Restored { path: file.path() });
                    has_mended = true;
                }
            }
            if !has_mended {
                return Ok(layers);
            }
        }
    }

    /// Those of every generation that the copy keeps, as far as they can be read, newest first.
    fn layers(&self) -> Result<Vec<Layer>> {
        let (context, mut seen) = (ReadContext::for_checking(self.copy), HashSet::new());
        let mut layers = Vec::new();
        for kept in self.newest.history().rev() {
            let manifest = manifests::read_kept(self.copy, &self.newest, &kept).ignore_damage()?;
            for layer in manifest.iter().flat_map(|it| &it.layers).filter(|it| seen.insert(it.id)) {
                layers.extend(Layer::open(&context, layer).ignore_damage()?);
            }
        }
        Ok(layers)
    }
}

/// Of every layer that can be read.
fn roots(archive: &Archive) -> Result<Vec<Root>> {
    let context = ReadContext::for_checking(archive);
    let layers = archive.data_files()?.into_iter().filter(|(id, _)| id.kind == FileKind::Layer);
    let read = |id, len| Root::read(&DataFile::open(&context, id, len)?);
    layers.filter_map(|(id, file)| read(id, file.size).ignore_damage().transpose()).collect()
}

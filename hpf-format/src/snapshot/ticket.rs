//! Lets a reader, and its copies in other processes, outlive the small files of its generation.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Snapshot, cached_context};
use crate::error::IgnoreDamage;
use crate::format::{Fields, FileId, FileKind, Manifest, Put};
use crate::history::manifests;
use crate::io::ReadContext;
use crate::layer::Layer;
use crate::store::Bytes;
use crate::util::in_parallel;
use crate::{Archive, Error, Result};

impl Snapshot {
    /// Keeps the small parts, which later commits may fold and delete at any moment. Small layers
    /// are kept anyway, and commits leave larger files for a day.
    pub(crate) fn pin(&self) -> Result<()> {
        let layers = self.layers.iter().filter(|layer| layer.reference.part_list().is_none());
        let parts =
            layers.flat_map(|layer| (0..layer.root.part_count).map(move |part| (layer, part)));
        // Damage is for the gets that need that part to report.
        let pin = |(layer, part): &(&Arc<Layer>, u32)| layer.pin(*part).ignore_damage();
        in_parallel(self.archive().concurrency(), &parts.collect::<Vec<_>>(), pin).map(drop)
    }

    /// For reading the same files, the small ones that this keeps too, with no lock in common.
    pub(crate) fn separate_context(&self) -> Arc<ReadContext> {
        let pinned = self.layers.iter().flat_map(|layer| layer.pinned());
        let carried = pinned.map(|(id, bytes)| (id, Bytes::copy_from_slice(bytes)));
        cached_context(self.archive(), &self.manifest, carried.collect())
    }

    /// Opens another generation, without fetching again the small layers that it shares with this.
    pub(crate) fn open_later(&self, manifest: Manifest) -> Result<Self> {
        let is_shared = |layer: &&Arc<Layer>| {
            self.context.makes_requests() && manifest.layers.contains(&layer.reference)
        };
        let pinned = self.layers.iter().filter(is_shared).flat_map(|layer| layer.pinned());
        let carried = pinned.map(|(id, bytes)| (id, Bytes::copy_from_slice(bytes))).collect();
        Self::open_in(manifests::read_context(self.archive(), &manifest, carried), manifest)
    }

    /// The generation's description and the small files that this keeps, for [`Self::resume`].
    pub(crate) fn ticket(&self, with_files: bool) -> Vec<u8> {
        let own = self.manifest.as_kept();
        let alone = own.state().map(|state| self.manifest.of_kept(&own, state).encode());
        let mut ticket = Vec::new();
        ticket.put_bytes(&alone.unwrap_or_default());
        for (id, bytes) in
            self.layers.iter().filter(|_| with_files).flat_map(|layer| layer.pinned())
        {
            ticket.push((id.kind == FileKind::Part).into());
            id.encode(&mut ticket);
            ticket.put_bytes(bytes);
        }
        ticket
    }

    /// Also says whether the ticket had any files.
    pub(crate) fn resume(archive: &Archive, ticket: &[u8]) -> Result<(Self, bool)> {
        let (mut fields, mut carried) = (Fields(ticket), HashMap::new());
        let mut decode = || {
            let manifest = Manifest::decode(fields.bytes()?).ok()?;
            while let Some(is_part) = fields.u8() {
                let kind = if is_part == 1 { FileKind::Part } else { FileKind::Layer };
                carried.insert(
                    FileId::decode(&mut fields, kind)?,
                    Bytes::copy_from_slice(fields.bytes()?),
                );
            }
            Some(manifest)
        };
        let manifest = decode()
            .ok_or_else(|| Error::invalid(archive, "not a ticket from this version of hpf"))?;
        let newest = manifests::newest(archive)?;
        if newest.archive_id != manifest.archive_id {
            return Err(Error::conflict(archive, "another archive has replaced it")
                .with_hint("open it afresh"));
        }
        if newest.erased > manifest.erased {
            return Err(archive.expired(manifest.generation));
        }
        let has_files = !carried.is_empty();
        Ok((Self::open_in(cached_context(archive, &manifest, carried), manifest)?, has_files))
    }
}

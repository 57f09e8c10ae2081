//! One generation, with its layers open, and the pipeline that every read of it goes through:
//!
//! ```text
//! names, positions or nodes --locate--> candidates --fetch--> records --decode--> checked bytes
//! ```
//!
//! `lookup.rs` has the first two stages for one name, and `batch.rs` runs each for many entries at a
//! time. `fetched.rs` has the last.

mod batch;
mod cursor;
mod fetched;
mod filter;
mod found;
mod info;
mod links;
mod liveness;
mod lookup;
mod node;
mod preload;
pub(crate) mod tally;
mod ticket;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub(crate) use batch::{Batches, Lead, NamedFiles};
pub(crate) use cursor::{EntryCursor, Nodes, Span};
pub use fetched::Fetched;
pub(crate) use fetched::{contents, decode_ahead};
pub(crate) use found::{FileRecord, Found};
pub use info::Info;
pub(crate) use liveness::PartUse;
pub(crate) use lookup::{Candidate, reading};
pub use node::Node;

use self::filter::SmallLayers;
use self::preload::Preloaded;
use crate::format::{FileId, Manifest};
use crate::history::manifests;
use crate::io::ReadContext;
use crate::layer::{Layer, Rows};
use crate::store::Bytes;
use crate::util::in_parallel;
use crate::{Archive, Result};

pub(crate) struct Snapshot {
    pub(crate) context: Arc<ReadContext>,
    pub(crate) manifest: Manifest,
    /// Stands for its commit and its layers, which an erasure can change.
    pub(crate) id: u64,
    /// Oldest first.
    pub(crate) layers: Vec<Arc<Layer>>,
    small: SmallLayers,
    preloaded: OnceLock<Preloaded>,
}

impl Snapshot {
    pub(crate) fn open(archive: &Archive, manifest: Manifest) -> Result<Self> {
        Self::open_in(manifests::read_context(archive, &manifest, HashMap::new()), manifest)
    }

    /// The same through the archive's disk cache, if it has one.
    pub(crate) fn open_cached(archive: &Archive, manifest: Manifest) -> Result<Self> {
        Self::open_in(cached_context(archive, &manifest, HashMap::new()), manifest)
    }

    fn open_in(context: Arc<ReadContext>, manifest: Manifest) -> Result<Self> {
        let layers = in_parallel(context.archive.concurrency(), &manifest.layers, |reference| {
            let layer = Layer::open(&context, reference)?;
            if layer.root.seed != manifest.seed {
                return Err(layer.file.damaged("belongs to another archive"));
            }
            Ok(Arc::new(layer))
        })?;
        Ok(Self {
            context,
            id: manifest
                .layers
                .iter()
                .fold(manifest.commit, |id, layer| crate::index::hash(&layer.id.key(0), id)),
            manifest,
            small: SmallLayers::new(&layers),
            layers,
            preloaded: OnceLock::new(),
        })
    }

    pub(crate) fn preload(&self) -> Result<()> {
        if self.preloaded.get().is_none()
            && let Some(table) = Preloaded::build(self)?
        {
            self.preloaded.get_or_init(|| table);
        }
        Ok(())
    }

    pub(crate) fn archive(&self) -> &Archive {
        &self.context.archive
    }

    pub(crate) fn rows(&self, from: &[u8]) -> Result<Rows> {
        Rows::of(&self.layers, from)
    }

    /// How many of the oldest layers this has in common with `other`.
    pub(crate) fn shared_layers(&self, other: &Self) -> usize {
        self.manifest
            .layers
            .iter()
            .zip(&other.manifest.layers)
            .take_while(|(ours, theirs)| ours.id == theirs.id)
            .count()
    }
}

fn cached_context(
    archive: &Archive,
    manifest: &Manifest,
    carried: HashMap<FileId, Bytes>,
) -> Arc<ReadContext> {
    manifests::read_context(archive, manifest, carried).with_disk_cache(manifest.archive_id)
}

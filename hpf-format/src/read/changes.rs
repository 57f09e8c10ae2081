//! What changed: between two generations, and to one name over the whole history.

use std::collections::HashMap;
use std::sync::Arc;

use crate::format::Manifest;
use crate::history::manifests;
use crate::layer::Layer;
use crate::util::in_parallel;
use crate::{Archive, Cause, Changes, Diff, Generation, Reader, Result, name};

impl Reader {
    /// The files and links that differ in `other`, in their content, mode, time, owner or attributes.
    ///
    /// It takes time by what the commits between the two have written, whatever else they hold.
    ///
    /// ```
    /// use hpf_format::{Change, Reader, Writer};
    ///
    /// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
    /// let mut writer = Writer::open(&archive)?;
    /// writer.put("a", b"1")?;
    /// writer.commit()?;
    /// let before = Reader::open(&archive)?;
    /// writer.put("b", b"2")?;
    /// writer.commit()?;
    ///
    /// let differences = before.diff(&Reader::open(&archive)?)?.collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!((differences[0].change(), &*differences[0].name), (Change::Added, &b"b"[..]));
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn diff(&self, other: &Self) -> Result<Diff> {
        Diff::new(&self.snapshot().layers, &other.snapshot().layers, b"")
    }
}

impl Archive {
    /// The generations of the [log](Self::log) that changed the file or link called `name`, or any
    /// below it. Their `changes` count only those. It is an error if no kept generation has any.
    pub fn log_of(&self, name: impl AsRef<[u8]>) -> Result<Vec<Generation>> {
        let name = name::normalize(name.as_ref())?;
        let log = manifests::with_newest(self, |newest| {
            let (mut log, mut before) = (Vec::new(), Vec::new());
            for kept in newest.history() {
                let layers =
                    self.open_layers(&manifests::read_kept(self, &newest, &kept)?, &before)?;
                let changes = Diff::new(&before, &layers, &name)?.into_changes()?;
                if changes != Changes::default() {
                    let includes_expired =
                        kept.generation > 1 && newest.keeps(kept.generation - 1).is_none();
                    log.push(Generation {
                        changes,
                        includes_expired,
                        ..self.describe(&newest, &kept)?
                    });
                }
                before = layers;
            }
            Ok(log)
        })?;
        if log.is_empty() {
            return Err(Cause::NoEntry { archive: self.to_string(), name: name.into() }.into());
        }
        Ok(log.into_iter().rev().collect())
    }

    /// The layers of `manifest`, of which those among `open` are not opened again.
    fn open_layers(&self, manifest: &Manifest, open: &[Arc<Layer>]) -> Result<Vec<Arc<Layer>>> {
        let context = manifests::read_context(self, manifest, HashMap::new());
        in_parallel(self.concurrency(), &manifest.layers, |wanted| {
            match open.iter().find(|layer| layer.reference.id == wanted.id) {
                Some(layer) => Ok(layer.clone()),
                None => Layer::open(&context, wanted).map(Arc::new),
            }
        })
    }
}

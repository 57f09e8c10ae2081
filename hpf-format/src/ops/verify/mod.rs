//! Reports every damaged file and entry, and changes nothing.

pub(crate) mod damaged_entries;
pub(crate) mod scrub;

use std::collections::{BTreeSet, HashSet};
use std::num::NonZero;

use self::damaged_entries::{EntryState, each_entry_in, layers_above};
use self::scrub::{Scrub, ScrubbedGeneration};
use crate::format::{FileId, LayerRef, Manifest, ManifestCopy};
use crate::history::{manifests, vanished};
use crate::layer::Layer;
use crate::{Archive, At, Damage, ErrorKind, Event, Result};

/// Options for [`Archive::verify`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Check only this generation.
    pub at: Option<At>,
    /// By default one for each core, up to 48.
    pub threads: Option<NonZero<usize>>,
}

/// The totals of a verification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// Generations checked.
    pub generations: u64,
    /// Bytes of parts and layers checked.
    pub bytes: u64,
    /// Files of the archive that are damaged. If there are none, all is well.
    pub damaged_files: u64,
    /// Entries, and older versions of entries, that cannot be read.
    pub damaged_entries: u64,
}

impl Archive {
    /// Checks every byte that the kept generations use.
    ///
    /// Damage is reported through [`Event::Damage`] and the totals. It is an error only if not
    /// even the newest manifest can be read.
    pub fn verify(
        &self,
        options: &VerifyOptions,
        mut on_event: impl FnMut(Event<'_>),
    ) -> Result<Verification> {
        let mut scrub = Scrub::new(self, options.threads, &mut on_event);
        let mut newest = manifests::highest(self)?.0;
        // A file that expired during the scrub looks lost. So damage counts only if a manifest
        // read after it was seen still needs that file.
        let generations = loop {
            let known = scrub.damage.len();
            let history = match &options.at {
                Some(at) => vec![at.resolve(self, &newest)?],
                None => newest.history().collect(),
            };
            let generations = scrub.examine(&history, &newest)?;
            if scrub.damage.len() == known || damaged_paths(&scrub, &generations).is_empty() {
                break generations;
            }
            newest = manifests::highest(self)?.0;
        };

        let mut paths = damaged_paths(&scrub, &generations);
        if options.at.is_none()
            && let Some(generation) = vanished::generation(self, &newest)?
        {
            let path = ManifestCopy::First.path(generation);
            scrub.damage.insert(path.clone(), vanished::error(self, generation, &newest));
            paths.insert(path);
        }
        let mut totals = Verification {
            generations: generations.len() as u64,
            bytes: scrub.checked.values().sum(),
            damaged_files: paths.len() as u64,
            damaged_entries: 0,
        };
        for (path, error) in scrub.damage.iter().filter(|(path, _)| paths.contains(*path)) {
            (scrub.on_event)(Event::Damage(&Damage::File {
                path: path.clone(),
                problem: error.to_string(),
            }));
        }
        for layer in distinct_layers(&generations) {
            totals.damaged_entries += report_entries(&mut scrub, layer, &newest)?;
        }
        Ok(totals)
    }
}

/// The layers of `generations`, each once.
pub(crate) fn distinct_layers(
    generations: &[ScrubbedGeneration],
) -> impl Iterator<Item = &LayerRef> {
    let mut seen = HashSet::new();
    let layers = generations
        .iter()
        .filter_map(|found| found.manifest.as_ref())
        .flat_map(|manifest| &manifest.layers);
    layers.filter(move |layer| seen.insert(layer.id))
}

pub(crate) fn damaged_paths(
    scrub: &Scrub<'_>,
    generations: &[ScrubbedGeneration],
) -> BTreeSet<String> {
    let files =
        distinct_layers(generations).flat_map(|layer| scrub.damaged_files(layer)).map(FileId::path);
    files.chain(generations.iter().flat_map(|found| found.bad_copies.clone())).collect()
}

/// Names the unreadable entries of one layer, as far as its catalog can be read, and counts them.
fn report_entries(scrub: &mut Scrub<'_>, reference: &LayerRef, newest: &Manifest) -> Result<u64> {
    let (damaged, mut count) = (scrub.damaged_files(reference), 0);
    if damaged.is_empty() {
        return Ok(0);
    }
    let reported = Layer::open(&scrub.context, reference).and_then(|layer| {
        each_entry_in(&layer, &damaged, layers_above(reference.id, newest), |name, state| {
            if let EntryState::Lost { is_current, record, .. } = state
                && scrub.reported.insert((record, name.into()))
            {
                count += 1;
                (scrub.on_event)(Event::Damage(&Damage::Entry { name: name.to_vec(), is_current }));
            }
            Ok(())
        })
    });
    match reported {
        Err(error) if error.kind() != ErrorKind::Damaged || !damaged.contains(&reference.id) => {
            Err(error)
        }
        _ => Ok(count),
    }
}

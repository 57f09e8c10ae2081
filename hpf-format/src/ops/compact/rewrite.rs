//! Repacks the parts that a plan has chosen, and merges the layers into one.

use std::collections::HashSet;

use super::CompactOptions;
use super::plan::Plan;
use crate::format::{FileId, MIN_SHARED_SIZE, Manifest, Totals};
use crate::io::Uploads;
use crate::layer::{Built, Merge};
use crate::snapshot::tally::Tally;
use crate::snapshot::{EntryCursor, Snapshot};
use crate::util::Pool;
use crate::write::Packer;
use crate::{Event, Node, Result};

/// One generation, as its `kept_layers` and one more.
pub(crate) struct Rewritten {
    pub(crate) built: Built,
    pub(super) kept_layers: usize,
    pub(crate) totals: Totals,
    /// The parts of that generation, whether or not the layer still uses them.
    pub(super) old_parts: HashSet<FileId>,
}

/// Returns `None` if `base` is compact already. The new files go to `uploads`, which may be another archive's.
pub(crate) fn rewrite(
    base: &Snapshot,
    next: &Manifest,
    options: &CompactOptions,
    pool: &Pool,
    uploads: &mut Uploads,
    on_event: &mut dyn FnMut(Event<'_>),
) -> Result<Option<Rewritten>> {
    let Some(Plan { kept_layers, rewritten, bytes: total, drops_removals }) =
        Plan::new(base, options)?
    else {
        return Ok(None);
    };
    let tables = base.layers.iter().map(|layer| layer.part_table()).collect::<Result<Vec<_>>>()?;
    let part_of = |node: &Node| {
        let part = tables[usize::from(node.layer)].get(node.row.place.part as usize);
        part.map(|part| part.id).filter(|id| node.row.has_record() && rewritten.contains(id))
    };
    let nodes = EntryCursor::new(base, b"")?.into_nodes().take_while(|_| !rewritten.is_empty());
    let nodes = nodes.filter(|node| node.as_ref().map_or(true, |node| part_of(node).is_some()));

    let mut packer = Packer::new(uploads.hand_over(), next.settings, pool, None);
    let (mut done, mut originals, may_share) =
        (0, base.archive().spill_map(), base.has_references());
    for node in base.prefetch_nodes(nodes, |_| true, false) {
        let node @ Node { name, row, .. } = &node?;
        let key = part_of(node)
            .filter(|_| may_share && row.totals().bytes >= MIN_SHARED_SIZE)
            .map(|part| part.key(row.place.offset));
        // The packer would find that the content is the same, but only after reading it again.
        if let Some([original]) = key.map(|key| originals.get(&key)).transpose()?.flatten() {
            packer.share_original(name, row, original)?;
            continue;
        }
        packer.copy(name, row, &base.record_of(node)?)?;
        if let Some(key) = key {
            originals.insert(&key, [packer.mark_original()?])?;
        }
        done += row.place.total_len();
        on_event(Event::Progress { done: total.min(done), total });
    }
    let staged = uploads.take_back(packer.finish()?);

    let merge = Merge {
        layers: &base.layers[kept_layers..],
        staged: &[&staged],
        drop_removals: drops_removals,
        ..Merge::default()
    };
    let below = Manifest { layers: base.manifest.layers[..kept_layers].to_vec(), ..next.clone() };
    let (built, mut totals) = (merge.write(&below, uploads, pool)?, base.manifest.totals);
    if kept_layers == 0 {
        totals = built.totals;
    } else {
        totals = totals.plus(Tally::of_staged(&staged, base)?.totals);
        totals.stored = totals.stored.wrapping_add(built.stored_change);
    }
    let old_parts = tables.iter().flatten().map(|part| part.id).collect();
    Ok(Some(Rewritten { built, kept_layers, totals, old_parts }))
}

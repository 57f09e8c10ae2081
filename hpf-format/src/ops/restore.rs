//! Makes an earlier generation current again.

use crate::error::IgnoreDamage;
use crate::history::manifests;
use crate::snapshot::{Diff, Snapshot};
use crate::{Archive, At, Commit, Operation, Result};

impl Archive {
    /// Commits a generation with the same entries as the one `at`. No data is copied.
    pub fn restore(&self, at: &At) -> Result<Commit> {
        self.commit_manifest(|base| {
            let kept = at.resolve(self, base)?;
            let wanted = Snapshot::open(self, manifests::read_kept(self, base, &kept)?)?;
            if wanted.manifest.layers == base.layers {
                return Ok(None);
            }
            let mut next = base.successor(Operation::Restore)?;
            next.layers.clone_from(&wanted.manifest.layers);
            next.totals = wanted.manifest.totals;
            next.era += 1;
            next.needs_purge = true;
            let changes = Snapshot::open(self, base.clone())
                .and_then(|base| Diff::new(&base.layers, &wanted.layers, b"")?.into_changes());
            // Going back is a way out of damage, so it must not depend on counting through it.
            next.changes = changes.ignore_damage()?.unwrap_or_default();
            Ok(Some(next))
        })
    }
}

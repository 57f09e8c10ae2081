//! Cuts a generation's files into ranges of names, for workers that each read one.

use super::Tree;
use crate::{Pattern, Result};

/// What a file costs its reader beside its bytes, so that a range of tiny ones is not endless.
const FILE_COST: u64 = 256;

impl<'a> Tree<'a> {
    /// Cuts the [`files`](Self::files) into runs of about `len` stored bytes, and returns the first name
    /// of each. This reads no content.
    pub fn split(
        self,
        prefix: &[u8],
        pattern: Option<&'a Pattern>,
        len: u64,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut starts, mut room) = (Vec::new(), 0u64);
        for file in self.files(prefix, pattern, b"")? {
            let file = file?;
            let cost = FILE_COST.saturating_add(file.row.place.total_len());
            if cost > room {
                room = len;
                starts.push(file.name);
            }
            room = room.saturating_sub(cost);
        }
        Ok(starts)
    }
}

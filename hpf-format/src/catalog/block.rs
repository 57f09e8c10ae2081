//! The envelope of a catalog's blocks and nodes, and the pointers to them.

use crate::error::IgnoreDamage;
use crate::format::{Codec, Fields, MAX_DATA_FILE_LEN, MAX_ROWS, Put, codec, unseal};
use crate::io::{BATCH_LEN, DataFile};
use crate::store::Access;
use crate::{Corruption, Result};

/// A block or node is closed once it holds this many bytes. Tests get deep trees from few names.
pub(super) const TARGET_LEN: usize =
    if cfg!(any(test, all(fuzzing, feature = "testing"))) { 150 } else { 32 << 10 };

/// The most that a block or node may hold, or take up.
const MAX_LEN: u64 = 128 << 10;

const MAX_HEIGHT: u64 = 40;

/// Points at a block or a node.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pointer {
    pub(super) offset: u64,
    pub(super) len: u64,
    /// The files and links below it.
    pub(super) entries: u64,
}

impl Pointer {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varints([self.offset, self.len, self.entries]);
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            offset: fields.up_to(MAX_DATA_FILE_LEN)?,
            len: fields.up_to(MAX_LEN)?,
            entries: fields.up_to(MAX_ROWS)?,
        })
    }

    pub(super) fn range(&self) -> std::ops::Range<u64> {
        self.offset..self.offset + self.len
    }

    /// Replaces `out` with what this points at.
    pub(super) fn read(&self, file: &DataFile, access: Access, out: &mut Vec<u8>) -> Result<()> {
        if access == Access::Random {
            file.will_need(self.range());
        }
        let sealed = file.read(self.range(), access)?;
        out.clear();
        let mut open = || {
            let mut fields = Fields(unseal(&sealed, file.id().salt().wrapping_add(self.offset))?);
            match (fields.u8()?.try_into().ok()?, fields.up_to(MAX_LEN)?) {
                (Codec::Stored, _) => out.extend_from_slice(fields.0),
                (Codec::Zstd, len) => codec::decompress(fields.0, len as usize, None, out)?,
                _ => return None,
            }
            Some(())
        };
        open().ok_or_else(|| self.damaged(file))
    }

    pub(super) fn damaged(&self, file: &DataFile) -> crate::Error {
        file.damaged(Corruption::BadCatalogBlock { offset: self.offset })
    }
}

/// Compresses `content` into an envelope that lacks only its checksum, which needs its offset.
pub(super) fn wrap(content: &[u8]) -> Vec<u8> {
    let mut scratch = Vec::new();
    let compressed = codec::compress(content, 3, None, &mut scratch);
    let mut envelope = vec![if compressed.is_some() { Codec::Zstd } else { Codec::Stored } as u8];
    envelope.put_varint(content.len() as u64);
    envelope.extend_from_slice(compressed.unwrap_or(content));
    envelope
}

/// What a layer's root says about its catalog.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CatalogRoot {
    /// The levels of nodes above the blocks.
    pub(super) height: usize,
    pub(super) top: Pointer,
}

impl CatalogRoot {
    /// Fetches the start of the catalog, for a scan of all of it.
    pub(crate) fn read_ahead(&self, file: &DataFile) -> Result<()> {
        let end = self.top.range().end.min(BATCH_LEN / 4);
        file.read_ahead(0..end, end, Access::Random).ignore_damage().map(drop)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.height as u64);
        self.top.encode(out);
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self { height: fields.up_to(MAX_HEIGHT)? as usize, top: Pointer::decode(fields)? })
    }
}

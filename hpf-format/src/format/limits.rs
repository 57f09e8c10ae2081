//! The bounds on everything that is stored, shared by writers and parsers.
//!
//! `spec/limits.md` and `docs/limits.md` state each of them.

/// Bytes in a name or a link target.
pub(crate) const MAX_NAME_LEN: usize = 4096;

/// Bytes of content in a frame, and in the largest file that is a single record.
pub(crate) const FRAME_SIZE: usize = 1 << 20;

/// Bytes in an entry's owner and extended attributes. With a link's target, a row stays under 64 KiB.
pub(crate) const MAX_ATTRIBUTES_LEN: usize = 56 << 10;

/// Dictionaries in one part.
pub(crate) const MAX_DICTIONARIES: usize = 16;

/// Bytes in one file.
pub(crate) const MAX_FILE_SIZE: u64 = 1 << 42;

/// Bytes in one record: the frame table of the largest file, and room for its header.
pub(crate) const MAX_RECORD_LEN: u64 = (32 << 20) + (16 << 10);

/// Bytes in a part or a layer file.
pub(crate) const MAX_DATA_FILE_LEN: u64 = 1 << 43;

/// Names in one layer, removals included.
pub(crate) const MAX_ROWS: u64 = u32::MAX as u64;

/// Parts in one layer.
pub(crate) const MAX_PARTS: u64 = 1 << 20;

/// Layers in one generation.
pub(crate) const MAX_LAYERS: u64 = 256;

/// Layers in all the kept generations, each counted as often as it is used.
pub(crate) const MAX_LAYERS_IN_HISTORY: usize = 1 << 19;

/// Hash bits that select a shard.
pub(crate) const MAX_DEPTH: u32 = 20;

/// Bytes in a manifest, and in the root of a layer.
pub(crate) const MAX_MANIFEST_LEN: u64 = 16 << 20;

/// Generation numbers, and the other counters that only grow.
pub(crate) const MAX_COUNTER: u64 = 1 << 62;

/// Tags in an archive.
pub(crate) const MAX_TAGS: usize = 10_000;

/// Bytes in a tag.
pub(crate) const MAX_TAG_LEN: usize = 128;

/// Bytes in a commit's message. With the longest history, the manifest stays within its limit.
pub(crate) const MAX_MESSAGE_LEN: usize = 1024;
/// Links followed by one get, as on Linux.
pub(crate) const MAX_LINK_HOPS: usize = 40;

//! The small structures on disk, and nothing about where they are kept. `spec/` describes each.
//!
//! Parsers here take any bytes and return `None` for those that are not well formed; the caller,
//! which knows the file, turns that into an error.

pub(crate) mod attributes;
mod block;
pub(crate) mod bundle;
pub(crate) mod codec;
mod content;
mod dictionaries;
mod file_id;
mod limits;
pub(crate) mod manifest;
mod manifest_path;
pub(crate) mod metadata;
pub mod name;
pub(crate) mod part;
pub(crate) mod pattern;
pub(crate) mod record;
mod row;
pub(crate) mod settings;
pub(crate) mod totals;
pub(crate) mod wire;

pub(crate) use block::{BlockReader, BlockWriter, NameBuffer, next_name};
pub(crate) use codec::Codec;
pub(crate) use content::{Digest, FrameDigests, MIN_SHARED_SIZE, content_key};
pub(crate) use dictionaries::Dictionaries;
pub(crate) use file_id::{DATA_FOLDER, FileId, FileKind, encode_ids};
pub(crate) use limits::{
    FRAME_SIZE, MAX_ATTRIBUTES_LEN, MAX_COUNTER, MAX_DATA_FILE_LEN, MAX_DEPTH, MAX_DICTIONARIES,
    MAX_FILE_SIZE, MAX_LAYERS, MAX_LAYERS_IN_HISTORY, MAX_LINK_HOPS, MAX_MANIFEST_LEN,
    MAX_MESSAGE_LEN, MAX_NAME_LEN, MAX_PARTS, MAX_RECORD_LEN, MAX_ROWS, MAX_TAG_LEN, MAX_TAGS,
};
pub(crate) use manifest::{
    Hold, Kept, LayerRef, Manifest, NO_GENERATION, RECENT_COMMITS, SMALL_LAYER, Unreadable, VERSION,
};
pub(crate) use manifest_path::{MANIFEST_FOLDER, ManifestCopy};
pub(crate) use metadata::{Timestamp, millis};
pub(crate) use part::{DictionaryRef, HEADER_LEN, PartInfo, SMALL_PART};
pub(crate) use record::{Body, Layout, MAX_LENGTHS_LEN, RecordType, listed_frames};
pub(crate) use row::{Place, Row, RowCoder, source_id};
pub(crate) use totals::Totals;
pub(crate) use wire::{CHECKSUM_LEN, Fields, Put, unseal};

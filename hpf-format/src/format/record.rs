//! Records, the pieces that a part is made of.
//!
//! A record describes itself, so the parts alone are enough to rebuild everything else. Its
//! checksum is tied to its place, so that it passes nowhere else.
//!
//! A file of more than [`FRAME_SIZE`] is a run of frame records followed by the record that names it and lists them.

use super::codec::Codec;
use super::wire::{CHECKSUM_LEN, Fields, Put, unseal_tied};
use crate::format::{FRAME_SIZE, MAX_FILE_SIZE, MAX_NAME_LEN, MAX_RECORD_LEN, Timestamp};
use crate::{Kind, Metadata};

const TYPE_MASK: u8 = 0b111;
const CODEC_SHIFT: u8 = 3;
const HAS_NANOS: u8 = 1 << 5;
const HAS_MODE: u8 = 1 << 6;
const IS_TIED: u8 = 1 << 7;

/// Enough bytes to learn the length of any record.
pub(crate) const MAX_LENGTHS_LEN: usize = 32;

/// Bytes for each frame in a large file's record: its length and its checksum.
pub(crate) const FRAME_ENTRY_LEN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::TryFrom)]
#[try_from(repr)]
#[repr(u8)]
pub(crate) enum RecordType {
    /// Rows that have no record of their own, or some of the part table that they refer to.
    Group = 0,
    File = 1,
    Link = 2,
    Folder = 3,
    Removal = 4,
    LargeFile = 5,
    Frame = 6,
    Dictionary = 7,
}

impl RecordType {
    pub(crate) fn of_file(size: u64) -> Self {
        if size > FRAME_SIZE as u64 { Self::LargeFile } else { Self::File }
    }

    /// A frame table or a part table vouches for the others, wherever they lie.
    #[inline]
    pub(crate) fn needs_tie(self) -> bool {
        !matches!(self, Self::Frame | Self::Dictionary)
    }

    #[inline]
    pub(crate) fn kind(self) -> Option<Kind> {
        match self {
            Self::File | Self::LargeFile => Some(Kind::File),
            Self::Link => Some(Kind::Link),
            Self::Folder => Some(Kind::Folder),
            Self::Group | Self::Removal | Self::Frame | Self::Dictionary => None,
        }
    }
}

/// A record's content as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) codec: Codec,
    pub(crate) stored: &'a [u8],
    /// The length of the content once decoded; for a large file, of all its frames.
    pub(crate) size: u64,
}

impl<'a> Body<'a> {
    pub(crate) fn plain(stored: &'a [u8]) -> Self {
        Self { codec: Codec::Stored, stored, size: stored.len() as u64 }
    }
}

/// What the checksum of a tied record is combined with, in the part whose salt this is.
#[inline(always)]
pub(crate) fn tie(salt: u64, offset: u64) -> u32 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    ((salt.wrapping_mul(ODD).rotate_left(32) ^ offset).wrapping_mul(ODD) >> 32) as u32
}

/// Ties a record to a place, or frees it from that same place.
#[inline]
pub(crate) fn toggle_tie(record: &mut [u8], tie: u32) {
    if let Some(checksum) = record.last_chunk_mut() {
        *checksum = (u32::from_le_bytes(*checksum) ^ tie).to_le_bytes();
    }
}

/// Appends a record. `metadata` is given exactly if the type has a [`Kind`].
///
/// One that needs a tie is yet to be given its place, by [`toggle_tie`].
pub(crate) fn encode(
    record_type: RecordType,
    name: &[u8],
    metadata: Option<&Metadata>,
    body: Body<'_>,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    let tied = if record_type.needs_tie() { IS_TIED } else { 0 };
    out.push(record_type as u8 | (body.codec as u8) << CODEC_SHIFT | tied);
    out.push(0);
    out.put_varint(name.len() as u64);
    out.put_varint(body.stored.len() as u64);
    out.extend_from_slice(name);
    let details_start = out.len();
    if has_size(record_type, body.codec) {
        out.put_varint(body.size);
    }
    if let Some(metadata) = metadata {
        out.put_signed(metadata.mtime.secs);
        if metadata.mtime.nanos != 0 {
            out[start] |= HAS_NANOS;
            out.put_u32(metadata.mtime.nanos);
        }
        if metadata.mode != metadata.kind.usual_mode() {
            out[start] |= HAS_MODE;
            out.put_u16(metadata.mode);
        }
    }
    out[start + 1] = (out.len() - details_start) as u8;
    out.extend_from_slice(body.stored);
    out.seal(start, 0);
}

#[inline]
fn has_size(record_type: RecordType, codec: Codec) -> bool {
    codec != Codec::Stored || record_type == RecordType::LargeFile
}

/// Where the fields of a record lie. It borrows nothing, so it can travel with owned bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) record_type: RecordType,
    codec: Codec,
    flags: u8,
    name_start: u8,
    details_len: u8,
    name_len: u16,
    body_len: u32,
    size: u64,
}

impl Layout {
    /// Reads the leading lengths and checks nothing else.
    #[inline(always)]
    pub(crate) fn peek(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        // Zeros are no record.
        let flags = fields.u8().filter(|flags| flags & (TYPE_MASK | IS_TIED) != 0)?;
        let details_len = fields.u8()?;
        let name_len = fields.up_to(MAX_NAME_LEN as u64)? as u16;
        let body_len = fields.up_to(MAX_RECORD_LEN)? as u32;
        Some(Self {
            record_type: (flags & TYPE_MASK).try_into().ok()?,
            codec: (flags >> CODEC_SHIFT & 0b11).try_into().ok()?,
            flags,
            name_start: (bytes.len() - fields.0.len()) as u8,
            details_len,
            name_len,
            body_len,
            size: body_len.into(),
        })
    }

    /// Checks the record that `bytes` start with. The other methods take these same bytes.
    #[inline(always)]
    pub(crate) fn check(bytes: &[u8], tie: u32) -> Option<Self> {
        Self::parse(bytes).filter(|layout| layout.has_right_checksum(bytes, tie))
    }

    #[inline(always)]
    pub(crate) fn has_right_checksum(&self, bytes: &[u8], tie: u32) -> bool {
        unseal_tied(&bytes[..self.len()], 0, if self.is_tied() { tie } else { 0 }).is_some()
    }

    /// All of [`Self::check`] but the checksum.
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut layout = Self::peek(bytes).filter(|layout| layout.len() <= bytes.len())?;
        if has_size(layout.record_type, layout.codec) {
            layout.size = layout.details(bytes).up_to(MAX_FILE_SIZE)?;
        }
        let fits = if layout.record_type == RecordType::LargeFile {
            let frames = layout.size.div_ceil(FRAME_SIZE as u64);
            frames > 1 && u64::from(layout.body_len) == frames * FRAME_ENTRY_LEN as u64
        } else {
            layout.size <= FRAME_SIZE as u64
        };
        fits.then_some(layout)
    }

    #[inline]
    pub(crate) fn name_start(&self) -> usize {
        self.name_start.into()
    }

    #[inline]
    fn details_start(&self) -> usize {
        usize::from(self.name_start) + usize::from(self.name_len)
    }

    #[inline]
    pub(crate) fn body_range(&self) -> std::ops::Range<usize> {
        let start = self.details_start() + usize::from(self.details_len);
        start..start + self.body_len as usize
    }

    /// Whether its checksum holds only in its own place. In format 1 none does.
    #[inline]
    pub(crate) fn is_tied(&self) -> bool {
        self.flags & IS_TIED != 0
    }

    /// Whether the body is the content itself.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        !has_size(self.record_type, self.codec)
    }

    /// See [`Body::size`].
    #[inline]
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The length of the whole record.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.body_range().end + CHECKSUM_LEN
    }

    #[inline]
    pub(crate) fn name<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.name_start.into()..self.details_start()]
    }

    #[inline]
    fn details<'a>(&self, bytes: &'a [u8]) -> Fields<'a> {
        Fields(&bytes[self.details_start()..self.body_range().start])
    }

    #[inline]
    pub(crate) fn body<'a>(&self, bytes: &'a [u8]) -> Body<'a> {
        Body { codec: self.codec, stored: &bytes[self.body_range()], size: self.size }
    }

    /// The entry's metadata; `None` if the record is not an entry's or is malformed.
    pub(crate) fn metadata(&self, bytes: &[u8]) -> Option<Metadata> {
        let kind = self.record_type.kind()?;
        let mut fields = self.details(bytes);
        if has_size(self.record_type, self.codec) {
            fields.varint()?;
        }
        let secs = fields.signed()?;
        let nanos = if self.flags & HAS_NANOS == 0 { 0 } else { fields.u32()? };
        let mode = if self.flags & HAS_MODE == 0 { kind.usual_mode() } else { fields.u16()? };
        (nanos <= Timestamp::MAX_NANOS && mode <= Metadata::MODE_BITS).then_some(Metadata {
            kind,
            mode,
            size: self.size,
            mtime: Timestamp { secs, nanos },
        })
    }
}

/// Adds the encoded `frame` to the table that becomes its file's body.
pub(crate) fn list_frame(frame: &[u8], table: &mut Vec<u8>) {
    table.put_u32(frame.len() as u32);
    table.extend_from_slice(&frame[frame.len() - CHECKSUM_LEN..]);
}

/// The length and the checksum of each frame in a large file's table.
pub(crate) fn listed_frames(table: &[u8]) -> impl Iterator<Item = (u32, [u8; CHECKSUM_LEN])> {
    table
        .as_chunks::<FRAME_ENTRY_LEN>()
        .0
        .iter()
        .map(|&[a, b, c, d, checksum @ ..]| (u32::from_le_bytes([a, b, c, d]), checksum))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn details_that_a_later_version_adds_are_skipped() {
        let mut bytes =
            vec![RecordType::File as u8, 4, 1, 2, b'a', 14, 0xde, 0xad, 0xff, b'h', b'i'];
        bytes.seal(0, 0);
        let layout = Layout::check(&bytes, 0).unwrap();
        assert_eq!(layout.body(&bytes).stored, b"hi");
        assert_eq!(layout.metadata(&bytes).unwrap().mtime.secs, 7);
    }

    #[test]
    fn a_size_past_the_frame_limit_is_refused_before_anything_is_allocated() {
        let mut bytes = Vec::new();
        let body = Body { codec: Codec::Zstd, stored: b"x", size: FRAME_SIZE as u64 + 1 };
        encode(RecordType::Frame, b"", None, body, &mut bytes);
        assert!(Layout::check(&bytes, 0).is_none());
    }
}

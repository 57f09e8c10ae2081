//! A checked record, and the ways to its content.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::sync::Arc;

use bytes::BufMut;
use zstd::zstd_safe::DDict;

use super::{Frames, Part};
use crate::format::{
    Body, Codec, Digest, FRAME_SIZE, FrameDigests, Layout, Place, RecordType, codec,
};
use crate::{Corruption, Error, Metadata, Result};

/// A record whose checksum is right.
pub(crate) struct Record<'a> {
    pub(crate) part: &'a Arc<Part>,
    pub(super) offset: u64,
    pub(super) layout: Layout,
    /// The record, and perhaps some bytes after it.
    pub(super) bytes: Cow<'a, [u8]>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn record_type(&self) -> RecordType {
        self.layout.record_type
    }

    #[inline(always)]
    pub(crate) fn is_file(&self) -> bool {
        matches!(self.record_type(), RecordType::File | RecordType::LargeFile)
    }

    #[inline(always)]
    pub(crate) fn name(&self) -> &[u8] {
        self.layout.name(&self.bytes)
    }

    #[inline]
    pub(crate) fn body(&self) -> Body<'_> {
        self.layout.body(&self.bytes)
    }

    /// Where in the record its name and its content start, if that is stored as it is.
    #[inline]
    pub(crate) fn plain_layout(&self) -> Option<[usize; 2]> {
        self.layout.is_plain().then(|| [self.layout.name_start(), self.layout.body_range().start])
    }

    /// The whole record, as it is stored.
    pub(crate) fn encoded(&self) -> &[u8] {
        &self.bytes[..self.layout.len()]
    }

    pub(crate) fn metadata(&self) -> Result<Metadata> {
        self.layout.metadata(&self.bytes).ok_or_else(|| self.part.damaged_at(self.offset))
    }

    /// `None` for a removal.
    pub(crate) fn own_metadata(&self) -> Result<Option<Metadata>> {
        (self.record_type() != RecordType::Removal).then(|| self.metadata()).transpose()
    }

    /// Where it is, for a layer that numbers its part `part`.
    pub(crate) fn place(&self, part: u32) -> Result<Place> {
        let frames_len = self.frames()?.map_or(0, |frames| self.offset - frames.start());
        Ok(Place { part, offset: self.offset, len: self.layout.len() as u32, frames_len })
    }

    /// The digest of a file's content and then, if it is large, that of its start.
    pub(crate) fn digests(&self) -> Result<(Digest, Option<Digest>)> {
        let Some(frames) = self.frames()? else { return Ok((Digest::of(&self.content()?), None)) };
        let mut digests = FrameDigests::default();
        let mut add = |number| -> Result<Digest> {
            self.part.file.context().archive.check_interrupt()?;
            Ok(digests.push(&Digest::of(&frames.read(self.part, number)?.content()?)))
        };
        let start = add(0)?;
        Ok(((1..frames.count()).try_fold(start, |_, number| add(number))?, Some(start)))
    }

    /// [`Self::into_content`], for a record that is still needed.
    pub(crate) fn content(&self) -> Result<Cow<'_, [u8]>> {
        Record { bytes: Cow::Borrowed(&self.bytes), ..*self }.into_content()
    }

    /// All of the entry's bytes, without a copy if they are mapped and stored as they are.
    #[inline(always)]
    pub(crate) fn into_content(self) -> Result<Cow<'a, [u8]>> {
        self.to_content()
    }

    #[inline(always)]
    pub(super) fn to_content(&self) -> Result<Cow<'a, [u8]>> {
        match self.bytes {
            Cow::Borrowed(bytes) if self.layout.is_plain() => {
                Ok(Cow::Borrowed(&bytes[self.layout.body_range()]))
            }
            _ => self.decode().map(Cow::Owned),
        }
    }

    #[inline(never)]
    fn decode(&self) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.for_each_piece(|piece| {
            // Memory follows the frames that have proved sound, not the size that is claimed.
            let size = self.body().size;
            content.try_reserve(piece.body().size as usize + codec::SLACK).map_err(|_| {
                Error::io(
                    format_args!("its {size} bytes"),
                    "hold them",
                    std::io::ErrorKind::OutOfMemory,
                )
                .with_hint("read it as a stream")
            })?;
            piece.append_content(&mut content)
        })?;
        Ok(content)
    }

    /// Gives `visit` each record that has some of the entry's bytes: its frames, or else this one.
    #[inline]
    pub(crate) fn for_each_piece(
        &self,
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(frames) = self.frames()? else { return visit(self) };
        (0..frames.count()).try_for_each(|number| visit(&frames.read(self.part, number)?))
    }

    /// Checks that this one record's body can be decoded, into `scratch`.
    pub(crate) fn check_body(&self, scratch: &mut Vec<u8>) -> Result<()> {
        scratch.clear();
        if self.body().codec == Codec::Stored { Ok(()) } else { self.append_content(scratch) }
    }

    /// Decodes this one record's body onto the end of `out`.
    pub(crate) fn append_content(&self, out: &mut Vec<u8>) -> Result<()> {
        let Body { stored, size, .. } = self.body();
        let Some((frame, dictionary)) = self.compressed()? else {
            out.extend_from_slice(stored);
            return Ok(());
        };
        codec::decompress(frame, size as usize, dictionary, out)
            .ok_or_else(|| self.part.damaged_at(self.offset))
    }

    /// Fills `out`, which is of the entry's size, with its bytes.
    pub(super) fn read_into(&self, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        let mut pieces = out.chunks_mut(FRAME_SIZE);
        self.for_each_piece(|piece| {
            let mut out = pieces.next().unwrap_or_default();
            let Some((frame, dictionary)) = piece.compressed()? else {
                out.put_slice(piece.body().stored);
                return Ok(());
            };
            codec::decompress_into(frame, dictionary, out)
                .ok_or_else(|| self.part.damaged_at(piece.offset))
        })
    }

    /// The body's zstd frame and its dictionary, unless it is stored as it is.
    #[inline]
    fn compressed(&self) -> Result<Option<(&[u8], Option<&DDict<'static>>)>> {
        let Body { codec, stored, .. } = self.body();
        let (frame, number) = match (codec, stored) {
            (Codec::Stored, _) => return Ok(None),
            (Codec::Zstd, _) => (stored, None),
            (Codec::ZstdNumberedDictionary, [number, frame @ ..]) => (frame, Some(*number)),
            _ => (stored, Some(0)),
        };
        let find = |number| {
            self.part.dictionary()?.get(number).ok_or_else(|| self.part.damaged_at(self.offset))
        };
        Ok(Some((frame, number.map(find).transpose()?)))
    }

    /// Where a large file's frames are; `None` for any other record.
    pub(crate) fn frames(&self) -> Result<Option<Frames>> {
        if self.record_type() != RecordType::LargeFile {
            return Ok(None);
        }
        let Body { stored, size, .. } = self.body();
        Frames::new(stored, size, self.offset)
            .map(Some)
            .ok_or_else(|| self.part.damaged_at(self.offset))
    }

    /// The error for a sound record that is not the one that should be here.
    #[cold]
    pub(crate) fn misplaced(&self) -> Error {
        self.part.file.damaged(Corruption::WrongRecord { offset: self.offset })
    }
}

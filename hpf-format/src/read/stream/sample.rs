//! The checked content of a range, and the samples that are drawn from it.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use bytes::BufMut;

use crate::io::Piece;
use crate::part::Record;
use crate::read::selection::stem;
use crate::util::{on_spare_cores, prefetch, prefetch_range};
use crate::{Error, Result, name};

/// Where a file's name is, and then its content.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    size: usize,
    name_len: u16,
    /// From the name's start to the content's.
    content_at: u16,
    is_borrowed: bool,
}

pub(super) struct Loaded {
    /// Bytes of a part, mapped or fetched. What is stored in them as it is stays there.
    source: Piece,
    /// The names and the contents of the other files.
    decoded: Vec<u8>,
    files: Vec<Span>,
    /// The files of each sample, in the order in which they are drawn.
    pub(super) samples: Vec<Range<u32>>,
    is_grouped: bool,
}

impl Loaded {
    pub(super) fn new(source: Piece, samples: usize, is_grouped: bool) -> Self {
        let (files, samples) = (Vec::with_capacity(samples), Vec::with_capacity(samples));
        Self { source, decoded: Vec::new(), files, samples, is_grouped }
    }

    /// Adds the file of `record`. One that is in the source has its `offset` there, and no `name`.
    #[inline]
    pub(super) fn push(
        &mut self,
        name: Option<&[u8]>,
        record: &Record<'_>,
        offset: Option<u64>,
    ) -> Result<()> {
        let (own, size) = (name.unwrap_or(record.name()), record.body().size as usize);
        let span = match offset.filter(|_| name.is_none()).zip(record.plain_layout()) {
            Some((offset, [name_at, content_at])) => Span {
                start: (offset - self.source.start) as usize + name_at,
                size,
                name_len: own.len() as u16,
                content_at: (content_at - name_at) as u16,
                is_borrowed: true,
            },
            None => {
                let span = start_copy(&mut self.decoded, own, size)?;
                record.for_each_piece(|piece| piece.append_content(&mut self.decoded))?;
                span
            }
        };
        let number = self.files.len() as u32;
        let joins = self.is_grouped && number > 0 && stem(self.file(number - 1).0) == stem(own);
        self.files.push(span);
        match self.samples.last_mut().filter(|_| joins) {
            Some(files) => files.end += 1,
            None => self.samples.push(number..number + 1),
        }
        Ok(())
    }

    /// Lets go of a source that was fetched, if keeping it would take more than `memory`.
    pub(super) fn fit(&mut self, memory: u64, is_mapped: bool) -> Result<()> {
        if !is_mapped && (self.source.bytes.len() + self.decoded.len()) as u64 > memory {
            let source = std::mem::take(&mut self.source).bytes;
            self.decoded.reserve_exact(source.len().min(memory as usize));
            for file in self.files.iter_mut().filter(|file| file.is_borrowed) {
                let (name, content) = file.within(&source);
                *file = start_copy(&mut self.decoded, name, content.len())?;
                self.decoded.extend_from_slice(content);
            }
        }
        self.decoded.shrink_to_fit();
        Ok(())
    }

    #[inline]
    fn file(&self, number: u32) -> (&[u8], &[u8]) {
        let span = &self.files[number as usize];
        span.within(if span.is_borrowed { &self.source.bytes } else { &self.decoded })
    }
}

/// Adds a name to `out`, and makes room for the content that is to follow it.
fn start_copy(out: &mut Vec<u8>, name: &[u8], size: usize) -> Result<Span> {
    out.try_reserve(name.len() + size)
        .map_err(|_| Error::io(name::escape(name), "hold it", std::io::ErrorKind::OutOfMemory))?;
    let (start, name_len) = (out.len(), name.len() as u16);
    out.extend_from_slice(name);
    Ok(Span { start, size, name_len, content_at: name_len, is_borrowed: false })
}

impl Span {
    #[inline]
    fn within<'a>(&self, bytes: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let bytes = &bytes[self.start..];
        (&bytes[..self.name_len.into()], &bytes[self.content_at.into()..][..self.size])
    }
}

/// One file from a [`Stream`](crate::Stream), or the files that share a key.
///
/// It borrows from the stream's buffer: to keep one for long, copy its bytes.
#[derive(Clone, derive_more::Debug)]
#[debug("Sample({})", name::escape(self.name()))]
pub struct Sample {
    range: Arc<Loaded>,
    place: u32,
}

impl Sample {
    #[inline]
    pub(super) fn at(range: Arc<Loaded>, place: u32) -> Self {
        Self { range, place }
    }

    /// Starts loading `batch` into the processor's cache. Its samples lie all over the buffer, and
    /// in loops this short the waits for them overlap.
    pub(super) fn prefetch(batch: &[Self]) {
        for sample in batch {
            prefetch(&sample.range.files, sample.numbers().start as usize);
        }
        for (name, content) in batch.iter().map(|it| it.range.file(it.numbers().start)) {
            prefetch(name, 0);
            prefetch_range(content, 0, content.len().min(256));
        }
    }

    #[inline]
    fn numbers(&self) -> Range<u32> {
        self.range.samples[self.place as usize].clone()
    }

    /// The file's name, or the key that the files share.
    #[inline]
    pub fn name(&self) -> &[u8] {
        let first = self.range.file(self.numbers().start).0;
        self.range.is_grouped.then(|| name::split_sample(first)).flatten().map_or(first, |it| it.0)
    }

    /// The full name and the bytes of each file, in name order.
    #[inline]
    pub fn files(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.numbers().map(|number| self.range.file(number))
    }

    /// Copies the bytes of each file of `batch` to the start of its buffer, on as many cores as are
    /// worth it. A buffer that is too short gets what fits.
    pub fn copy_each<'b>(
        batch: &[Self],
        buffers: impl IntoIterator<Item = &'b mut [MaybeUninit<u8>]>,
    ) {
        let mut jobs: Vec<_> = batch.iter().flat_map(Self::files).zip(buffers).collect();
        on_spare_cores(&mut jobs, |run| {
            for ((_, content), buffer) in run {
                buffer.put_slice(&content[..content.len().min(buffer.len())]);
            }
            true
        });
    }
}

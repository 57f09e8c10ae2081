//! Fetches, checks and decodes the samples of ranges.

use std::sync::{Arc, OnceLock};

use super::extents::Extent;
use super::plan::Plan;
use super::{Stream, permutation, random};
use crate::error::IgnoreDamage;
use crate::io::{Pieces, ReadContext, read_ranges};
use crate::part::{Part, Record};
use crate::read::bad_ticket;
use crate::read::selection::stem;
use crate::util::prefetch;
use crate::{Error, ErrorKind, Result, name};

/// For the scattered records of one range. Many ranges are on their way at once.
const REQUESTS_AT_ONCE: usize = 4;

/// The checked content of a range.
#[derive(Default)]
pub(super) struct Loaded {
    /// Each file's name, and then its content.
    bytes: Vec<u8>,
    /// Where each name and each content ends, after a first pair of zeros.
    ends: Vec<[usize; 2]>,
    /// The files of each sample, in the order in which they are drawn.
    samples: Vec<[u32; 2]>,
    is_grouped: bool,
}

impl Loaded {
    #[inline]
    fn file(&self, number: u32) -> (&[u8], &[u8]) {
        let ([_, start], [middle, end]) =
            (self.ends[number as usize], self.ends[number as usize + 1]);
        (&self.bytes[start..middle], &self.bytes[middle..end])
    }

    fn push(&mut self, name: &[u8], record: &Record<'_>) -> Result<()> {
        self.bytes.extend_from_slice(name);
        let middle = self.bytes.len();
        record.for_each_piece(|piece| piece.append_content(&mut self.bytes))?;
        let number = self.ends.len() as u32 - 1;
        self.ends.push([middle, self.bytes.len()]);
        let joins = self.is_grouped && number > 0 && stem(self.file(number - 1).0) == stem(name);
        match self.samples.last_mut().filter(|_| joins) {
            Some([_, end]) => *end += 1,
            None => self.samples.push([number, number + 1]),
        }
        Ok(())
    }
}

/// One file from a [`Stream`], or the files that share a key.
///
/// It borrows from the stream's buffer: to keep one for long, copy its bytes.
#[derive(Clone, derive_more::Debug)]
#[debug("Sample({})", name::escape(self.name()))]
pub struct Sample {
    range: Arc<Loaded>,
    files: [u32; 2],
}

impl Sample {
    #[inline]
    pub(super) fn at(range: Arc<Loaded>, place: u32) -> Self {
        let files = range.samples[place as usize];
        prefetch(&range.bytes, range.ends[files[0] as usize][1]);
        Self { range, files }
    }

    /// The file's name, or the key that the files share.
    #[inline]
    pub fn name(&self) -> &[u8] {
        let first = self.range.file(self.files[0]).0;
        self.range.is_grouped.then(|| name::split_sample(first)).flatten().map_or(first, |it| it.0)
    }

    /// The full name and the bytes of each file, in name order.
    #[inline]
    pub fn files(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        (self.files[0]..self.files[1]).map(|number| self.range.file(number))
    }
}

/// Why a range could not be loaded, and the part and offset of the record to blame, if any.
pub(super) struct Failure(Error, Option<(u32, u64)>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error, None)
    }
}

impl Failure {
    /// A damaged record cannot be trusted with its name, so this looks for it in the catalog.
    pub(super) fn naming_the_file(self, stream: &Stream) -> Error {
        let Self(error, Some((part, offset))) = self else { return self.0 };
        let mut found = None;
        let search = stream.options.selection.for_each(&stream.reader, b"", |item| {
            for (name, content) in item.iter().filter(|it| it.1.location.slot.offset == offset) {
                let own = content.location.layer.part_info(content.location.slot.part)?;
                if own.id == stream.plan()?.parts[part as usize].id {
                    found = Some(name::escape(name).to_string());
                }
            }
            Ok(found.is_none())
        });
        // If the catalog fails too, the first error is still the one to report.
        match search.ok().and(found) {
            Some(name) => error.while_reading(name),
            None => error,
        }
    }
}

/// The parts of a plan, for one pass over it.
pub(super) struct Source {
    pub(super) plan: Arc<Plan>,
    /// Its own, so that no `fork` can find a lock of the reader's held by a loading thread.
    context: Arc<ReadContext>,
    parts: Box<[OnceLock<Arc<Part>>]>,
    is_grouped: bool,
    /// `None` without a shuffle.
    seed: Option<u64>,
}

impl Source {
    pub(super) fn new(stream: &Stream, seed: u64) -> Result<Self> {
        let plan = stream.plan()?.clone();
        Ok(Self {
            parts: plan.parts.iter().map(|_| OnceLock::new()).collect(),
            plan,
            context: stream.reader.snapshot().separate_context(),
            is_grouped: stream.options.selection.samples,
            seed: stream.options.shuffle.then_some(seed),
        })
    }

    /// Loads `ranges`, with one request for those that are neighbours.
    pub(super) fn load(&self, ranges: &[u32]) -> Result<Vec<Loaded>, Failure> {
        let mut wanted = Vec::new();
        for &range in ranges {
            let mut extents = self.plan.extents(range);
            while let Some((extent, _)) = extents.read() {
                let part = self.part(extent.part).ignore_damage()?;
                wanted.extend(part.map(|part| (&part.file, extent.offset..extent.end())));
            }
        }
        let fetched = read_ranges(wanted, REQUESTS_AT_ONCE)?;
        ranges.iter().map(|&range| self.decode(range, &fetched)).collect()
    }

    fn decode(&self, range: u32, fetched: &Pieces) -> Result<Loaded, Failure> {
        let (planned, archive) = (self.plan.ranges[range as usize], &self.context.archive);
        let mut loaded = Loaded { is_grouped: self.is_grouped, ..Loaded::default() };
        loaded.bytes.try_reserve_exact(planned.memory as usize).map_err(|_| {
            let action = format!("hold {} bytes of samples", planned.memory);
            Error::io(archive, &action, std::io::ErrorKind::OutOfMemory)
        })?;
        loaded.ends.reserve_exact(planned.samples as usize + 1);
        loaded.ends.push([0, 0]);
        let mut extents = self.plan.extents(range);
        while let Some((extent, name)) = extents.read() {
            let mut offset = extent.offset;
            self.decode_extent(extent, name, fetched, &mut offset, &mut loaded).map_err(
                |error| {
                    let is_damage = error.kind() == ErrorKind::Damaged;
                    Failure(error, is_damage.then_some((extent.part, offset)))
                },
            )?;
        }
        if loaded.samples.len() != planned.samples as usize {
            return Err(bad_ticket(archive).into());
        }
        let seed = self.seed.map(|seed| random(seed, [1, range.into()]));
        let order = permutation(loaded.samples.len(), seed);
        loaded.samples = order.into_iter().map(|place| loaded.samples[place as usize]).collect();
        Ok(loaded)
    }

    /// Leaves `offset` at the record that fails, if one does.
    fn decode_extent(
        &self,
        extent: Extent,
        name: Option<&[u8]>,
        fetched: &Pieces,
        offset: &mut u64,
        out: &mut Loaded,
    ) -> Result<()> {
        let part = self.part(extent.part)?;
        let piece = fetched.before(part.info.id, extent.offset).unwrap_or_default();
        for later in (0..extent.files).rev() {
            let record = match piece.get(&(*offset..extent.end())) {
                Some(bytes) => part.record_in(bytes, *offset)?,
                // The store refused some of these bytes. One record at a time shows which.
                None => part.record_at(*offset)?,
            };
            let end = *offset + record.encoded().len() as u64;
            if !record.is_file() || (end == extent.end()) != (later == 0) {
                return Err(record.misplaced());
            }
            out.push(name.unwrap_or(record.name()), &record)?;
            *offset = end;
        }
        Ok(())
    }

    fn part(&self, number: u32) -> Result<&Arc<Part>> {
        let cell = self.parts.get(number as usize);
        let cell = cell.ok_or_else(|| bad_ticket(&self.context.archive))?;
        if let Some(part) = cell.get() {
            return Ok(part);
        }
        let part = Part::open(&self.context, self.plan.parts[number as usize])?;
        Ok(cell.get_or_init(|| Arc::new(part)))
    }
}

//! Fetches, checks and decodes the samples of ranges.

use std::sync::{Arc, OnceLock};

use super::extents::Extent;
use super::plan::Plan;
use super::sample::Loaded;
use super::{Stream, permutation, random};
use crate::error::IgnoreDamage;
use crate::io::{Piece, Pieces, ReadContext, read_ranges};
use crate::part::Part;
use crate::read::bad_ticket;
use crate::{Error, ErrorKind, Result, name};

/// For the scattered records of one range. Many ranges are on their way at once.
const REQUESTS_AT_ONCE: usize = 4;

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
        let piece_of = |extent: Extent| {
            let part = self.plan.parts.get(extent.part as usize);
            part.and_then(|part| fetched.before(part.id, extent.offset)).unwrap_or_default()
        };
        // Most ranges lie in one piece. Of any other, the longest extent's is worth keeping.
        let mut extents = self.plan.extents(range);
        let longest = std::iter::from_fn(|| Some(extents.read()?.0)).max_by_key(|it| it.len);
        let longest = longest.ok_or_else(|| bad_ticket(archive))?;
        let kept = piece_of(longest);
        let mut loaded = Loaded::new(kept.clone(), planned.samples as usize, self.is_grouped);
        let mut extents = self.plan.extents(range);
        while let Some((extent, name)) = extents.read() {
            let (piece, mut offset) = (piece_of(extent), extent.offset);
            let is_kept = (extent.part, piece.start) == (longest.part, kept.start);
            let decoded =
                self.decode_extent(extent, name, (&piece, is_kept), &mut offset, &mut loaded);
            decoded.map_err(|error| {
                let is_damage = error.kind() == ErrorKind::Damaged;
                Failure(error, is_damage.then_some((extent.part, offset)))
            })?;
        }
        loaded.fit(planned.memory, self.part(longest.part)?.file.is_mapped())?;
        if loaded.samples.len() != planned.samples as usize {
            return Err(bad_ticket(archive).into());
        }
        let seed = self.seed.map(|seed| random(seed, [1, range.into()]));
        let order = permutation(loaded.samples.len(), seed);
        loaded.samples =
            order.into_iter().map(|place| loaded.samples[place as usize].clone()).collect();
        Ok(loaded)
    }

    /// Leaves `offset` at the record that fails, if one does.
    fn decode_extent(
        &self,
        extent: Extent,
        name: Option<&[u8]>,
        (piece, is_kept): (&Piece, bool),
        offset: &mut u64,
        out: &mut Loaded,
    ) -> Result<()> {
        let part = self.part(extent.part)?;
        for later in (0..extent.files).rev() {
            let bytes = piece.get(&(*offset..extent.end()));
            let record = match bytes {
                Some(bytes) => part.record_in(bytes, *offset)?,
                // The store refused some of these bytes. One record at a time shows which.
                None => part.record_at(*offset)?,
            };
            let end = *offset + record.encoded().len() as u64;
            if !record.is_file() || (end == extent.end()) != (later == 0) {
                return Err(record.misplaced());
            }
            out.push(name, &record, (is_kept && bytes.is_some()).then_some(*offset))?;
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

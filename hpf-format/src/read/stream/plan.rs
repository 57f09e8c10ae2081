//! Cuts a selection into ranges of whole samples, as they lie in the parts.
//!
//! One pass over the catalog joins samples that are neighbours both by name and by place into
//! fragments. Sorted by place, those make the ranges. A packed folder takes some 40 bytes a range.
//!
//! A saved state counts within these ranges, so changing how they are cut needs a new state version.

use std::collections::HashMap;
use std::sync::Arc;

use super::StreamOptions;
use super::extents::{Extent, ExtentReader, ExtentWriter};
use crate::format::{Fields, FileId, MAX_ROWS, PartInfo, Put};
use crate::layer::{Layer, Location};
use crate::read::selection::Item;
use crate::spill::{Scratch, Sorter};
use crate::util::{Cursor, in_parallel};
use crate::{Reader, Result};

/// Below this, requests cost far more than their bytes. Above the other, they gain nothing.
const MIN_RANGE: u64 = if cfg!(test) { 256 } else { 16 << 10 };
const MAX_RANGE: u64 = 1 << 20;

/// A batch mixes well if it is drawn from hundreds of ranges, in each of several workers.
const RANGES_IN_BUFFER: u64 = 384;
const RANGES_IN_ALL: u64 = 2048;

/// What a file takes up in the buffer besides its name and content.
const FILE_OVERHEAD: u64 = 48;

const SORT_MEMORY: usize = 16 << 20;
/// The sorter takes no long values, so a fragment with very many files goes in pieces.
const MAX_VALUE_LEN: usize = if cfg!(test) { 16 } else { 32 << 10 };

pub(super) fn range_limit(buffer_size: u64) -> u64 {
    (buffer_size / RANGES_IN_BUFFER).clamp(MIN_RANGE, MAX_RANGE)
}

#[derive(Clone, Copy)]
pub(super) struct SampleRange {
    pub(super) samples: u32,
    /// What it takes up in the buffer.
    pub(super) memory: u64,
    /// Where its extents end among the plan's.
    end: usize,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) parts: Vec<PartInfo>,
    pub(super) ranges: Vec<SampleRange>,
    extents: Vec<u8>,
}

/// Samples on their way into a fragment or a range.
#[derive(Default)]
struct Gathered {
    extents: ExtentWriter,
    samples: u64,
    memory: u64,
}

impl Plan {
    pub(super) fn new(reader: &Reader, options: &StreamOptions, range_limit: u64) -> Result<Self> {
        let (mut scan, snapshot) = (Scan::new(options.shuffle), reader.snapshot());
        if options.selection.is_of_every_folder() {
            // Reading ahead would take several rounds of requests to get up to speed.
            let fetch = |layer: &Arc<Layer>| layer.root.catalog.read_ahead(&layer.file);
            in_parallel(reader.archive().concurrency(), &snapshot.layers, fetch)?;
        }
        options.selection.for_each(reader, b"", |item| scan.push(item).map(|()| true))?;
        scan.end_fragment()?;
        // Nothing reads the catalog again, and workers would inherit it.
        snapshot.context.layer_cache.clear();

        let target = (scan.memory / RANGES_IN_ALL).max(2 * MIN_RANGE).min(range_limit);
        let (mut plan, mut range) =
            (Self { parts: scan.parts.list, ..Self::default() }, Gathered::default());
        let (mut cursor, mut fragment) = (scan.fragments.finish()?.cursor()?, Vec::new());
        while let Some((_, [is_last, piece @ ..])) = cursor.pair() {
            fragment.extend_from_slice(piece);
            if *is_last == 1 {
                range.add_fragment(&fragment);
                fragment.clear();
                if range.peak() >= target {
                    plan.end_range(&mut range);
                }
            }
            cursor.advance()?;
        }
        plan.end_range(&mut range);
        Ok(plan)
    }

    fn end_range(&mut self, range: &mut Gathered) {
        if range.samples > 0 {
            let (samples, memory) = (range.samples as u32, range.peak());
            range.extents.finish(&mut self.extents);
            self.ranges.push(SampleRange { samples, memory, end: self.extents.len() });
            (range.samples, range.memory) = (0, 0);
        }
    }

    pub(super) fn sample_count(&self) -> u64 {
        self.ranges.iter().map(|range| u64::from(range.samples)).sum()
    }

    pub(super) fn extents(&self, range: u32) -> ExtentReader<'_> {
        let start = range.checked_sub(1).map_or(0, |before| self.ranges[before as usize].end);
        let bytes = self.extents.get(start..self.ranges[range as usize].end);
        ExtentReader::new(bytes.unwrap_or_default())
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.parts.len() as u64);
        self.parts.iter().for_each(|part| part.encode(0, out));
        out.put_varint(self.ranges.len() as u64);
        for range in &self.ranges {
            out.put_varints([range.samples.into(), range.memory, range.end as u64]);
        }
        out.put_bytes(&self.extents);
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let part =
            |fields: &mut Fields<'_>| PartInfo::decode(fields.take(PartInfo::ENCODED_LEN as _)?, 0);
        let range = |fields: &mut Fields<'_>| {
            let [samples, memory, end] = fields.varints()?;
            Some(SampleRange { samples: samples.try_into().ok()?, memory, end: end as usize })
        };
        let (parts, ranges) = (fields.list(MAX_ROWS, part)?, fields.list(MAX_ROWS, range)?);
        Some(Self { parts, ranges, extents: fields.bytes()?.to_vec() })
    }
}

impl Gathered {
    /// The memory that reading these takes. Of a sparse selection, most is for what lies between.
    fn peak(&self) -> u64 {
        self.memory + self.extents.gaps
    }

    fn add_fragment(&mut self, fragment: &[u8]) {
        let mut fields = Fields(fragment);
        let [samples, memory] = fields.varints().unwrap_or_default();
        self.samples += samples;
        self.memory += memory;
        let mut extents = ExtentReader::new(fields.0);
        while let Some((extent, name)) = extents.read() {
            self.extents.push(extent, name);
        }
    }
}

struct Scan {
    parts: Parts,
    /// Without a shuffle, the samples stay in name order.
    sorts: bool,
    fragments: Sorter,
    pieces: u64,
    fragment: Gathered,
    /// The part and offset at which the fragment starts, and at which its last sample ends.
    start: (u32, u64),
    end: (u32, u64),
    memory: u64,
    encoded: Vec<u8>,
}

impl Scan {
    fn new(sorts: bool) -> Self {
        Self {
            parts: Parts::default(),
            sorts,
            // A reader may have no right to write beside the archive.
            fragments: Sorter::new(Scratch::default(), SORT_MEMORY),
            pieces: 0,
            fragment: Gathered::default(),
            start: (0, 0),
            end: (0, 0),
            memory: 0,
            encoded: Vec::new(),
        }
    }

    #[inline]
    fn push(&mut self, item: &Item<'_, '_>) -> Result<()> {
        // A sample lies where most of its bytes do.
        let Some((_, largest)) = item.iter().max_by_key(|(_, content)| content.size) else {
            return Ok(());
        };
        let Extent { part, offset, len, .. } = self.parts.extent(largest.location)?;
        let is_near = part == self.end.0 && offset.wrapping_sub(self.end.1) < MIN_RANGE;
        if self.fragment.peak() >= MIN_RANGE || self.sorts && !is_near {
            self.end_fragment()?;
        }
        if self.fragment.samples == 0 && self.sorts {
            self.start = (part, offset);
        }
        self.end = (part, offset + len);
        self.fragment.samples += 1;
        for &(name, content) in item {
            let extent = self.parts.extent(content.location)?;
            self.fragment.extents.push(extent, (!content.is_own).then_some(name));
            self.fragment.memory += content.size + name.len() as u64 + FILE_OVERHEAD;
        }
        Ok(())
    }

    fn end_fragment(&mut self) -> Result<()> {
        self.memory += self.fragment.peak();
        let Gathered { extents, samples, memory } = &mut self.fragment;
        self.encoded.clear();
        self.encoded.put_varints([*samples, *memory]);
        extents.finish(&mut self.encoded);
        (*samples, *memory) = (0, 0);
        let mut pieces = self.encoded.chunks(MAX_VALUE_LEN).peekable();
        while let Some(piece) = pieces.next() {
            let key = [self.start.0.into(), self.start.1, self.pieces].map(sortable);
            let is_last = [pieces.peek().is_none().into()];
            self.fragments.push(key.as_flattened(), &[&is_last, piece].concat())?;
            self.pieces += 1;
        }
        Ok(())
    }
}

/// Bytes without a NUL that sort as numbers of up to 49 bits do.
fn sortable(number: u64) -> [u8; 7] {
    std::array::from_fn(|digit| (number >> (7 * (6 - digit))) as u8 | 0x80)
}

/// Numbers the parts as they turn up, each once however many layers list it.
#[derive(Default)]
struct Parts {
    list: Vec<PartInfo>,
    by_id: HashMap<FileId, u32>,
    by_line: HashMap<(*const Layer, u32), u32>,
    last: Option<((*const Layer, u32), u32)>,
}

impl Parts {
    #[inline]
    fn extent(&mut self, Location { layer, slot }: Location<'_>) -> Result<Extent> {
        let line = (std::ptr::from_ref(layer), slot.part);
        let part = match self.last {
            Some((last, part)) if last == line => part,
            _ => self.number(layer, slot.part)?,
        };
        self.last = Some((line, part));
        Ok(Extent { part, offset: slot.offset, len: slot.max_len.into(), files: 1 })
    }

    fn number(&mut self, layer: &Layer, line: u32) -> Result<u32> {
        if let Some(&number) = self.by_line.get(&(std::ptr::from_ref(layer), line)) {
            return Ok(number);
        }
        let info = layer.part_info(line)?;
        let number = *self.by_id.entry(info.id).or_insert_with(|| {
            self.list.push(info);
            self.list.len() as u32 - 1
        });
        self.by_line.insert((std::ptr::from_ref(layer), line), number);
        Ok(number)
    }
}

//! Says where the files of some samples lie, in a few bytes for each break between their records.
//!
//! A record has its file's name and length, so a run of neighbours needs only its start, its end and
//! its count. Only a link or a reference needs a name here.

use crate::format::{Fields, Put};
use crate::io::MAX_GAP;
use crate::name::shared_len;

/// Records that follow each other in a part.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The part's number in the plan.
    pub(super) part: u32,
    pub(super) offset: u64,
    pub(super) len: u64,
    pub(super) files: u64,
}

impl Extent {
    pub(super) fn end(&self) -> u64 {
        self.offset.saturating_add(self.len)
    }
}

const IS_IN_OTHER_PART: u64 = 1;
const IS_IN_NEW_PART: u64 = 2;
const HAS_NAME: u64 = 4;
const FLAG_BITS: u32 = 3;

/// What an extent is stored as a difference from.
#[derive(Default)]
struct Before {
    /// The last two parts, and where they were left: pictures and their labels often lie apart.
    ends: [(u32, u64); 2],
    name: Vec<u8>,
}

#[derive(Default)]
pub(super) struct ExtentWriter {
    bytes: Vec<u8>,
    before: Before,
    /// A run that the next file may lengthen.
    open: Option<Extent>,
    /// The bytes between extents that are so close that one request reads both.
    pub(super) gaps: u64,
}

impl ExtentWriter {
    /// Adds files that have their own records, or else one file with its `name`.
    #[inline]
    pub(super) fn push(&mut self, extent: Extent, name: Option<&[u8]>) {
        if let Some(open) = &mut self.open
            && (open.part, open.end(), name) == (extent.part, extent.offset, None)
        {
            open.len += extent.len;
            open.files += extent.files;
            return;
        }
        self.close();
        let end = self.before.ends.iter().find(|&&(part, end)| part == extent.part && end > 0);
        let gap = end.and_then(|(_, end)| extent.offset.checked_sub(*end));
        self.gaps += gap.filter(|&gap| gap <= MAX_GAP).unwrap_or(0);
        match name {
            Some(_) => self.write(extent, name),
            None => self.open = Some(extent),
        }
    }

    /// Moves all the extents to the end of `out`, and starts afresh.
    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        self.close();
        out.append(&mut self.bytes);
        (self.before, self.gaps) = Default::default();
    }

    fn close(&mut self) {
        if let Some(open) = self.open.take() {
            self.write(open, None);
        }
    }

    fn write(&mut self, extent: Extent, name: Option<&[u8]>) {
        let (Before { ends, name: last_name }, out) = (&mut self.before, &mut self.bytes);
        let place = match ends.map(|(part, _)| part == extent.part) {
            [true, _] => 0,
            [_, true] => IS_IN_OTHER_PART,
            _ => IS_IN_OTHER_PART | IS_IN_NEW_PART,
        };
        out.put_varint(extent.files << FLAG_BITS | place | name.map_or(0, |_| HAS_NAME));
        ends.swap(0, (place & IS_IN_OTHER_PART) as usize);
        if place & IS_IN_NEW_PART != 0 {
            out.put_varint(extent.part.into());
        }
        out.put_signed(extent.offset.wrapping_sub(ends[0].1).cast_signed());
        out.put_varint(extent.len);
        ends[0] = (extent.part, extent.end());
        if let Some(name) = name {
            let shared = shared_len(name, last_name);
            out.put_varint(shared as u64);
            out.put_bytes(&name[shared..]);
            name.clone_into(last_name);
        }
    }
}

pub(super) struct ExtentReader<'a> {
    fields: Fields<'a>,
    before: Before,
}

impl<'a> ExtentReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { fields: Fields(bytes), before: Before::default() }
    }

    /// The next extent, with the name of its one file if its record has another.
    pub(super) fn read(&mut self) -> Option<(Extent, Option<&[u8]>)> {
        let (Before { ends, name }, fields) = (&mut self.before, &mut self.fields);
        let head = fields.varint()?;
        ends.swap(0, (head & IS_IN_OTHER_PART) as usize);
        let part = if head & IS_IN_NEW_PART == 0 { ends[0].0 } else { fields.varint()? as u32 };
        let offset = ends[0].1.wrapping_add_signed(fields.signed()?);
        let extent = Extent { part, offset, len: fields.varint()?, files: head >> FLAG_BITS };
        ends[0] = (part, extent.end());
        if head & HAS_NAME == 0 {
            return Some((extent, None));
        }
        name.truncate(fields.varint()? as usize);
        name.extend_from_slice(fields.bytes()?);
        Some((extent, Some(name)))
    }
}

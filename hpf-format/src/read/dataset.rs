//! Gets the files or samples of one generation by their positions in name order.
//!
//! One pass over the catalog notes where each file's record is, in about five bytes, so a get by
//! position is one read. A link or a reference also takes the end of its name, which that record
//! lacks. Another process needs only the first name of each page, and reads from
//! the catalog just the pages that it uses.

use std::borrow::Cow;
use std::mem::take;
use std::ops::Range;
use std::sync::OnceLock;

use super::selection::Item;
use super::tree::FileContent;
use super::{Reader, Selection, bad_ticket};
use crate::format::{Fields, Put};
use crate::index::Slot;
use crate::layer::Location;
use crate::name::shared_len;
use crate::part::Unchecked;
use crate::snapshot::{Batches, Candidate, Fetched, Lead, decode_ahead};
use crate::util::{Columns, in_parallel};
use crate::{Archive, Error, Result};

const PAGE_LEN: usize = if cfg!(test) { 5 } else { 1024 };

/// Records' lengths are rounded up to this, which saves six bits each.
const LEN_STEP: u32 = 64;

struct Page {
    /// Each file's layer, part, offset and length in steps. Then a byte of its name's hash, or else
    /// [`NAMED`] more than where its name is.
    locations: Columns<5>,
    /// How much of the page's first name each shares, and the rest of it.
    names: Box<[u8]>,
    /// Where each item's files start, and where the last one's end. Empty if each has one file.
    bounds: Box<[u32]>,
}

const NAMED: u64 = 256;

/// A [`Selection`] of a generation's files or samples, numbered from 0 in name order.
///
/// It never leaves its generation, so positions do not shift. Threads can share it.
///
/// ```
/// use hpf_format::{Dataset, Reader, Selection, Writer};
///
/// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
/// let mut writer = Writer::open(&archive)?;
/// writer.put("train/cat.jpg", b"meow")?;
/// writer.put("train/labels.csv", b"cat")?;
/// writer.commit()?;
///
/// let mut selection = Selection::default();
/// selection.pattern = Some("*.jpg".parse()?);
/// let pictures = Dataset::new(&Reader::open(&archive)?, selection)?;
/// let (name, bytes) = &pictures.get_many(&[0])?[0];
/// assert_eq!((pictures.len(), &name[..], &bytes[..]), (1, &b"train/cat.jpg"[..], &b"meow"[..]));
/// # Ok::<(), hpf_format::Error>(())
/// ```
#[derive(derive_more::Debug)]
pub struct Dataset {
    reader: Reader,
    selection: Selection,
    len: u64,
    /// Each page's first name, and where its files are.
    #[debug(skip)]
    pages: Vec<(Vec<u8>, OnceLock<Page>)>,
}

impl Dataset {
    /// This reads the selection's part of the catalog.
    ///
    /// A prefix or pattern that matches nothing is an error, since it is likely to be mistyped.
    pub fn new(reader: &Reader, selection: Selection) -> Result<Self> {
        let (mut pages, mut page, mut len) = (Vec::new(), PageBuilder::default(), 0);
        selection.for_each(reader, b"", |item| {
            if !page.push(reader, item) {
                pages.push(page.take());
            }
            len += 1;
            Ok(true)
        })?;
        pages.extend((!page.rows.is_empty()).then(|| page.take()));
        let pages = pages.into_iter().map(|(first_name, page)| (first_name, page.into())).collect();
        if len == 0 {
            selection.check_matches(reader)?;
        }
        Ok(Self { reader: reader.clone(), selection, len, pages })
    }

    /// All that another process needs for [`resume`](Self::resume), in the same release of hpf: the
    /// [reader's ticket](Reader::ticket), and a name for every thousand files.
    pub fn ticket(&self) -> Vec<u8> {
        let mut ticket = Vec::new();
        ticket.put_bytes(&self.reader.ticket());
        self.selection.encode(&mut ticket);
        ticket.put_varint(self.len);
        self.pages.iter().for_each(|(first_name, _)| ticket.put_bytes(first_name));
        ticket
    }

    /// The same files at the same positions, without reading the catalog.
    pub fn resume(archive: impl Into<Archive>, ticket: &[u8]) -> Result<Self> {
        let (archive, mut fields) = (archive.into(), Fields(ticket));
        let reader = Reader::resume(&archive, fields.bytes().unwrap_or_default())?;
        let decode = || {
            let (selection, len) = (Selection::decode(&mut fields)?, fields.varint()?);
            let pages = (0..len.div_ceil(PAGE_LEN as u64))
                .map(|_| Some((fields.bytes()?.to_vec(), OnceLock::new())));
            Some(Self { reader, selection, len, pages: pages.collect::<Option<_>>()? })
        };
        decode().ok_or_else(|| bad_ticket(&archive))
    }

    /// The number of items.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A reader of the same generation.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Gives `visit` the name of each file, or the key of each sample, in order. It reads no content.
    pub fn for_each_name(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        self.selection.for_each(&self.reader, b"", |item| {
            visit(self.selection.name_of(item[0].0));
            Ok(true)
        })
    }

    /// How many files the item at `position` has.
    pub fn file_count(&self, position: u64) -> Result<usize> {
        self.load_pages(&[position]).map(|()| self.rows_of(position).len())
    }

    /// The name and bytes of the files at each position in turn, as fast as [`Reader::get_many`].
    #[allow(clippy::type_complexity)]
    pub fn get_many(&self, positions: &[u64]) -> Result<Vec<(Vec<u8>, Cow<'_, [u8]>)>> {
        let (mut files, mut found) =
            (self.fetch_many(positions)?, Vec::with_capacity(positions.len()));
        while let Some(first) = files.next().transpose()? {
            for file in decode_ahead(first, &mut files).into_iter().rev() {
                let (file, bytes) = file?.finish()?;
                found.push((file.name.into_owned(), bytes));
            }
        }
        Ok(found)
    }

    /// All of [`get_many`](Self::get_many) but its last step, for decoding into memory of your own.
    pub fn fetch_many<'a>(
        &'a self,
        positions: &[u64],
    ) -> Result<impl Iterator<Item = Result<Fetched<'a, 'static>>>> {
        self.load_pages(positions)?;
        let mut batches = Batches::new(self.reader.snapshot());
        let mut files = Vec::with_capacity(positions.len());
        for &position in positions {
            files.extend(self.rows_of(position).map(|row| (position, row)));
        }
        Ok((0..files.len()).map(move |index| {
            if batches.is_at_end() {
                batches.start_batch(
                    |len, queue| {
                        files[index..].iter().take(len).try_for_each(|&(position, row)| {
                            self.locate(position, row).map(|it| queue.push(it))
                        })
                    },
                    |_, _| Lead::Nowhere,
                )?;
            }
            let (candidate, check) = batches.take();
            let location = candidate.location().ok_or_else(|| bad_ticket(self.reader.archive()))?;
            self.fetch(files[index].0, location, check)
        }))
    }

    fn load_pages(&self, positions: &[u64]) -> Result<()> {
        if let Some(position) = positions.iter().find(|&&position| position >= self.len) {
            let reason = format!("there is no position {position} among {} items", self.len);
            return Err(Error::invalid(self.reader.archive(), reason));
        }
        let pages = positions.iter().map(|&position| position as usize / PAGE_LEN);
        let mut missing: Vec<_> =
            pages.filter(|&page| self.pages[page].1.get().is_none()).collect();
        missing.sort_unstable();
        missing.dedup();
        let load = |&page: &usize| -> Result<()> {
            let (first_name, page) = &self.pages[page];
            let mut loaded = PageBuilder::default();
            self.selection
                .for_each(&self.reader, first_name, |item| Ok(loaded.push(&self.reader, item)))?;
            page.get_or_init(|| loaded.take().1);
            Ok(())
        };
        in_parallel(self.reader.archive().concurrency(), &missing, load).map(drop)
    }

    /// The rows that an item's files have in its page.
    #[inline]
    fn rows_of(&self, position: u64) -> Range<usize> {
        let (page, item) = (position as usize / PAGE_LEN, position as usize % PAGE_LEN);
        match self.pages[page].1.get().and_then(|page| page.bounds.get(item..item + 2)) {
            Some(&[start, end]) => start as usize..end as usize,
            _ => item..item + 1,
        }
    }

    /// Where a file is, and its last column.
    fn locate(&self, position: u64, row: usize) -> Result<(Candidate<'_>, u64)> {
        let page = self.pages[position as usize / PAGE_LEN].1.get();
        let row = page.and_then(|page| page.locations.get(row));
        let [layer, part, offset, steps, check] =
            row.ok_or_else(|| bad_ticket(self.reader.archive()))?;
        let slot = Slot { part: part as u32, offset, max_len: steps as u32 * LEN_STEP };
        let layer = &self.reader.snapshot().layers[layer as usize];
        Ok((Candidate::At(Location { layer, slot }), check))
    }

    fn fetch<'a>(
        &'a self,
        position: u64,
        location: Location<'a>,
        check: u64,
    ) -> Result<Fetched<'a, 'static>> {
        let (first_name, page) = &self.pages[position as usize / PAGE_LEN];
        let name = check.checked_sub(NAMED).and_then(|at| page.get()?.name(at, first_name));
        let is_named = |own: &[u8]| {
            name.is_some() || u64::from(self.reader.snapshot().hash(own) as u8) == check
        };
        let record = location.unchecked().and_then(|record| {
            if record.claims_small_file() && is_named(record.claimed_name()) {
                return Ok(record);
            }
            match record.check()? {
                record if record.is_file() && is_named(record.name()) => {
                    Ok(Unchecked::from(record))
                }
                record => Err(record.misplaced()),
            }
        });
        let record = record.map_err(|error| {
            error.while_reading(format_args!("the file at position {position}"))
        })?;
        let name = name.unwrap_or_else(|| record.claimed_name().to_vec());
        Ok(Fetched { name: name.into(), record, metadata: None })
    }
}

#[derive(Default)]
struct PageBuilder {
    first_name: Vec<u8>,
    rows: Vec<[u64; 5]>,
    names: Vec<u8>,
    starts: Vec<u32>,
}

impl PageBuilder {
    /// Adds an item, and says whether there is room for another.
    #[inline]
    fn push(&mut self, reader: &Reader, item: &Item<'_, '_>) -> bool {
        self.starts.push(self.rows.len() as u32);
        for &(name, content) in item {
            self.push_file(reader, name, content);
        }
        self.starts.len() < PAGE_LEN
    }

    #[inline]
    fn push_file(&mut self, reader: &Reader, name: &[u8], content: FileContent<'_>) {
        let Location { layer, slot } = content.location;
        if self.rows.is_empty() {
            self.first_name = name.to_vec();
        }
        let snapshot = reader.snapshot();
        let mut check = u64::from(snapshot.hash(name) as u8);
        if !content.is_own {
            let shared = shared_len(name, &self.first_name);
            check = NAMED + self.names.len() as u64;
            self.names.put_varint(shared as u64);
            self.names.put_bytes(&name[shared..]);
        }
        let layer =
            snapshot.layers.iter().position(|it| std::ptr::eq(&raw const **it, layer)).unwrap_or(0);
        self.rows.push([
            layer as u64,
            slot.part.into(),
            slot.offset,
            slot.max_len.div_ceil(LEN_STEP).into(),
            check,
        ]);
    }

    /// The page so far, and its first name.
    fn take(&mut self) -> (Vec<u8>, Page) {
        let has_groups = self.starts.len() < self.rows.len();
        let bounds = self.starts.drain(..).chain([self.rows.len() as u32]).filter(|_| has_groups);
        let (locations, names) = (Columns::new(&self.rows), take(&mut self.names).into());
        let page = Page { locations, names, bounds: bounds.collect() };
        self.rows.clear();
        (take(&mut self.first_name), page)
    }
}

impl Page {
    fn name(&self, at: u64, first_name: &[u8]) -> Option<Vec<u8>> {
        let mut fields = Fields(self.names.get(at as usize..)?);
        Some([first_name.get(..fields.varint()? as usize)?, fields.bytes()?].concat())
    }
}

//! Reads a part or a layer file, whether the store maps it or serves ranges of it.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::ahead::read_ahead;
use super::cache::Cache;
use super::pieces::Piece;
use super::{ReadContext, disk};
use crate::error::IgnoreDamage;
use crate::format::{FileId, FileKind};
use crate::store::{Access, Bytes, MemoryFile, StoredFile};
use crate::{Corruption, Error, Result};

/// A record of more than this is asked for whole, rather than faulted in page by page.
pub(crate) const SEVERAL_PAGES: u64 = 16 << 10;

/// A read of more than this, or one that starts within this of the last, counts as a scan.
const SCAN_DISTANCE: u64 = 128 << 10;

thread_local! {
    /// The place of the last record that this thread read.
    static LAST_READ: Cell<u64> = const { Cell::new(0) };
}

pub(crate) struct DataFile {
    context: Arc<ReadContext>,
    id: FileId,
    /// The length that it should have.
    len: u64,
    file: Box<dyn StoredFile>,
    /// Empty if the store cannot map files.
    random: Bytes,
    /// Asked for by the first scan, since a mapping is a tenth of the cost of opening an archive.
    sequential: OnceLock<Bytes>,
    /// The end of a file that is not mapped, if it has been asked for.
    tail: Piece,
}

impl DataFile {
    pub(crate) fn open(context: &Arc<ReadContext>, id: FileId, len: u64) -> Result<Self> {
        let path = id.path();
        let carried = context.carried.get(&id);
        let open = || context.archive.store().open(&path);
        let map = |file: &dyn StoredFile| context.may_map().then(|| file.mapped(Access::Random))?;
        let (file, random, tail): (Box<dyn StoredFile>, _, _) = match carried {
            Some(bytes) => {
                let is_mapped = context.archive.concurrency() == 1;
                (
                    Box::new(MemoryFile(bytes.clone())),
                    is_mapped.then(|| bytes.clone()),
                    bytes.clone(),
                )
            }
            None => {
                let file = open().map_err(|error| context.explain(&path, error))?;
                let random = map(&*file);
                (file, random, Bytes::new())
            }
        };
        context.makes_requests.fetch_or(random.is_none(), Relaxed);
        Ok(Self {
            context: context.clone(),
            id,
            len,
            file,
            random: random.unwrap_or_default(),
            sequential: OnceLock::new(),
            tail: Piece { start: 0, bytes: tail },
        })
    }

    /// Fetches the last `len` bytes in one request, and keeps them for as long as the file is open.
    pub(crate) fn with_tail(mut self, len: u64) -> Result<Self> {
        if self.whole().is_none() {
            let start = self.len.saturating_sub(len);
            let bytes = self.request(start..self.len).ignore_damage()?;
            self.tail = Piece { start, bytes: bytes.unwrap_or_default().into() };
        }
        Ok(self)
    }

    /// All of the file, if it would stay readable were it deleted.
    pub(crate) fn whole(&self) -> Option<&[u8]> {
        if self.is_mapped() { Some(&self.random) } else { self.tail.get(&(0..self.len)) }
    }

    pub(crate) fn context(&self) -> &Arc<ReadContext> {
        &self.context
    }

    #[inline]
    pub(crate) fn id(&self) -> FileId {
        self.id
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub(crate) fn is_mapped(&self) -> bool {
        !self.random.is_empty()
    }

    /// The file's bytes if it is mapped, and otherwise none.
    pub(super) fn shared_mapping(&self) -> Bytes {
        self.random.clone()
    }

    /// The bytes that the processor can be asked to load ahead of need, which may be none.
    #[inline]
    pub(crate) fn prefetchable(&self) -> &[u8] {
        &self.random
    }

    /// The file's bytes if it is mapped, and otherwise none.
    #[inline]
    fn mapping(&self, access: Access) -> &[u8] {
        match access {
            Access::Random => &self.random,
            Access::Sequential => {
                let map = || self.is_mapped().then(|| self.file.mapped(access)).flatten();
                self.sequential.get_or_init(|| map().unwrap_or_default())
            }
        }
    }

    /// Borrows `range` if the file is mapped, and otherwise fetches it. Callers bound its length.
    #[inline(always)]
    pub(crate) fn read(&self, range: Range<u64>, access: Access) -> Result<Cow<'_, [u8]>> {
        match self.mapping(access).get(range.start as usize..range.end as usize) {
            Some(bytes) => Ok(Cow::Borrowed(bytes)),
            None => self.fetch(range, access),
        }
    }

    /// Reads a record that has at most `max_len` bytes, and perhaps some bytes after it.
    #[inline(always)]
    pub(crate) fn read_record(&self, offset: u64, max_len: u64) -> Result<Cow<'_, [u8]>> {
        // Gets that come in name order stream like any other scan.
        let address = self.id.salt().wrapping_add(offset);
        let distance = address.wrapping_sub(LAST_READ.replace(address));
        let is_scan = (1..SCAN_DISTANCE).contains(&distance) || max_len > SCAN_DISTANCE;
        let access = if is_scan { Access::Sequential } else { Access::Random };
        if max_len > SEVERAL_PAGES && !is_scan && disk::is_in_use() {
            disk::count_ranges(1);
            self.will_need(offset..offset + max_len);
        }
        match self.mapping(access).get(offset as usize..(offset + max_len) as usize) {
            Some(bytes) => Ok(Cow::Borrowed(bytes)),
            None => self.read_up_to(self.within_block(offset..offset + max_len), access),
        }
    }

    /// Fetches `range`, which is about to be read, and reads ahead of it no further than `stop`.
    pub(crate) fn read_ahead(&self, range: Range<u64>, stop: u64, access: Access) -> Result<()> {
        if !self.is_at_hand(&range) && range.end <= self.len {
            read_ahead(self, range, stop, access)?;
        }
        Ok(())
    }

    /// Cuts off what `range` has past the block that it starts in, where no record of that goes.
    pub(crate) fn within_block(&self, range: Range<u64>) -> Range<u64> {
        let block_end = if self.is_mapped() { None } else { self.file.block_end(range.start) };
        range.start..block_end.map_or(range.end, |end| end.min(range.end))
    }

    /// Like [`Self::read`], but a range that runs past the end of the file stops there.
    #[inline(never)]
    pub(crate) fn read_up_to(&self, range: Range<u64>, access: Access) -> Result<Cow<'_, [u8]>> {
        let mapped = self.random.len() as u64;
        let end = if range.start < mapped { mapped } else { self.len };
        self.read(range.start..range.end.min(end), access)
    }

    #[inline(never)]
    fn fetch(&self, range: Range<u64>, access: Access) -> Result<Cow<'_, [u8]>> {
        if range.start > range.end || range.end > self.len {
            return Err(self.damaged(Corruption::PastTheEnd { offset: range.start }));
        }
        if self.is_mapped() {
            return Err(self.cut_short());
        }
        if let Some(bytes) = self.tail.get(&range) {
            return Ok(Cow::Borrowed(bytes));
        }
        // A lone record is seldom wanted twice, and is not worth keeping.
        let piece = match (self.id.kind, access) {
            (FileKind::Part, Access::Random) => self.cache().get(self.id, &range),
            _ => {
                let stop = self.within_block(range.start..self.len).end;
                Some(read_ahead(self, range.clone(), stop, access)?)
            }
        };
        match piece.as_ref().and_then(|piece| piece.get(&range)) {
            Some(bytes) => Ok(Cow::Owned(bytes.to_vec())),
            None => self.request(range).map(Cow::Owned),
        }
    }

    /// Like [`Self::read_up_to`], with zeros for the sectors that cannot be read.
    pub(crate) fn salvage(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        const SECTOR: u64 = 4096;
        let range = range.start..range.end.min(self.len).max(range.start);
        if let Some(bytes) = self.read(range.clone(), Access::Sequential).ignore_damage()? {
            return Ok(bytes);
        }
        let middle = range.start.midpoint(range.end).next_multiple_of(SECTOR);
        let mut cuts = [middle, middle.saturating_sub(SECTOR)].into_iter();
        Ok(Cow::Owned(match cuts.find(|&cut| range.start < cut && cut < range.end) {
            Some(cut) => [self.salvage(range.start..cut)?, self.salvage(cut..range.end)?].concat(),
            None => vec![0; (range.end - range.start) as usize],
        }))
    }

    /// Takes `range` from the disk cache, and asks the store for what that lacks.
    pub(super) fn request(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.context.archive.check_interrupt()?;
        let ask = |range| {
            self.file.read(range).map_err(|error| self.context.explain(&self.id.path(), error))
        };
        if let Some(cache) = self.context.disk_cache.get() {
            // The cache reads whole pages, and damage next to the range must not count against it.
            let read = cache.read((self.id, self.len), range.clone(), ask).ignore_damage()?;
            if let Some(bytes) = read {
                return Ok(bytes);
            }
        }
        ask(range)
    }

    /// Whether reading `range` would take no request.
    pub(crate) fn is_at_hand(&self, range: &Range<u64>) -> bool {
        self.is_mapped()
            || self.tail.get(range).is_some()
            || self.cache().get(self.id, range).is_some()
    }

    pub(crate) fn cache(&self) -> &Cache {
        match self.id.kind {
            FileKind::Part => &self.context.part_cache,
            _ => &self.context.layer_cache,
        }
    }

    pub(crate) fn will_need(&self, range: Range<u64>) {
        self.file.will_need(range);
    }

    /// The error for bytes that are not what they should be.
    #[cold]
    pub(crate) fn damaged(&self, corruption: impl Into<Corruption>) -> Error {
        // The file may be put back from a copy, and the damage must not outlast that here.
        self.context.disk_cache.get().inspect(|cache| cache.forget(self.id, self.len));
        self.context.archive.damaged(&self.id.path(), corruption)
    }

    pub(crate) fn is_cut_short_before(&self, end: u64) -> bool {
        (1..end.min(self.len)).contains(&(self.random.len() as u64))
    }

    pub(crate) fn cut_short(&self) -> Error {
        self.damaged(Corruption::WrongLength {
            found: self.random.len() as u64,
            expected: self.len,
        })
    }
}

//! Parts, the files that hold records, each with its dictionaries.

mod frames;
mod record;
mod unchecked;
mod writer;

use std::sync::{Arc, OnceLock, PoisonError};

pub(crate) use frames::Frames;
pub(crate) use record::Record;
pub(crate) use unchecked::Unchecked;
pub(crate) use writer::PartWriter;

use crate::error::IgnoreDamage;
use crate::format::record::tie;
use crate::format::{
    Dictionaries, DictionaryRef, FileId, HEADER_LEN, Layout, MAX_LENGTHS_LEN, MAX_RECORD_LEN,
    PartInfo, Row, part,
};
use crate::io::{DataFile, ReadContext, SEVERAL_PAGES};
use crate::store::Access;
use crate::{Corruption, Error, Result};

pub(crate) struct Part {
    pub(crate) file: DataFile,
    pub(crate) info: PartInfo,
    dictionary: OnceLock<Arc<Dictionaries>>,
    /// Whether the file is the part that its name says, once a record of format 1 has had to ask.
    has_own_id: OnceLock<bool>,
}

impl Part {
    pub(crate) fn open(context: &Arc<ReadContext>, info: PartInfo) -> Result<Self> {
        let file = DataFile::open(context, info.id, info.len)?;
        Ok(Self::new(file, info))
    }

    pub(crate) fn new(file: DataFile, info: PartInfo) -> Self {
        Self { file, info, dictionary: OnceLock::new(), has_own_id: OnceLock::new() }
    }

    /// Reads the record that a row points at, and checks that it is the row's.
    pub(crate) fn record_of(self: &Arc<Self>, name: &[u8], row: &Row) -> Result<Record<'_>> {
        let record = self.record(row.place.offset, row.place.len.into())?;
        let is_right = if row.is_reference {
            record.is_file() && row.metadata.is_some_and(|it| it.size == record.body().size)
        } else {
            record.name() == name && record.own_metadata()? == row.metadata
        };
        if is_right && record.place(row.place.part)? == row.place {
            Ok(record)
        } else {
            Err(record.misplaced())
        }
    }

    /// The record that has the content of a row's file, whatever name it has.
    pub(crate) fn shared_record(self: &Arc<Self>, row: &Row) -> Result<Unchecked<'_>> {
        let record = self.unchecked(row.place.offset, row.place.len.into())?;
        let is_right = record.claims_small_file()
            && record.claimed_len() as u64 == row.place.total_len()
            && row.metadata.is_some_and(|it| it.size == record.claimed_size());
        if is_right {
            return Ok(record);
        }
        self.record_of(b"", &Row { is_reference: true, ..row.clone() }).map(Unchecked::from)
    }

    /// Reads the record that starts at `offset`, whatever its length.
    pub(crate) fn record_at(self: &Arc<Self>, offset: u64) -> Result<Record<'_>> {
        let lengths = self.file.salvage(offset..offset + MAX_LENGTHS_LEN as u64)?;
        let len = Layout::peek(&lengths).map(|layout| layout.len() as u64);
        let len = len.filter(|len| offset + len <= self.info.len);
        self.record(offset, len.ok_or_else(|| self.damaged_at(offset))?)
    }

    /// Fails if this is another part under the wrong name, whose sound records could be old ones.
    #[cold]
    pub(crate) fn check_identity(&self) -> Result<()> {
        if self.has_own_id.get().is_none() {
            let header =
                self.file.read(0..HEADER_LEN, Access::Random).ignore_damage()?.unwrap_or_default();
            let is_another = match part::named_by(&header) {
                Some(named) if named != self.info.id => self.is_copy_of(named, &header)?,
                _ => false,
            };
            self.has_own_id.get_or_init(|| !is_another);
        }
        if self.has_own_id.get() == Some(&true) {
            return Ok(());
        }
        Err(self.file.damaged("is another file under this name"))
    }

    #[inline(always)]
    pub(crate) fn tie(&self, offset: u64) -> u32 {
        tie(self.info.id.salt(), offset)
    }

    /// Tells the part `named` from one with a damaged header, which must not cost its records.
    #[cold]
    fn is_copy_of(&self, named: FileId, header: &[u8]) -> Result<bool> {
        let own = part::header(self.info.id);
        if header.iter().zip(own).filter(|(found, own)| **found != *own).count() > 1 {
            return Ok(true);
        }
        // Parts that one writer starts in one millisecond differ in a single byte. This is that
        // other part only if it was copied from there, or swapped with what is there now.
        let len = self.info.len.min(self.info.records_start() + SEVERAL_PAGES);
        let context = self.file.context();
        match context.archive.store().read(&named.path(), len) {
            Ok(there) => Ok(!there.starts_with(header)
                || self.file.read(0..there.len() as u64, Access::Random)? == there),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(context.explain(&named.path(), error)),
        }
    }

    /// Reads and checks the record at `offset`, which is at most `max_len` long.
    #[inline(always)]
    pub(crate) fn record(self: &Arc<Self>, offset: u64, max_len: u64) -> Result<Record<'_>> {
        self.unchecked(offset, max_len)?.check()
    }

    /// The same, but only the record's start is looked at.
    #[inline(always)]
    pub(crate) fn unchecked(self: &Arc<Self>, offset: u64, max_len: u64) -> Result<Unchecked<'_>> {
        let bytes = self.file.read_record(offset, max_len.min(MAX_RECORD_LEN))?;
        let Some(layout) = Layout::parse(&bytes) else {
            let is_cut = self.file.is_cut_short_before(offset + max_len);
            return Err(if is_cut { self.file.cut_short() } else { self.damaged_at(offset) });
        };
        Ok(Unchecked::new(Record { part: self, offset, layout, bytes }))
    }

    /// Checks the record that `bytes`, which were read from `offset`, start with.
    #[inline]
    pub(crate) fn record_in<'a>(
        self: &'a Arc<Self>,
        bytes: &'a [u8],
        offset: u64,
    ) -> Result<Record<'a>> {
        let layout = Layout::parse(bytes).ok_or_else(|| self.damaged_at(offset))?;
        Unchecked::new(Record { part: self, offset, layout, bytes: bytes.into() }).check()
    }

    #[inline]
    fn dictionary(self: &Arc<Self>) -> Result<&Dictionaries> {
        match self.dictionary.get() {
            Some(dictionary) => Ok(dictionary),
            None => self.load_dictionary(),
        }
    }

    #[cold]
    fn load_dictionary(self: &Arc<Self>) -> Result<&Dictionaries> {
        let damaged = || self.file.damaged("has a damaged dictionary");
        let wanted = self.info.dictionary.ok_or_else(damaged)?;
        let all = &self.file.context().dictionaries;
        let shared = all
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(wanted.id)
            .or_default()
            .clone();
        // Held throughout, so that threads which all need it fetch it once.
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(dictionary) = shared.clone() {
            return Ok(self.dictionary.get_or_init(|| dictionary));
        }
        let load = |offset| {
            let record = self.record(offset, wanted.record_len.into())?;
            let bytes = record.body().stored;
            let is_wanted = DictionaryRef::new(bytes, record.layout.len()) == wanted;
            is_wanted.then(|| Dictionaries::decode(bytes)).flatten().ok_or_else(damaged)
        };
        let first = load(HEADER_LEN).ignore_damage()?;
        let dictionary = Arc::new(first.map_or_else(|| load(self.info.records_end()), Ok)?);
        *shared = Some(dictionary.clone());
        Ok(self.dictionary.get_or_init(|| dictionary))
    }

    #[cold]
    pub(crate) fn damaged_at(&self, offset: u64) -> Error {
        self.file.damaged(Corruption::BadRecord { offset })
    }
}

//! Many writers, one commit. Each uploads its parts and a file of its rows, and hands on a small
//! value that names them. Whoever has all those values commits them as one layer.

mod commit;
mod rows_file;

use std::sync::Arc;

pub use self::commit::CommitOptions;
use self::rows_file::RowsWriter;
use super::{Packer, Writer};
use crate::format::{
    Fields, FileId, FileKind, MAX_DATA_FILE_LEN, MAX_PARTS, PartInfo, Put, unseal,
};
use crate::history::Creation;
use crate::io::Uploads;
use crate::layer::{Staged, StagedPart};
use crate::part::Part;
use crate::util::Cursor;
use crate::{Error, Result};

const MAGIC: &[u8] = b"HPFS\x01";

/// Changes that are uploaded but not committed; see [`Writer::stage`].
///
/// They can be committed for as long as a compaction's grace period, which is 7 days by default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StagedChanges {
    rows_file: (FileId, u64),
    /// Each with whether it is only borrowed from the archive. Rows number them in this order.
    parts: Vec<(PartInfo, bool)>,
    /// How many rows later ones of the same name have taken the place of.
    repeats: u64,
}

impl Writer {
    /// Uploads all changes since the last commit, and leaves them for [`Archive::commit`](crate::Archive::commit)
    /// in any process. Until then nothing shows. The writer goes on with no changes.
    ///
    /// ```
    /// use hpf_format::{CommitOptions, Reader, StagedChanges, Writer};
    ///
    /// # let archive = hpf_format::Archive::new(hpf_format::store::MemoryStore::new());
    /// let mut staged = Vec::new();
    /// for worker in ["a", "b"] {
    ///     let mut writer = Writer::open(&archive)?;
    ///     writer.put(worker, b"done")?;
    ///     let message = writer.stage()?.to_bytes();
    ///     staged.push(StagedChanges::from_bytes(&message)?);
    /// }
    /// assert_eq!(archive.commit(&staged, &CommitOptions::default())?.generation, 1);
    /// assert_eq!(Reader::open(&archive)?.len(), 2);
    /// # Ok::<(), hpf_format::Error>(())
    /// ```
    pub fn stage(&mut self) -> Result<StagedChanges> {
        let packer = self.take_packer()?;
        (self.has_failed, self.may_mark) = (true, false);
        let ((own, _), mut uploads) = packer.finish_whole()?;
        let copied = self.copy_small_loans(&own, &mut uploads)?;

        let mut file = RowsWriter::new(uploads.create(FileKind::Staged)?);
        let (mut parts, mut repeats) = (Vec::new(), own.rows.given());
        repeats -= file.add(&own, &mut parts)?;
        copied.iter().try_for_each(|copied| file.add(copied, &mut parts).map(drop))?;
        let rows_file = file.finish(&mut uploads)?;

        uploads.finishing.wait()?;
        let staged = StagedChanges { rows_file, parts, repeats };
        uploads.release(&staged.files().collect::<Vec<_>>());
        self.creation.iter_mut().for_each(Creation::keep);
        self.has_failed = false;
        Ok(staged)
    }

    /// Any commit may fold and delete a small part, so the entries that share content in one get their own.
    fn copy_small_loans(&self, staged: &Staged, uploads: &mut Uploads) -> Result<Option<Staged>> {
        if !staged.parts.iter().any(|part| small_loan(part).is_some()) {
            return Ok(None);
        }
        let settings = self.options.over(self.base.settings);
        let mut packer = Packer::new(uploads.hand_over(), settings, &self.pool, None);
        let mut rows = staged.rows.cursor()?;
        while let Some((name, row)) = Staged::row(&rows) {
            let part = staged.parts.get(row.place.part as usize).filter(|_| row.has_record());
            if let Some(part) = part.and_then(small_loan) {
                packer.copy(name, &row, &part.record_of(name, &row)?)?;
            }
            rows.advance()?;
        }
        Ok(Some(uploads.take_back(packer.finish_whole()?).0))
    }
}

fn small_loan(part: &StagedPart) -> Option<&Arc<Part>> {
    match part {
        StagedPart::Lent(part, _) if part.info.is_small() => Some(part),
        _ => None,
    }
}

impl StagedChanges {
    /// For sending to another process that runs the same release of hpf. It has some 50 bytes for each part.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        self.rows_file.0.encode(&mut out);
        out.put_varints([self.rows_file.1, self.repeats, self.parts.len() as u64]);
        for (info, is_borrowed) in &self.parts {
            info.encode(0, &mut out);
            out.push((*is_borrowed).into());
        }
        out.seal(0, 0);
        out
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has made.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let part = |fields: &mut Fields<'_>| {
            let info = PartInfo::decode(fields.take(PartInfo::ENCODED_LEN as usize)?, 0)?;
            Some((info, fields.u8()? == 1))
        };
        let decode = || {
            let fields = &mut Fields(unseal(bytes, 0)?.strip_prefix(MAGIC)?);
            let rows_file =
                (FileId::decode(fields, FileKind::Staged)?, fields.up_to(MAX_DATA_FILE_LEN)?);
            Some(Self {
                rows_file,
                repeats: fields.varint()?,
                parts: fields.list(MAX_PARTS, part)?,
            })
        };
        decode().ok_or_else(|| {
            Error::invalid("staged changes", "they are not from this version of hpf")
        })
    }

    /// The files that its writer has made.
    fn files(&self) -> impl Iterator<Item = FileId> {
        let written = self.parts.iter().filter(|(_, is_borrowed)| !is_borrowed);
        [self.rows_file.0].into_iter().chain(written.map(|(info, _)| info.id))
    }
}

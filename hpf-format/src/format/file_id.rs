//! Names for the files in an archive's `data` folder. No name is ever used twice.

use super::wire::{Fields, Put};

pub(crate) const DATA_FOLDER: &str = "data";

/// What a data file holds. The order is a safe one to delete in: parts before what lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FileKind {
    Part,
    PartList,
    Layer,
    /// A repaired stand-in for the manifest of an older generation.
    Manifest,
}

impl FileKind {
    const ALL: [Self; 4] = [Self::Part, Self::PartList, Self::Layer, Self::Manifest];

    fn extension(self) -> &'static str {
        match self {
            Self::Part => "part",
            Self::PartList => "parts",
            Self::Layer => "layer",
            Self::Manifest => "manifest",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileId {
    pub(crate) kind: FileKind,
    /// When the file was started, in milliseconds, but never below the archive's floor.
    pub(crate) stamp: u64,
    /// Random, and the same for all files of one writer.
    pub(crate) writer: u64,
    pub(crate) sequence: u32,
}

impl FileId {
    pub(crate) const LEN: usize = 20;

    pub(crate) fn path(self) -> String {
        format!("{DATA_FOLDER}/{}", self.name())
    }

    pub(crate) fn name(self) -> String {
        let Self { kind, stamp, writer, sequence } = self;
        format!("{stamp:012x}-{writer:016x}-{sequence:08x}.{}", kind.extension())
    }

    /// Parses a name from a listing; anything that hpf would not have written is `None`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let mut numbers = stem.split('-').map(|hex| u64::from_str_radix(hex, 16).ok());
        let id = Self {
            kind: FileKind::ALL.into_iter().find(|kind| kind.extension() == extension)?,
            stamp: numbers.next()??,
            writer: numbers.next()??,
            sequence: numbers.next()??.try_into().ok()?,
        };
        (id.name() == name).then_some(id)
    }

    /// Salts the checksums in this file, so that no other file's bytes pass for its own.
    pub(crate) fn salt(self) -> u64 {
        self.writer ^ (u64::from(self.sequence) << 32)
    }

    /// Stands for one place in the file, as the key of a map.
    pub(crate) fn key(self, offset: u64) -> [u8; 32] {
        let words = [self.stamp, self.writer, self.sequence.into(), offset].map(u64::to_le_bytes);
        std::array::from_fn(|index| words[index / 8][index % 8])
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        out.put_u64(self.stamp);
        out.put_u64(self.writer);
        out.put_u32(self.sequence);
    }

    pub(crate) fn decode(fields: &mut Fields<'_>, kind: FileKind) -> Option<Self> {
        Some(Self { kind, stamp: fields.u64()?, writer: fields.u64()?, sequence: fields.u32()? })
    }
}

pub(crate) fn encode_ids(ids: &[FileId], out: &mut Vec<u8>) {
    out.put_varint(ids.len() as u64);
    for id in ids {
        id.encode(out);
    }
}

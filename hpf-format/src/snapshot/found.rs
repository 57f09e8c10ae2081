//! An entry that a lookup has found: in its own record, or as a row of a group.

use std::borrow::Cow;

use super::Fetched;
use crate::format::{RecordType, Row};
use crate::index::Slot;
use crate::layer::{Group, Layer, Location};
use crate::part::Record;
use crate::{Kind, Metadata, Result};

pub(crate) enum Found<'a> {
    Record(Location<'a>, Record<'a>),
    Row(&'a Layer, Row),
}

/// A file's checked record.
pub(crate) struct FileRecord<'a, 'n> {
    /// As it was asked for.
    pub(crate) name: &'n [u8],
    pub(crate) record: Record<'a>,
    /// Set if the record is another entry's.
    pub(crate) metadata: Option<Metadata>,
}

impl<'a> Found<'a> {
    /// What the `record` at `location` says of `name`, if anything.
    pub(crate) fn in_record(
        location: Location<'a>,
        record: Record<'a>,
        name: &[u8],
    ) -> Result<Option<Self>> {
        if record.record_type() == RecordType::Group {
            return Ok(Group::find(&record, name)?.map(|row| Self::Row(location.layer, row)));
        }
        Ok((record.name() == name).then_some(Self::Record(location, record)))
    }

    /// `None` for a removal.
    pub(crate) fn kind(&self) -> Option<Kind> {
        match self {
            Self::Record(_, record) => record.record_type().kind(),
            Self::Row(_, row) => row.metadata.map(|metadata| metadata.kind),
        }
    }

    pub(crate) fn metadata(&self) -> Result<Option<Metadata>> {
        match self {
            Self::Record(_, record) => record.own_metadata(),
            Self::Row(_, row) => Ok(row.metadata),
        }
    }

    /// Of the link called `name`.
    pub(crate) fn target(&self, name: &[u8]) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Record(_, record) => record.content(),
            Self::Row(layer, row) => layer.target_of(name, row),
        }
    }

    /// Where a file's content is.
    pub(crate) fn location(&self) -> Option<Location<'a>> {
        match self {
            // The index has only rounded lengths.
            Self::Record(Location { layer, slot }, record) => Some(Location {
                layer,
                slot: Slot { max_len: record.encoded().len() as u32, ..*slot },
            }),
            Self::Row(layer, row) => Location::of(layer, row),
        }
    }

    pub(crate) fn into_file<'n>(self, name: &'n [u8]) -> Result<Fetched<'a, 'n>> {
        let (record, metadata) = match self {
            Self::Record(_, record) => (record.into(), None),
            Self::Row(layer, row) => {
                (layer.part(row.place.part)?.shared_record(&row)?, row.metadata)
            }
        };
        Ok(Fetched { name: name.into(), record, metadata })
    }
}

impl FileRecord<'_, '_> {
    pub(crate) fn metadata(&self) -> Result<Metadata> {
        self.metadata.map_or_else(|| self.record.metadata(), Ok)
    }
}

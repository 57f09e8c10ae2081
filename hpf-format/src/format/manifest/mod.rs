//! The manifest: one small file that says what a generation is made of and what history is kept.

mod kept;
mod layer_ref;
mod lineage;

use std::collections::BTreeMap;
use std::sync::Arc;

use derive_more::{Display, TryFrom};

pub(crate) use kept::{Description, Hold, Kept, State};
#[cfg(feature = "testing")]
pub(crate) use layer_ref::INLINE_PARTS;
pub(crate) use layer_ref::{LayerRef, SMALL_LAYER};

use self::lineage::Lineage;
use super::settings::Settings;
use super::totals::{Changes, Totals};
use super::wire::{Fields, Put, unseal};
use crate::format::{MAX_COUNTER, MAX_LAYERS, MAX_MESSAGE_LEN, MAX_TAGS};

const MAGIC: &[u8] = b"HPFM";

/// The format version that this code writes. It reads every earlier one too.
pub(crate) const VERSION: u16 = 2;

/// How many commits a writer can fall behind and still learn whether its own got in.
pub(crate) const RECENT_COMMITS: usize = 256;

/// What the root of a layer names if the layer describes no whole generation of its archive, as when
/// it is written to lie under others. Generation 0 has no layers.
pub(crate) const NO_GENERATION: u64 = 0;

const ERASED: u64 = 1;
const MESSAGE: u64 = 2;
const LINEAGE: u64 = 3;
const STAGED: u64 = 4;

/// What a commit did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, TryFrom)]
#[display(rename_all = "lowercase")]
#[try_from(repr)]
#[repr(u8)]
#[non_exhaustive]
pub enum Operation {
    /// Made the empty archive.
    #[default]
    Create,
    /// Added, replaced or removed entries, or changed settings.
    Write,
    /// Set or deleted a tag.
    Tag,
    /// Made an earlier generation current again.
    Restore,
    /// Reclaimed space.
    Compact,
    /// Reclaimed space and dropped all history.
    Purge,
    /// Rebuilt damaged files.
    Repair,
    /// Renamed entries.
    Move,
    /// Duplicated entries.
    Copy,
    /// Removed names from all of the history.
    Erase,
    /// Something that only a later version of hpf does.
    Other,
}

impl Operation {
    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(fields.u8()?.try_into().unwrap_or(Self::Other))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Manifest {
    /// The format that it was read in.
    pub(crate) version: u16,
    /// Features that only a writer needs. This version knows none.
    pub(crate) write_features: u32,
    pub(crate) archive_id: u64,
    pub(crate) seed: u64,
    pub(crate) generation: u64,
    /// Milliseconds since 1970.
    pub(crate) time: u64,
    pub(crate) operation: Operation,
    /// Counts the commits, such as restores and repairs, that did more than add to the layers.
    pub(crate) era: u64,
    /// A new file with a stamp below this may have been swept away, so it cannot be committed.
    pub(crate) floor: u64,
    /// When a repair last lost something, or 0. Files that it gave up on get a grace period.
    pub(crate) repaired: u64,
    /// The last generation whose commit erased anything, or 0. Nothing older may be brought back.
    pub(crate) erased: u64,
    /// Something was removed or replaced since the last purge, and may live on in a dictionary.
    pub(crate) needs_purge: bool,
    pub(crate) settings: Settings,
    pub(crate) totals: Totals,
    pub(crate) changes: Changes,
    /// Oldest first.
    pub(crate) layers: Vec<LayerRef>,
    /// The random id of this commit.
    pub(crate) commit: u64,
    /// The ids of the commits before it, newest first.
    pub(crate) ancestors: Vec<u64>,
    /// The older generations that stay readable, oldest first.
    pub(crate) kept: Vec<Kept>,
    pub(crate) tags: BTreeMap<String, u64>,
    pub(crate) message: String,
    pub(crate) lineage: Lineage,
    /// The salts of the staged rows files that are committed and may still exist.
    pub(crate) staged: Vec<u64>,
}

fn decode_message(Fields(bytes): Fields<'_>) -> Option<String> {
    Some(str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_MESSAGE_LEN)?.into())
}

/// Why bytes are not a manifest that this version can read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// The checksum or the structure is wrong. The version is what the bytes claim.
    Damaged {
        version: Option<u16>,
    },
    Version(u16),
    Features(u32),
}

impl Manifest {
    /// This generation as a later manifest would keep it.
    pub(crate) fn as_kept(&self) -> Kept {
        let Self { generation, commit, time, operation, settings, totals, changes, .. } = *self;
        let (layers, message) = (self.layers.clone(), self.message.clone());
        let state = State { operation, settings, totals, changes, layers, message };
        let (hold, description) = (Hold::None, Description::Inline(Arc::new(state)));
        Kept { generation, commit, time, ended: time, hold, is_checkpoint: false, description }
    }

    /// A manifest for just the generation `kept`, with no history of its own.
    pub(crate) fn of_kept(&self, kept: &Kept, state: &State) -> Self {
        let Kept { generation, commit, time, .. } = *kept;
        let State { operation, settings, totals, changes, layers, message } = state.clone();
        let (ancestors, kept, tags, lineage, staged) = Default::default();
        Self {
            generation,
            time,
            operation,
            settings,
            totals,
            changes,
            layers,
            commit,
            ancestors,
            kept,
            tags,
            message,
            lineage,
            staged,
            ..*self
        }
    }

    /// Every generation that stays readable, oldest first, ending with this one.
    pub(crate) fn history(&self) -> impl DoubleEndedIterator<Item = Kept> + '_ {
        self.kept.iter().cloned().chain([self.as_kept()])
    }

    /// The number and the layers of every generation that this describes, oldest first.
    pub(crate) fn stacks(&self) -> impl Iterator<Item = (u64, &[LayerRef])> {
        let older =
            self.kept.iter().filter_map(|kept| Some((kept.generation, &*kept.state()?.layers)));
        older.chain([(self.generation, &*self.layers)])
    }

    /// The kept generations that only their own format 1 manifests describe, oldest first.
    pub(crate) fn undescribed(&self) -> impl DoubleEndedIterator<Item = &Kept> {
        self.kept.iter().filter(|kept| kept.state().is_none())
    }

    pub(crate) fn keeps(&self, generation: u64) -> Option<Kept> {
        if generation == self.generation {
            return Some(self.as_kept());
        }
        let position = self.kept.binary_search_by_key(&generation, |kept| kept.generation).ok()?;
        Some(self.kept[position].clone())
    }

    /// The id of the commit that made `generation`, if that is recent enough to be listed.
    pub(crate) fn commit_of(&self, generation: u64) -> Option<u64> {
        match self.generation.checked_sub(generation)? {
            0 => Some(self.commit),
            age => self.ancestors.get(age as usize - 1).copied(),
        }
    }

    pub(crate) fn tags_of(&self, generation: u64) -> impl Iterator<Item = &String> {
        self.tags.iter().filter(move |(_, tagged)| **tagged == generation).map(|(tag, _)| tag)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_u16(VERSION);
        out.put_u32(0);
        out.put_u32(self.write_features);
        for number in [self.archive_id, self.seed, self.commit] {
            out.put_u64(number);
        }
        out.put_varints([self.generation, self.time, self.era, self.floor, self.repaired]);
        out.push(self.operation as u8);
        out.push(self.needs_purge.into());
        self.settings.encode(&mut out);
        out.put_varints(self.totals.to_array());
        out.put_varints(self.changes.to_array());
        out.put_varint(self.layers.len() as u64);
        self.layers.iter().for_each(|layer| layer.encode(&mut out));
        out.put_varint(self.ancestors.len() as u64);
        self.ancestors.iter().for_each(|&commit| out.put_u64(commit));
        kept::encode(&self.kept, &mut out);
        out.put_varint(self.tags.len() as u64);
        for (tag, &generation) in &self.tags {
            out.put_bytes(tag.as_bytes());
            out.put_varint(generation);
        }
        if !self.message.is_empty() {
            out.put_field(MESSAGE, self.message.as_bytes());
        }
        if self.lineage != Lineage::default() {
            out.put_field(LINEAGE, &self.lineage.encode());
        }
        if !self.staged.is_empty() {
            let mut list = Vec::new();
            list.put_varint(self.staged.len() as u64);
            self.staged.iter().for_each(|&salt| list.put_u64(salt));
            out.put_field(STAGED, &list);
        }
        out.put_tagged(&[(ERASED, self.erased)]);
        out.seal(0, 0);
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let version = bytes.strip_prefix(MAGIC).and_then(|rest| Fields(rest).u16());
        let damaged = || Unreadable::Damaged { version };
        let mut fields = Fields(unseal(bytes, 0).ok_or_else(damaged)?);
        let version = version.ok_or_else(damaged)?;
        if !(1..=VERSION).contains(&version) {
            return Err(Unreadable::Version(version));
        }
        fields.take(MAGIC.len() + 2);
        match fields.u32().ok_or_else(damaged)? {
            0 => Self::decode_fields(version, &mut fields).ok_or_else(damaged),
            features => Err(Unreadable::Features(features)),
        }
    }

    fn decode_fields(version: u16, fields: &mut Fields<'_>) -> Option<Self> {
        let layer = if version == 1 { LayerRef::decode_v1 } else { LayerRef::decode };
        let tag = |fields: &mut Fields<'_>| {
            Some((String::from_utf8(fields.bytes()?.to_vec()).ok()?, fields.varint()?))
        };
        let mut manifest = Self {
            version,
            erased: 0,
            message: String::new(),
            lineage: Lineage::default(),
            staged: Vec::new(),
            write_features: fields.u32()?,
            archive_id: fields.u64()?,
            seed: fields.u64()?,
            commit: fields.u64()?,
            generation: fields.up_to(MAX_COUNTER)?,
            time: fields.up_to(MAX_COUNTER)?,
            era: fields.up_to(MAX_COUNTER)?,
            floor: fields.up_to(MAX_COUNTER)?,
            repaired: fields.up_to(MAX_COUNTER)?,
            operation: Operation::decode(fields)?,
            needs_purge: fields.u8()? & 1 == 1,
            settings: Settings::decode(fields)?,
            totals: Totals::from_array(fields.varints()?),
            changes: Changes::from_array(fields.varints()?),
            layers: fields.list(MAX_LAYERS, layer)?,
            ancestors: fields.list(RECENT_COMMITS as u64 - 1, Fields::u64)?,
            kept: if version == 1 {
                fields.list(u64::MAX, Kept::decode_v1)
            } else {
                kept::decode(fields)
            }?,
            tags: fields.list(MAX_TAGS as u64, tag)?.into_iter().collect(),
        };
        if version > 1 {
            fields.tagged(|tag, mut value| {
                match tag {
                    ERASED => manifest.erased = value.varint()?,
                    MESSAGE => manifest.message = decode_message(value)?,
                    LINEAGE => manifest.lineage = Lineage::decode(&mut value)?,
                    STAGED => manifest.staged = value.list(u64::MAX, Fields::u64)?,
                    _ => {}
                }
                Some(())
            })?;
        }
        let generations = manifest.kept.iter().map(|kept| kept.generation);
        let in_order = generations.chain([manifest.generation]).is_sorted_by(|a, b| a < b);
        in_order.then_some(manifest)
    }
}

//! The history in a manifest: a line for each older generation that stays readable.
//!
//! A line holds all that there is to know about its generation, as its differences from the line
//! before. So older manifests are not needed, and history takes space in proportion to its length.

use std::sync::Arc;

use super::{LayerRef, Operation, decode_message};
use crate::format::{
    Fields, FileId, FileKind, MAX_COUNTER, MAX_LAYERS, MAX_LAYERS_IN_HISTORY, Put, Totals,
    encode_ids,
};
use crate::{Changes, Settings};

const HOLD_MASK: u8 = 0b11;
const IS_CHECKPOINT: u8 = 1 << 2;
const IS_IN_A_FILE: u8 = 1 << 3;
const HAS_SETTINGS: u8 = 1 << 4;
const HAS_TOTALS: u8 = 1 << 5;

const MESSAGE: u64 = 1;

/// A generation in the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Kept {
    pub(crate) generation: u64,
    pub(crate) commit: u64,
    pub(crate) time: u64,
    /// The time of the commit after it.
    pub(crate) ended: u64,
    pub(crate) hold: Hold,
    /// A later step of the same job has taken its place, so it does not count as one to keep.
    pub(crate) is_checkpoint: bool,
    pub(crate) description: Description,
}

/// Why a generation stays for a day after it has ended, however many follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    None = 0,
    /// It was the newest for long enough that someone may want it back.
    Undo = 1,
    /// It is the last to use a file that is too large for its readers to keep.
    Readers = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Description {
    Inline(Arc<State>),
    /// Format 1 leaves it to the generation's own manifest, or to this stand-in for that.
    InFile(Option<FileId>),
}

/// What a generation holds, and how it came about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    pub(crate) operation: Operation,
    pub(crate) settings: Settings,
    pub(crate) totals: Totals,
    pub(crate) changes: Changes,
    pub(crate) layers: Vec<LayerRef>,
    pub(crate) message: String,
}

impl State {
    /// Returns the flags that say which fields differ from `previous`.
    fn encode(&self, previous: &Self, out: &mut Vec<u8>) -> u8 {
        let mut flags = 0;
        out.push(self.operation as u8);
        out.put_varints(self.changes.to_array());
        if self.settings != previous.settings {
            flags |= HAS_SETTINGS;
            self.settings.encode(out);
        }
        if self.totals != previous.totals {
            flags |= HAS_TOTALS;
            out.put_varints(self.totals.to_array());
        }
        let shared = self.layers.iter().zip(&previous.layers).take_while(|(a, b)| a == b).count();
        out.put_varint(shared as u64);
        out.put_varint((self.layers.len() - shared) as u64);
        self.layers[shared..].iter().for_each(|layer| layer.encode(out));
        flags
    }

    fn decode(previous: &Self, flags: u8, fields: &mut Fields<'_>) -> Option<Self> {
        let (operation, changes) =
            (Operation::decode(fields)?, Changes::from_array(fields.varints()?));
        let settings =
            if flags & HAS_SETTINGS == 0 { previous.settings } else { Settings::decode(fields)? };
        let totals = if flags & HAS_TOTALS == 0 {
            previous.totals
        } else {
            Totals::from_array(fields.varints()?)
        };
        let mut layers = previous.layers.get(..fields.varint()? as usize)?.to_vec();
        layers.extend(fields.list(MAX_LAYERS - layers.len() as u64, LayerRef::decode)?);
        Some(Self { operation, settings, totals, changes, layers, message: String::new() })
    }
}

impl Kept {
    pub(crate) fn state(&self) -> Option<&State> {
        match &self.description {
            Description::Inline(state) => Some(state),
            Description::InFile(_) => None,
        }
    }

    pub(crate) fn stand_in(&self) -> Option<FileId> {
        match self.description {
            Description::InFile(stand_in) => stand_in,
            Description::Inline(_) => None,
        }
    }

    pub(super) fn decode_v1(fields: &mut Fields<'_>) -> Option<Self> {
        let (generation, commit, time) =
            (fields.varint()?, fields.u64()?, fields.up_to(MAX_COUNTER)?);
        let _era = fields.varint()?;
        let (hold, description) = (Hold::None, in_file(fields)?);
        Some(Self {
            generation,
            commit,
            time,
            ended: time,
            hold,
            is_checkpoint: false,
            description,
        })
    }
}

fn in_file(fields: &mut Fields<'_>) -> Option<Description> {
    let mut stand_in = fields.list(1, |fields| FileId::decode(fields, FileKind::Manifest))?;
    Some(Description::InFile(stand_in.pop()))
}

pub(super) fn encode(history: &[Kept], out: &mut Vec<u8>) {
    let (mut generation, mut time, mut previous) = (0, 0, Arc::<State>::default());
    out.put_varint(history.len() as u64);
    for kept in history {
        let flags_at = out.len();
        out.push(kept.hold as u8 | if kept.is_checkpoint { IS_CHECKPOINT } else { 0 });
        out.put_varint(kept.generation - generation);
        out.put_u64(kept.commit);
        out.put_signed(kept.time.wrapping_sub(time).cast_signed());
        out.put_signed(kept.ended.wrapping_sub(kept.time).cast_signed());
        (generation, time) = (kept.generation, kept.ended);
        out[flags_at] |= match &kept.description {
            Description::Inline(state) => {
                let flags = state.encode(&previous, out);
                previous = state.clone();
                flags
            }
            Description::InFile(stand_in) => {
                encode_ids(stand_in.as_slice(), out);
                IS_IN_A_FILE
            }
        };
        if let Some(state) = kept.state().filter(|state| !state.message.is_empty()) {
            out.put_field(MESSAGE, state.message.as_bytes());
        }
        out.put_tagged(&[]);
    }
}

pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Vec<Kept>> {
    let (mut generation, mut ended, mut previous) = (0u64, 0, Arc::<State>::default());
    let mut budget = MAX_LAYERS_IN_HISTORY;
    let later = |time: u64, by| time.checked_add_signed(by).filter(|&time| time <= MAX_COUNTER);
    fields.list(u64::MAX, |fields| {
        let flags = fields.u8()?;
        generation = generation.checked_add(fields.varint()?)?;
        let (commit, time) = (fields.u64()?, later(ended, fields.signed()?)?);
        ended = later(time, fields.signed()?)?;
        let description = if flags & IS_IN_A_FILE == 0 {
            let mut state = State::decode(&previous, flags, fields)?;
            fields.tagged(|tag, value| {
                if tag == MESSAGE {
                    state.message = decode_message(value)?;
                }
                Some(())
            })?;
            previous = Arc::new(state);
            budget = budget.checked_sub(previous.layers.len())?;
            Description::Inline(previous.clone())
        } else {
            let description = in_file(fields)?;
            fields.tagged(|_, _| Some(()))?;
            description
        };
        let hold = *[Hold::None, Hold::Undo, Hold::Readers].get(usize::from(flags & HOLD_MASK))?;
        let is_checkpoint = flags & IS_CHECKPOINT != 0;
        Some(Kept { generation, commit, time, ended, hold, is_checkpoint, description })
    })
}

//! Picks one of the kept generations by its number, a tag or a time.

use std::convert::Infallible;
use std::str::FromStr;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::format::{Kept, Manifest};
use crate::name::escape;
use crate::{Archive, Cause, Error, ErrorKind, Result};

/// One of the states that an archive keeps.
///
/// ```
/// use hpf_format::At;
///
/// assert_eq!("12".parse(), Ok(At::Generation(12)));
/// assert_eq!("v1.2".parse(), Ok(At::Tag("v1.2".into())));
/// assert_eq!("2026-12-25 18:00".parse(), Ok(At::Time("2026-12-25 18:00".into())));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
pub enum At {
    /// The generation with this number.
    #[display("generation {_0}")]
    Generation(u64),
    /// The generation with this tag.
    #[display("tag `{}`", escape(_0.as_bytes()))]
    Tag(String),
    /// The generation that was the newest at this ISO 8601 time, or at the end of this date. Either is
    /// in UTC unless it has an offset. If there is a tag that is spelled the same, that is meant.
    #[display("generation at {}", escape(_0.as_bytes()))]
    Time(String),
}

impl FromStr for At {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.parse() {
            Ok(generation) => Self::Generation(generation),
            Err(_) if last_millisecond(text).is_some() => Self::Time(text.into()),
            Err(_) => Self::Tag(text.into()),
        })
    }
}

impl From<SystemTime> for At {
    fn from(time: SystemTime) -> Self {
        let furthest = if time < SystemTime::UNIX_EPOCH { Timestamp::MIN } else { Timestamp::MAX };
        Self::Time(format!("{:.3}", Timestamp::try_from(time).unwrap_or(furthest)))
    }
}

impl At {
    pub(crate) fn resolve(&self, archive: &Archive, newest: &Manifest) -> Result<Kept> {
        let generation = match self {
            Self::Generation(generation) => Some(*generation),
            Self::Time(text) if !newest.tags.contains_key(text) => {
                current_at(text, archive, newest)?
            }
            Self::Tag(tag) | Self::Time(tag) => newest.tags.get(tag).copied(),
        };
        generation.and_then(|generation| newest.keeps(generation)).ok_or_else(|| {
            let archive = archive.to_string();
            match generation.filter(|&generation| generation < newest.generation) {
                Some(generation) => Cause::NoLongerKept { archive, generation }.into(),
                None => {
                    let is_like_a_time = matches!(self, Self::Tag(tag) if tag.starts_with("20"));
                    let forms =
                        ", and a time is written as 2026-12-25 18:00 or 2026-12-25T18:00+01:00";
                    let at = format!("{self}{}", if is_like_a_time { forms } else { "" });
                    Cause::NoGeneration { archive, at }.into()
                }
            }
        })
    }
}

/// `None` if the time is before all that is kept. An older generation never stands in for one that has expired.
fn current_at(text: &str, archive: &Archive, newest: &Manifest) -> Result<Option<u64>> {
    let Some(time) = last_millisecond(text).and_then(|time| u64::try_from(time).ok()) else {
        return Ok(None);
    };
    let Some(last) = newest.history().rev().find(|kept| kept.time <= time) else { return Ok(None) };
    let generation = last.generation;
    if generation == newest.generation
        || time < last.ended
        || newest.keeps(generation + 1).is_some()
    {
        return Ok(Some(generation));
    }
    let reason = format!("the generation that was the newest at {text} is no longer kept");
    Err(Error::refused(ErrorKind::NotFound, archive, reason)
        .with_hint(format!("the nearest earlier generation that is still kept is {generation}")))
}

/// A date lasts to its end, and so does a whole second, since that is all that a log shows.
fn last_millisecond(text: &str) -> Option<i64> {
    let civil = || {
        if text.contains([' ', 'T', 't']) {
            text.parse::<DateTime>()
        } else {
            Ok(text.parse::<Date>()?.to_datetime(Time::MAX))
        }
    };
    let time = text.parse().or_else(|_| Offset::UTC.to_timestamp(civil()?)).ok()?;
    let is_whole = time.subsec_nanosecond() == 0 && !text.contains(['.', ',']);
    Some(time.as_millisecond() + if is_whole { 999 } else { 0 })
}

//! What a page's address points at. It all goes in the query, where a name can hold any bytes.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::path::DfsPath;
use crate::{Id, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub(super) struct Place {
    pub(super) path: DfsPath,
    /// A name in the archive at `path`.
    pub(super) entry: Option<Vec<u8>>,
    /// Where a long listing goes on.
    pub(super) after: Option<Vec<u8>>,
    /// The name that a listing is to jump to.
    pub(super) from: Option<String>,
    /// Whose log, if not the name server's.
    pub(super) server: Option<Id>,
}

impl Place {
    pub(super) fn parse(query: Option<&str>) -> Result<Self> {
        let query = query.unwrap_or_default();
        // A form cannot hold a name's bytes, so it holds the query of the page that it is on.
        let page = text_in(query, "on").unwrap_or_else(|| query.into());
        let (bytes, text) = (|key| value_in(&page, key), |key| text_in(&page, key));
        Ok(Self {
            from: text_in(query, "from").filter(|name| !name.is_empty()),
            path: DfsPath::new(&text("path").unwrap_or_default())?,
            entry: bytes("entry"),
            after: bytes("after"),
            server: text("server").map(|id| id.parse()).transpose()?,
        })
    }
}

fn value_in(query: &str, key: &str) -> Option<Vec<u8>> {
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(other, _)| *other == key)?;
    Some(percent_decode_str(&value.replace('+', " ")).collect())
}

fn text_in(query: &str, key: &str) -> Option<String> {
    value_in(query, key).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A name that sorts just before `name`, since a listing goes on after the one that it is given.
pub(super) fn just_before(name: &str) -> String {
    let mut chars = name.chars();
    let lower = chars.next_back().and_then(|last| ('\0'..last).next_back());
    chars.chain(lower).chain(lower.map(|_| char::MAX)).collect()
}

/// The address of a `page` about `path`, with more of the query.
pub(super) fn link(page: &str, path: &str, more: &[(&str, &[u8])]) -> String {
    let mut link = format!("/{page}?path={}", percent_encode(path.as_bytes(), ESCAPED));
    for (key, value) in more {
        let _ = write!(link, "&{key}={}", percent_encode(value, ESCAPED));
    }
    link
}

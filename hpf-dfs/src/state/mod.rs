//! What the name server must never forget: the namespace, and its snapshot and edit log on disk.
//!
//! The namespace is a pure function of the logged records, so replaying them rebuilds it exactly.
//! `spec/dfs.md` has the bytes and the rules.

mod apply;
mod discarded;
pub(crate) mod files;
mod folder;
pub(crate) mod log;
mod namespace;
mod outcomes;
pub(crate) mod snapshot;
pub(crate) mod staging;
mod terms;
#[cfg(test)]
mod tests;

#[cfg(feature = "server")]
pub(crate) use files::{replace_file, sync_folder};
#[cfg(feature = "server")]
pub(crate) use folder::Loaded;
pub(crate) use folder::StateFolder;
pub(crate) use log::Record;
pub(crate) use namespace::Namespace;
#[cfg(feature = "server")]
pub(crate) use namespace::{File, Need};
pub(crate) use terms::{Position, Terms};

/// The version of the formats in `spec/dfs.md`.
const VERSION: u32 = 2;

/// The start of a snapshot or a log: eight bytes that say which, then the version.
fn heading(magic: [u8; 8]) -> Vec<u8> {
    [&magic[..], &VERSION.to_le_bytes()].concat()
}

/// Returns the version and what follows it. An error continues a sentence about the file.
fn after_heading(magic: [u8; 8], bytes: &[u8]) -> Result<(u32, &[u8]), String> {
    let pieces = bytes.strip_prefix(&magic).and_then(<[u8]>::split_first_chunk);
    match pieces.map(|(version, rest)| (u32::from_le_bytes(*version), rest)) {
        Some((version @ 1..=VERSION, rest)) => Ok((version, rest)),
        Some((other, _)) => Err(format!("has version {other}, and this hpf reads up to {VERSION}")),
        None => Err("is damaged: it does not start as it should".into()),
    }
}

/// Appends `value` in the encoding of `spec/dfs.md`.
#[allow(clippy::expect_used)] // Only a sequence of unknown length can fail, and there is none.
fn encode(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("every value has an encoding");
}

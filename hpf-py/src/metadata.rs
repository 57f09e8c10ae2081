//! An entry's metadata as Python gets it.

use std::time::UNIX_EPOCH;

use hpf_format::{Attributes, Kind, Metadata, Node};

use crate::names::Text;

/// A kind, size, mode, time in nanoseconds, link count, owner and extended attributes.
pub(crate) type Stat = (String, u64, u32, i128, u32, Option<Owner>, Vec<(Text, Vec<u8>)>);

/// The numbers of a user and a group, and their names, which may be empty.
type Owner = (u32, u32, Text, Text);

/// Without metadata, it is a folder that is only a part of other names.
///
/// The attributes are `node`'s, unless that is only a link to what `metadata` describes.
pub(crate) fn stat(metadata: Option<&Metadata>, node: Option<&Node>) -> Stat {
    let Some(metadata) = metadata else {
        return (Kind::Folder.to_string(), 0, 0o755, 0, 1, None, Vec::new());
    };
    let nanos = nanos(metadata);
    let none = Attributes::default();
    let node = node.filter(|node| node.kind() == metadata.kind());
    let attributes = node.map_or(&none, Node::attributes);
    let text = |name: &[u8]| Text(name.into());
    (
        metadata.kind().to_string(),
        metadata.size(),
        metadata.mode(),
        nanos,
        attributes.hard_link().map_or(1, |link| link.count),
        attributes.owner().map(|it| (it.user_id, it.group_id, text(it.user), text(it.group))),
        attributes.extended().map(|(name, value)| (text(name), value.into())).collect(),
    )
}

/// The modification time, in nanoseconds since 1970.
pub(crate) fn nanos(metadata: &Metadata) -> i128 {
    match metadata.modified().duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos().cast_signed(),
        Err(before) => -before.duration().as_nanos().cast_signed(),
    }
}

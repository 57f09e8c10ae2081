//! The bytes of a snapshot: a whole namespace, with one checksum at the end.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::namespace::{File, Namespace, Node};
use super::outcomes::Outcomes;
use super::{Position, Terms, after_heading, encode, heading};
use crate::edit::Roster;
use crate::{Id, Layout, path};

const MAGIC: [u8; 8] = *b"HPFDFSSN";

#[derive(Serialize, Deserialize)]
struct Item<'a> {
    path: &'a str,
    modified_ms: u64,
    file: Option<(Id, Layout, Cow<'a, [u32]>)>,
}

/// What a snapshot says first, which is all that it takes to follow the log from there.
pub(crate) struct Head {
    pub(crate) version: u32,
    pub(crate) cluster: Id,
    sequence: u64,
    terms: Terms,
}

impl Head {
    pub(crate) fn position(&self) -> Position {
        Position { term: self.terms.last(), sequence: self.sequence }
    }
}

pub(crate) fn save(namespace: &Namespace) -> Vec<u8> {
    let mut body = heading(MAGIC);
    let Namespace { cluster, sequence, terms, roster, writes, outcomes, nodes, .. } = namespace;
    encode(&(cluster, sequence, terms, roster, namespace.discarded.list()), &mut body);
    encode(&(writes, outcomes.list(), nodes.len() as u64 - 1), &mut body);
    for (path, node) in nodes.iter().skip(1) {
        let (modified_ms, file) = match *node {
            Node::Folder { modified_ms } => (modified_ms, None),
            Node::File(id) => {
                let file = &namespace.files[&id];
                (file.modified_ms, Some((id, file.layout, Cow::Borrowed(&*file.blocks))))
            }
        };
        encode(&Item { path, modified_ms, file }, &mut body);
    }
    seal(body)
}

pub(crate) fn seal(mut body: Vec<u8>) -> Vec<u8> {
    body.extend(crc32fast::hash(&body).to_le_bytes());
    body
}

const MALFORMED: &str = "is damaged: it does not describe a tree of files";

/// Checks a snapshot, and returns its head and the rest. An error continues a sentence about it.
pub(crate) fn split(bytes: &[u8]) -> Result<(Head, &[u8]), String> {
    let (version, sealed) = after_heading(MAGIC, bytes)?;
    let (mut rest, _) = sealed
        .split_last_chunk()
        .filter(|(_, crc)| crc32fast::hash(&bytes[..bytes.len() - 4]).to_le_bytes() == **crc)
        .ok_or("is damaged: it fails its checksum")?;
    let (cluster, sequence) =
        take(&mut rest).filter(|&(_, last)| last < 1 << 62).ok_or(MALFORMED)?;
    let terms = if version == 1 { Terms::default() } else { take(&mut rest).ok_or(MALFORMED)? };
    Ok((Head { version, cluster, sequence, terms }, rest))
}

/// An error continues a sentence about the file.
pub(crate) fn load(bytes: &[u8]) -> Result<(Head, Namespace), String> {
    let (head, rest) = split(bytes)?;
    let namespace = parse(&head, rest).ok_or(MALFORMED)?;
    Ok((head, namespace))
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

fn parse(head: &Head, mut rest: &[u8]) -> Option<Namespace> {
    let (roster, discarded): (Roster, Vec<Id>) =
        if head.version == 1 { Default::default() } else { take(&mut rest)? };
    let (writes, outcomes, count): (_, _, u64) = take(&mut rest)?;
    let mut namespace = Namespace {
        sequence: head.sequence,
        terms: head.terms.clone(),
        roster,
        writes,
        outcomes: Outcomes::from_list(outcomes)?,
        discarded: discarded.into_iter().collect(),
        ..Namespace::new(head.cluster)
    };
    // No item is shorter than this, so a wrong count cannot ask for much.
    namespace.files.reserve((count as usize).min(rest.len() / 16));
    let mut nodes: Vec<_> = std::mem::take(&mut namespace.nodes).into_iter().collect();
    let mut open_folders = vec!["/"];
    for _ in 0..count {
        let item: Item<'_> = take(&mut rest)?;
        let name = if item.file.is_some() { item.path } else { item.path.strip_suffix('/')? };
        if name == "/" || path::flaw(name).is_some() || *item.path <= *nodes.last()?.0 {
            return None;
        }
        let folder = &name[..=name.rfind('/')?];
        while *open_folders.last()? != folder {
            open_folders.pop();
        }
        let (path, modified_ms) = (Arc::<str>::from(item.path), item.modified_ms);
        let node = match item.file {
            Some((id, layout, blocks)) => {
                let is_valid = File::is_within_limits(layout, &blocks);
                let file = File { path: path.clone(), modified_ms, layout, blocks: blocks.into() };
                let is_new = !namespace.writes.contains(&id) && namespace.add_file(id, file);
                (is_valid && is_new).then_some(Node::File(id))?
            }
            None => {
                let is_also_a_file = nodes.binary_search_by(|(key, _)| (**key).cmp(name)).is_ok();
                open_folders.push(item.path);
                (!is_also_a_file).then_some(Node::Folder { modified_ms })?
            }
        };
        nodes.push((path, node));
    }
    namespace.nodes = nodes.into_iter().collect();
    rest.is_empty().then_some(namespace)
}

//! Gives the entries of another hpf archive as members, with all that it keeps of them.

use std::io::{self, Read};

use hpf_format::{Archive, Kind, Node, Pattern, Reader, Result};

use crate::hard_links::FirstNames;
use crate::member::{Body, Member, Visitor};
use crate::source::Progress;

pub(crate) struct Entries<'a> {
    pub(crate) reader: Reader,
    pub(crate) patterns: &'a [Pattern],
    /// The visitor leaves these out. Here they only decide what is read, and what can be linked to.
    pub(crate) excludes: &'a [Pattern],
}

impl Entries<'_> {
    /// `scratch` provides the temporary files.
    pub(crate) fn read(
        &self,
        scratch: &Archive,
        progress: &Progress,
        visitor: &mut dyn Visitor,
    ) -> io::Result<()> {
        let (tree, mut first_names) = (self.reader.tree(), FirstNames::new(scratch));
        let has_content = |node: &Node| {
            node.kind() != Kind::Folder
                && !self.excludes.iter().any(|it| it.covers(node.name(), false))
        };
        let nodes: &mut dyn Iterator<Item = Result<Node>> =
            &mut tree.select(&[""; 0], self.patterns)?;
        for node in tree.prefetch(nodes, has_content) {
            let node = node?;
            let Some(metadata) = node.metadata() else { continue };
            let (mut content, mut target) = (None, Vec::new());
            let body = if node.kind() == Kind::Folder {
                Body::Folder
            } else if !has_content(&node) {
                Body::Link(&target)
            } else if let Some(first) = first_names.get(&node)? {
                target = first;
                Body::HardLink(&target)
            } else {
                first_names.insert(&node)?;
                progress.add(metadata.size() as usize);
                let content = content.insert(tree.open(&node)?);
                if node.kind() == Kind::Link {
                    content.read_to_end(&mut target)?;
                    Body::Link(&target)
                } else {
                    Body::File(metadata.size(), content)
                }
            };
            let (mode, modified) = (Some(metadata.mode()), Some(metadata.modified()));
            let attributes = node.attributes().clone();
            visitor.member(Member { name: node.name(), mode, modified, attributes, body })?;
        }
        Ok(())
    }
}

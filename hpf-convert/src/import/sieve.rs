//! Leaves out the members that are not wanted: excluded ones, those that no glob chose, and those that a Mac added.
//!
//! A Mac puts a file's attributes in an `AppleDouble` file called `._NAME`: beside it in a tar,
//! and below `__MACOSX/` in a zip. Only a file with both that name and the magic is taken for one.

use std::borrow::Cow;
use std::io::{self, Read};
use std::time::SystemTime;

use bstr::ByteSlice;
use hpf_format::{Archive, Attributes, SpillMap, name};

use super::patterns::Patterns;
use crate::member::{Body, EncodingGuess, Member, Visitor};
use crate::source::fill;

const APPLE_DOUBLE: [u8; 4] = [0, 5, 0x16, 7];

/// Stands before the visitor that stores the members of one input.
pub(super) struct Sieve<'a, 'b> {
    next: &'a mut dyn Visitor,
    includes: &'a mut Patterns<'b>,
    excludes: &'a mut Patterns<'b>,
    /// Set for an hpf archive, to which no Mac has added anything.
    pub(super) keeps_apple_files: bool,
    pub(super) apple_doubles: u64,
    /// Their names, since a tar may have hard links to them.
    left_out: SpillMap<0>,
    /// Folders of `__MACOSX` or that no glob chose, each inside the last, that wait for something to be kept in them.
    held: Vec<HeldFolder>,
}

struct HeldFolder {
    /// With a slash at its end.
    name: Vec<u8>,
    mode: Option<u32>,
    modified: Option<SystemTime>,
    attributes: Attributes,
}

impl<'a, 'b> Sieve<'a, 'b> {
    pub(super) fn new(
        archive: &Archive,
        [includes, excludes]: [&'a mut Patterns<'b>; 2],
        next: &'a mut dyn Visitor,
    ) -> Self {
        Self {
            next,
            includes,
            excludes,
            keeps_apple_files: false,
            apple_doubles: 0,
            left_out: archive.spill_map(),
            held: Vec::new(),
        }
    }

    /// For a member whose name is that of an `AppleDouble` file.
    fn keep_unless_apple_double(&mut self, name: &[u8], member: Member<'_, '_>) -> io::Result<()> {
        match member.body {
            Body::File(size, content) => {
                let mut head = [0; APPLE_DOUBLE.len()];
                let len = fill(content, &mut head)?;
                if head != APPLE_DOUBLE {
                    let body = Body::File(size, &mut head[..len].chain(content));
                    return self.keep(name, Member { body, ..member });
                }
            }
            Body::HardLink(target) if self.left_out.get(&tidy(target))?.is_some() => {}
            _ => return self.keep(name, member),
        }
        self.apple_doubles += 1;
        Ok(self.left_out.insert(name, [])?)
    }

    fn keep(&mut self, name: &[u8], member: Member<'_, '_>) -> io::Result<()> {
        let above = self.held.partition_point(|folder| name.starts_with(&folder.name));
        for HeldFolder { name, mode, modified, attributes } in self.held.drain(..above) {
            self.next.member(Member {
                name: &name,
                mode,
                modified,
                attributes,
                body: Body::Folder,
            })?;
        }
        self.next.member(member)
    }
}

impl Visitor for Sieve<'_, '_> {
    fn member(&mut self, member: Member<'_, '_>) -> io::Result<()> {
        let (name, is_folder) = (tidy(member.name), matches!(member.body, Body::Folder));
        if !name.is_empty() && self.excludes.cover(&name, is_folder) {
            return Ok(());
        }
        let is_chosen = self.includes.is_empty() || self.includes.cover(&name, is_folder);
        let is_apple =
            || !self.keeps_apple_files && name.split_str("/").any(|it| it == b"__MACOSX");
        if is_folder && (!is_chosen || is_apple()) && name::normalize(&name).is_ok() {
            self.held.truncate(self.held.partition_point(|it| name.starts_with(&it.name)));
            let Member { mode, modified, attributes, .. } = member;
            self.held.push(HeldFolder {
                name: [&name, &b"/"[..]].concat(),
                mode,
                modified,
                attributes,
            });
            return Ok(());
        }
        if !is_chosen {
            Ok(())
        } else if !self.keeps_apple_files && name::split(&name).1.starts_with(b"._") {
            self.keep_unless_apple_double(&name, member)
        } else {
            self.keep(&name, member)
        }
    }

    fn left_out(&mut self, what: &str) {
        self.next.left_out(what);
    }

    fn guessed_encoding(&mut self, guess: EncodingGuess, name: &[u8]) {
        self.next.guessed_encoding(guess, name);
    }
}

/// Drops empty and `.` components, even from a name that cannot be stored.
fn tidy(name: &[u8]) -> Cow<'_, [u8]> {
    name::normalize(name).unwrap_or_else(|_| {
        bstr::join("/", name.split_str("/").filter(|it| !matches!(*it, b"" | b"."))).into()
    })
}

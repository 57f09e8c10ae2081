//! Reads an archive of the original Hadoop Perfect File, which is written in Java.
//!
//! Its folder has `names`, `part-N` files of nameless records, and `index-N` files that say where
//! the record for each name's hash is. It has no checksum, so this insists that they all agree:
//! every name has a record of its own, and every record a name.

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;
use byteorder::{BE, ReadBytesExt};
use hpf_format::{Archive, SpillMap};

use super::Parts;
use super::lz4::Lz4Block;
use super::wire::Wire;
use crate::fault::{Context, cut_short, damaged};
use crate::member::{Member, Visitor};
use crate::source::{Exact, Folder};

/// Left, with this spelling, by a writer that did not close. `names` may then be short.
const UNFINISHED_INDEX: &str = "temopraryIndex";

/// Takes the place of an index entry once a name has claimed it.
const CLAIMED: [u64; 2] = [u64::MAX; 2];

pub(crate) fn read(
    folder: &Folder,
    archive: &Archive,
    visitor: &mut dyn Visitor,
) -> io::Result<()> {
    let (mut index, mut nameless, mut is_unfinished) = (archive.spill_map(), 0, false);
    for name in folder.names()? {
        let name = name?;
        let is_index = name.strip_prefix("index-").is_some_and(|rest| rest.parse::<u32>().is_ok());
        if is_index || name == UNFINISHED_INDEX {
            is_unfinished |= !is_index;
            nameless +=
                load(&mut folder.open(&name)?.window(), &mut index).within(name.as_bytes())?;
        }
    }
    let (mut names, mut parts) = (folder.open("names")?.window(), Parts::new(folder));
    while !names.fill_buf()?.is_empty() {
        let name = match names.text() {
            Err(error) if is_unfinished && error.kind() == io::ErrorKind::UnexpectedEof => break,
            name => name.within(b"names")?,
        };
        file(&name, &mut index, &mut parts, visitor).within(&name)?;
        nameless -= 1;
    }
    if nameless > 0 {
        if !is_unfinished {
            return Err(cut_short()).within(b"names");
        }
        visitor.left_out(&format!("files whose names were never saved in it: {nameless}"));
    }
    Ok(())
}

/// An entry is a hash, and the part, offset and length of a record. Returns how many are new.
fn load(entries: &mut impl BufRead, index: &mut SpillMap<2>) -> io::Result<u64> {
    let mut added = 0;
    while !entries.fill_buf()?.is_empty() {
        let hash = entries.read_i64::<BE>()?.to_be_bytes();
        let (part, offset) = (entries.fixed_len()?, entries.read_u64::<BE>()?);
        let place = [part << 32 | entries.fixed_len()?, offset];
        match index.get(&hash)? {
            Some(other) if other != place => return Err(damaged("two records have one hash")),
            Some(_) => {}
            None => {
                index.insert(&hash, place)?;
                added += 1;
            }
        }
    }
    Ok(added)
}

/// A record is the file's size, the length of an LZ4 block, and the block.
fn file(
    name: &[u8],
    index: &mut SpillMap<2>,
    parts: &mut Parts<'_>,
    visitor: &mut dyn Visitor,
) -> io::Result<()> {
    let hash = java_hash(name).to_be_bytes();
    let Some([part_and_len, offset]) = index.get(&hash)?.filter(|&place| place != CLAIMED) else {
        return Err(damaged("a name has no record of its own in the index"));
    };
    index.insert(&hash, CLAIMED)?;
    let part = parts.get((part_and_len >> 32) as u32)?;
    let mut record = part.stretch(offset, (part_and_len as u32).into())?;
    let (size, packed_len) = (record.fixed_len()?, record.fixed_len()?);
    if packed_len != record.left() {
        return Err(damaged("a record is not where the index says"));
    }
    let mut block = Lz4Block::new(record);
    let mut content = Exact::new(&mut block, size);
    visitor.member(Member::bare_file(name, size, &mut content))?;
    content.skip_rest()?;
    if block.read(&mut [0])? == 0 { Ok(()) } else { Err(damaged("a file is longer than it says")) }
}

/// `String.hashCode()`.
fn java_hash(name: &[u8]) -> i64 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    name.to_str_lossy().encode_utf16().fold(0, step).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_hash_as_they_do_in_java() {
        assert_eq!(java_hash(b"Aa"), 2112);
        assert_eq!(java_hash(b"polygenelubricants"), i32::MIN.into());
        assert_eq!(java_hash("\u{1f600}".as_bytes()), 0xd83d * 31 + 0xde00);
    }
}

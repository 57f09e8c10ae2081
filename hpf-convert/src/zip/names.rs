//! Turns the names in a zip into UTF-8.
//!
//! A zip can say that a name is UTF-8. Otherwise it is CP437 by the standard, but Windows writes
//! the code page of its language, and macOS writes UTF-8.

use std::io;

use bstr::ByteSlice;
use oem_cp::code_table::DECODING_TABLE_CP437;

use super::directory::Listed;
use crate::Encoding;
use crate::fault::refused;
use crate::member::{EncodingGuess, Visitor};

const IS_UTF_8: u16 = 1 << 11;

/// A member's name, with slashes. `encoding` is that of the names that state none.
pub(super) fn name(
    listed: &Listed,
    encoding: Option<Encoding>,
    visitor: &mut dyn Visitor,
) -> io::Result<Vec<u8>> {
    let name = match &listed.unicode_name {
        Some(name) => name.clone(),
        None => text(&listed.raw_name, listed, encoding, visitor)?,
    };
    // Only now, since the second byte of a character may be a backslash too.
    Ok(if listed.is_unix { name } else { name.replace("\\", "/") })
}

/// Whether a member's name leaves no need to be told an encoding.
pub(super) fn is_plainly_utf_8(listed: &Listed) -> bool {
    let Listed { raw_name, unicode_name, flags, is_unix, .. } = listed;
    unicode_name.is_some()
        || raw_name.is_ascii()
        || (raw_name.is_utf8() && (*is_unix || flags & IS_UTF_8 != 0))
}

/// Decodes a member's name or, so that it still leads to its file, the target of a link.
pub(super) fn text(
    raw: &[u8],
    listed: &Listed,
    encoding: Option<Encoding>,
    visitor: &mut dyn Visitor,
) -> io::Result<Vec<u8>> {
    if raw.is_ascii() || (listed.flags & IS_UTF_8 != 0 && raw.is_utf8()) {
        return Ok(raw.to_vec());
    }
    if let Some(encoding) = encoding {
        return encoding.decode(raw).map(String::into_bytes).ok_or_else(|| {
            let hint = "use --encoding to name the code page of the computer that made the zip";
            refused(format_args!("a name is not valid {encoding}"), hint)
        });
    }
    if let Ok(text) = str::from_utf8(raw) {
        // Common Chinese words pass for UTF-8's characters of two bytes, but hardly for longer ones.
        if !listed.is_unix && text.chars().all(|character| character.len_utf8() <= 2) {
            visitor.guessed_encoding(EncodingGuess::ReadAsUtf8, raw);
        }
        return Ok(raw.to_vec());
    }
    if raw.windows(2).any(|pair| matches!(pair, [0x80..=0xff, b'\\'])) {
        return Err(refused(
            "a name states no encoding, and a backslash in it may be half of a character",
            "give the zip's encoding: --encoding shift_jis, gbk, big5, cp437 or another",
        ));
    }
    let text = oem_cp::decode_string_complete_table(raw, &DECODING_TABLE_CP437).into_bytes();
    visitor.guessed_encoding(EncodingGuess::ReadAsCp437, &text);
    Ok(text)
}

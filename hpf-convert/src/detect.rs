//! Tells an input's format from its content, and hands it to that format's parser.

use std::io::{self, BufRead, Cursor, Read};

use bstr::ByteSlice;
use hpf_format::Archive;

use crate::fault::{badly_wrapped, refused, unknown_format, unsupported};
use crate::hadoop::{har, java_hpf, sequence};
use crate::limits::MAX_ZIP_LEAD;
use crate::member::Visitor;
use crate::source::{Blob, Codec, Folder, Frames, Opened, Progress, ReadAhead, fill};
use crate::tar::header::Header;
use crate::tar::layout::BLOCK;
use crate::{Encoding, tar, zip};

/// Containers that are only recognised, so that a refusal can name them.
const FOREIGN: [(&[u8], &str); 3] = [
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"hsqs", "a SquashFS image"),
];

/// The same for what may be around a tar.
const FOREIGN_WRAPPINGS: [(&[u8], &str); 7] = [
    (b"\x04\x22\x4d\x18", "compressed with lz4"),
    (b"LZIP", "compressed with lzip"),
    (b"\x5d\0\0", "compressed with lzma"),
    (b"\x1f\x9d", "compressed with `compress`"),
    (b"Salted__", "encrypted with OpenSSL"),
    (b"age-encryption.org/", "encrypted with age"),
    (b"-----BEGIN PGP MESSAGE", "encrypted with OpenPGP"),
];

enum Format {
    Tar,
    Zip,
    Sequence,
    Bundle,
    Compressed(Codec),
    /// It may still be a zip after a program or a script.
    Unknown,
}

pub(crate) struct Parser<'a> {
    /// Its store provides the temporary files.
    pub(crate) archive: &'a Archive,
    pub(crate) allow_unfinished: bool,
    pub(crate) xattrs: bool,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) visitor: &'a mut dyn Visitor,
}

/// What has become of an input.
#[derive(PartialEq, Eq)]
pub(crate) enum Parsed {
    Visited,
    /// It is an hpf archive, which has to be opened as one.
    IsArchive,
}

impl Parser<'_> {
    pub(crate) fn parse(&mut self, input: Opened) -> io::Result<Parsed> {
        match input {
            Opened::Folder(folder) => return self.folder(&folder),
            Opened::Stream(stream) => self.stream(stream, true),
            Opened::File(blob) => match format_of(&blob.read(0..blob.len.min(BLOCK as u64))?)? {
                Format::Bundle => return Ok(Parsed::IsArchive),
                Format::Zip | Format::Unknown => zip::read(&blob, self.encoding, self.visitor),
                _ => self.stream(blob.stream(), true),
            },
        }
        .map(|()| Parsed::Visited)
    }

    /// Only one layer of compression is undone, so that no input can ask for endless decoders.
    fn stream(&mut self, mut stream: Box<dyn Read + Send>, may_decode: bool) -> io::Result<()> {
        let mut head = vec![0; BLOCK];
        let len = fill(&mut stream, &mut head)?;
        head.truncate(len);
        let format = format_of(&head)?;
        if matches!(format, Format::Unknown) {
            stream.by_ref().take(MAX_ZIP_LEAD).read_to_end(&mut head)?;
            if !head.contains_str(zip::LOCAL_HEADER) {
                return Err(unknown_format());
            }
        }
        let mut source = ReadAhead::new(Cursor::new(head).chain(stream))?;
        match format {
            Format::Tar => {
                tar::read::read(&mut source, self.allow_unfinished, self.xattrs, self.visitor)
            }
            Format::Sequence => sequence::read(&mut source, self.visitor),
            Format::Bundle => Err(refused(
                "it is a bundle, which cannot be read as a stream",
                "give the path or URL of the bundle itself",
            )),
            Format::Zip | Format::Unknown => {
                zip::read(&self.spool(source)?, self.encoding, self.visitor)
            }
            Format::Compressed(codec) if may_decode => {
                self.stream(Box::new(Frames::new(codec, source)?), false)
            }
            Format::Compressed(_) => Err(refused(
                "it is compressed twice",
                "decompress it once, and pipe the result to `hpf import ARCHIVE -`",
            )),
        }
    }

    fn spool(&self, mut source: impl BufRead) -> io::Result<Blob> {
        let mut file = self.archive.temporary_file()?;
        while let bytes @ [_, ..] = source.fill_buf()? {
            io::Write::write_all(&mut file, bytes).map_err(|error| {
                hpf_format::Error::io(self.archive, "use a temporary file", error)
            })?;
            let len = bytes.len();
            source.consume(len);
        }
        Blob::local(file, "a temporary file", &Progress::default())
    }

    fn folder(&mut self, folder: &Folder) -> io::Result<Parsed> {
        const TELLING: [&str; 6] = ["_index", "names", "part-0", "data", "index", "manifests/"];
        let mut has = [false; TELLING.len()];
        let names = match folder.names() {
            // A store that is one file, as on a web server.
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                return Ok(Parsed::IsArchive);
            }
            names => names?,
        };
        for name in names {
            let name = name?;
            has.iter_mut().zip(TELLING).for_each(|(has, telling)| *has |= name == telling);
        }
        match has {
            [true, ..] => har::read(folder, self.visitor),
            [_, true, true, ..] => java_hpf::read(folder, self.archive, self.visitor),
            [.., true, true, _] => {
                sequence::read(&mut ReadAhead::new(folder.open("data")?.stream())?, self.visitor)
            }
            [.., true] => return Ok(Parsed::IsArchive),
            _ => Err(refused(
                "it is a folder, but not a HAR, a MapFile, a Java HPF archive or an hpf archive",
                "name the files in it to import them, or use `hpf pack` to store them as they are",
            )),
        }
        .map(|()| Parsed::Visited)
    }
}

fn format_of(head: &[u8]) -> io::Result<Format> {
    let mut header = Header([0; BLOCK]);
    header.0.iter_mut().zip(head).for_each(|(to, from)| *to = *from);
    // A tar starts with a name, which can look like any other format's mark.
    if header.is_valid() {
        return Ok(Format::Tar);
    }
    let among = |known: &[(&[u8], &str)]| {
        let (_, what) = known.iter().find(|(mark, _)| head.starts_with(mark))?;
        Some(format!("it is {what}, which hpf does not read"))
    };
    if let Some(refusal) =
        among(&FOREIGN).map(unsupported).or_else(|| among(&FOREIGN_WRAPPINGS).map(badly_wrapped))
    {
        return Err(refusal);
    }
    Ok(match (head, Codec::of(head)) {
        ([], _) => {
            return Err(refused("it is empty", "check the command or download that made it"));
        }
        (_, Some(codec)) => Format::Compressed(codec),
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => Format::Zip,
        ([b'S', b'E', b'Q', ..=31, ..], _) => Format::Sequence,
        ([b'H', b'P', b'F', b'B', _, 0, ..], _) => Format::Bundle,
        _ if header.has_magic() || (header.is_empty() && head.len() >= BLOCK) => Format::Tar,
        _ => Format::Unknown,
    })
}

//! Runs an import into a new archive, and looks at the result.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hpf_convert::testing::Files;
use hpf_convert::{Import, Input};
use hpf_format::store::MemoryStore;
use hpf_format::{Archive, ErrorKind, Event, Kind, Reader, Result, VerifyOptions};

pub(crate) struct Outcome {
    pub(crate) reader: Reader,
    pub(crate) skipped: Vec<String>,
    pub(crate) conflicts: u64,
}

/// Whatever happens, the archive must be sound, and after an error it must have no commit.
pub(crate) fn try_run(import: Import) -> Result<Outcome> {
    let (archive, mut skipped) = (Archive::new(MemoryStore::new()), Vec::new());
    let imported = import.run(&archive, |event| {
        if let Event::Skipped(reason) = event {
            skipped.push(reason.to_string());
        }
    });
    let imported = imported.inspect_err(|_| match Reader::open(&archive) {
        Ok(reader) => assert_eq!(reader.generation(), 0),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NoArchive),
    })?;
    let on_event = |event: Event<'_>| assert!(!matches!(event, Event::Damage(_)), "{event:?}");
    archive.verify(&VerifyOptions::default(), on_event).unwrap();
    Ok(Outcome { reader: Reader::open(archive).unwrap(), skipped, conflicts: imported.conflicts })
}

/// Imports one input, of which nothing may be skipped.
#[track_caller]
pub(crate) fn imported(input: Input) -> Outcome {
    let outcome = try_run(Import::new([input])).unwrap();
    assert_eq!(outcome.skipped, [""; 0]);
    outcome
}

/// Imports one input, of which just so many members are skipped because their names come again.
#[track_caller]
pub(crate) fn imported_with_repeats(input: Input, repeats: usize) -> Outcome {
    let outcome = try_run(Import::new([input])).unwrap();
    assert!(outcome.skipped.iter().all(|line| line.contains("an earlier member")));
    assert_eq!(outcome.skipped.len(), repeats);
    outcome
}

#[track_caller]
pub(crate) fn assert_refused(input: Input, text: &str) {
    let Err(error) = try_run(Import::new([input])) else { panic!("not refused as {text:?}") };
    assert!(error.to_string().contains(text), "{text:?} is not in: {error}");
    assert!(error.hint().is_some(), "{error}");
}

impl Outcome {
    /// Each entry as `file=content`, `link->target` or `folder/`.
    pub(crate) fn entries(&self) -> Vec<String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let entries = self.reader.list("").unwrap().map(Result::unwrap);
        let describe = |name: &[u8], kind| match kind {
            Kind::File => format!("={}", text(&self.reader.get_bytes(name).unwrap())),
            Kind::Link => format!("->{}", text(&self.reader.read_link(name).unwrap())),
            _ => "/".into(),
        };
        entries.map(|it| text(it.name()) + &describe(it.name(), it.metadata().kind())).collect()
    }

    #[track_caller]
    pub(crate) fn assert_holds(&self, files: &Files) {
        assert_eq!(self.reader.len(), files.len() as u64);
        for (name, bytes) in files {
            assert!(*self.reader.get_bytes(name).unwrap() == **bytes, "{name} differs");
        }
    }

    pub(crate) fn mode(&self, name: &str) -> u32 {
        self.reader.metadata(name).unwrap().mode()
    }

    pub(crate) fn time(&self, name: &str) -> SystemTime {
        self.reader.metadata(name).unwrap().modified()
    }
}

pub(crate) fn millis(millis: impl Into<i128>) -> SystemTime {
    let millis = millis.into();
    let distance = Duration::from_millis(millis.unsigned_abs() as u64);
    if millis < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
}

pub(crate) fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Files that are empty, tiny, repetitive and random, under plain and awkward names.
pub(crate) fn files() -> Files {
    vec![
        ("empty".into(), Vec::new()),
        ("a/b/one".into(), b"1".into()),
        ("a b+c%20/caf\u{e9} \u{1f600}.txt".into(), b"text ".repeat(900)),
        ("n".repeat(90), noise(300)),
        ("zeros".into(), vec![0; 5000]),
    ]
}

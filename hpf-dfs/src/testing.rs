//! Hooks into the name server's state, for fuzzers, tests and benchmarks. Not a stable API.

#![allow(clippy::unwrap_used, clippy::missing_panics_doc)] // A panic is the verdict.

use std::path::Path;

use crate::edit::{Edit, Roster, Term};
use crate::path::DfsPath;
use crate::state::{Namespace, Record, StateFolder, log, snapshot};
use crate::{Id, Layout, Result, Server};

const CLUSTER: Id = Id(1);

/// The two records that make the one-block file with this number.
fn file_records(number: u64) -> [Record; 2] {
    let mut rng = fastrand::Rng::with_seed(number);
    let (file, time_ms) = (Id(rng.u64(..)), 1_800_000_000_000 + number);
    let path = DfsPath::new(&format!("train/n{:04}/img_{file}.jpg", number % 1000)).unwrap();
    let layout = Layout { block_size: 64 << 20, replication: 3, records: false };
    let begin = Edit::Begin { path: path.clone(), overwrite: false };
    let finish = Edit::Finish { file, path, overwrite: false, layout, blocks: vec![5000] };
    [(file, begin), (Id(rng.u64(..)), finish)].map(|(request, edit)| Record {
        request,
        time_ms,
        edit,
    })
}

/// Fills a name server's new folder with made-up files, whose blocks exist nowhere.
pub fn make_up_files(folder: &Path, in_snapshot: u64, in_log: u64) -> Result<()> {
    let mut loaded = StateFolder::load(folder)?;
    let records: Vec<_> = (0..in_snapshot + in_log).flat_map(file_records).collect();
    let (saved, logged) = records.split_at(2 * in_snapshot as usize);
    loaded.folder.append(saved.iter())?;
    for record in saved {
        loaded.namespace.apply(record, &mut Vec::new());
    }
    loaded.folder.replace_snapshot(snapshot::save(&loaded.namespace))?;
    loaded.folder.append(logged.iter())?;
    loaded.folder.sync()
}

/// One record of each kind, without its header.
pub fn sample_payloads() -> Vec<Vec<u8>> {
    let path = |text| DfsPath::new(text).unwrap();
    let servers = vec![Server { id: Id(7), address: ([127, 0, 0, 1], 35001).into() }];
    let edits = [
        Edit::MakeFolder { path: path("a/b") },
        Edit::Rename { from: path("train"), to: path("a/c") },
        Edit::Begin { path: path("a/d"), overwrite: true },
        Edit::Abandon { file: Id(2) },
        Edit::Remove { path: path("a/b"), recursive: true },
        Edit::Enlist {
            term: Term { start: 1, ..Term::NONE },
            roster: Roster { copies: 1, servers },
        },
        Edit::Discard { files: vec![Id(8)] },
        Edit::Release { file: Id(9) },
    ];
    let others = (0..).zip(edits).map(|(id, edit)| Record { request: Id(id), time_ms: 1, edit });
    let records = file_records(0).into_iter().chain(others);
    records.map(|record| postcard::to_stdvec(&record).unwrap()).collect()
}

/// A log of these payloads, with right numbers and checksums.
pub fn log_of<'a>(payloads: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = log::empty(CLUSTER);
    for (sequence, payload) in (1..).zip(payloads) {
        log::append_payload(sequence, payload, &mut bytes);
    }
    bytes
}

/// Replays a log. Unless it is refused, returns the number of records applied and a snapshot of
/// the result without its checksum.
pub fn replay(bytes: &[u8]) -> Option<(u64, Vec<u8>)> {
    let mut namespace = Namespace::new(CLUSTER);
    log::read(bytes, CLUSTER, 1, |_, record, _| namespace.replay(record)).ok()?;
    let mut saved = check(&namespace);
    saved.truncate(saved.len() - 4);
    Some((namespace.sequence, saved))
}

/// Gives these bytes a right checksum and loads them. If they load, edits the result.
pub fn load_and_edit(unsealed: &[u8]) {
    let Ok((_, mut namespace)) = snapshot::load(&snapshot::seal(unsealed.to_vec())) else { return };
    check(&namespace);
    let tops: Vec<_> = namespace.list("/", false, None).collect();
    for (number, top) in (0..).zip(tops) {
        let (from, to) = (DfsPath::new(&top.path).unwrap(), DfsPath::new("moved/here").unwrap());
        let edits =
            [Edit::Rename { from, to: to.clone() }, Edit::Remove { path: to, recursive: true }];
        for (request, edit) in (2 * number..).map(Id).zip(edits) {
            namespace.apply(&Record { request, time_ms: 0, edit }, &mut Vec::new());
        }
    }
    check(&namespace);
}

/// Checks that a namespace lists all that it counts and survives a snapshot, and returns that.
fn check(namespace: &Namespace) -> Vec<u8> {
    let listed = namespace.list("/", true, None).count() as u64;
    assert_eq!(listed, namespace.file_count() + namespace.folder_count());
    let saved = snapshot::save(namespace);
    assert_eq!(snapshot::load(&saved).unwrap().1, *namespace);
    saved
}

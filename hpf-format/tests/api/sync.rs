//! Copies: making and updating one, cutting that short, what it refuses, and repairing from it.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hpf_format::store::{
    Listing, MemoryStore, Meter, NewFile, Published, ReadStore, Store, StoredFile,
};
use hpf_format::testing::{Fault, FaultyStore, Method, Survival};
use hpf_format::{
    Archive, At, Cause, CompactOptions, Erase, ErrorKind, Event, Reader, RepairNote, RepairOptions,
    Result, SyncOptions, Synced,
};

use crate::common::repair::repair;
use crate::common::unmapped::Unmapped;
use crate::common::{
    MIB, ONE_THREAD, files, in_format_1, new_archive, noise, purge, put, remove, state, verify,
    writer, writer_with,
};

fn sync(from: &Archive, to: &Archive) -> Result<Synced> {
    from.sync_to(to, &SyncOptions::default(), |_| {})
}

#[track_caller]
fn assert_is_copy(archive: &Archive, copy: &Archive) {
    assert_eq!(verify(copy), []);
    assert_eq!(copy.log().unwrap(), archive.log().unwrap());
    for line in archive.log().unwrap() {
        let at = At::Generation(line.generation);
        state::assert_same(&state::at(copy, &at), &state::at(archive, &at));
    }
}

fn data_files(store: &dyn Store) -> files::Files {
    files::read_all(store).into_iter().filter(|(path, _)| path.starts_with("data/")).collect()
}

/// It keeps three generations and a tag, and has a layer with a list of parts.
fn short_lived() -> (Archive, MemoryStore) {
    let (archive, store) = new_archive();
    let mut writer = writer_with(&archive, |options| {
        (options.keep, options.keep_days, options.part_size) = (Some(3), Some(0), Some(1024));
    });
    (0..17).for_each(|number| writer.put(format!("first/{number}"), noise(number, 1024)).unwrap());
    writer.commit().unwrap();
    archive.clone().with_message("release").unwrap().tag("v1", None).unwrap();
    (archive, store)
}

fn compact_fully(archive: &Archive) {
    let mut options = CompactOptions::default();
    (options.full, options.threads) = (true, ONE_THREAD);
    archive.compact(&options, |_| {}).unwrap();
}

#[test]
fn a_copy_has_the_history_and_gets_only_what_it_lacks() {
    let ((archive, store), copied, meter) = (short_lived(), MemoryStore::new(), Meter::default());
    let copy = Archive::new(meter.watch(copied.clone()));
    put(&archive, "large", noise(0, 9 * MIB));
    assert!(sync(&archive, &copy).unwrap().bytes > 9 << 20);
    assert_is_copy(&archive, &copy);

    // More commits than a manifest lists ancestors.
    (0..300).for_each(|number| drop(put(&archive, &format!("later/{}", number % 7), "bytes")));
    let before = meter.usage();
    assert!(sync(&archive, &copy).unwrap().is_new);
    let after = meter.usage();
    assert!(
        after.bytes_written - before.bytes_written + after.bytes_read - before.bytes_read < 100_000
    );
    assert_is_copy(&archive, &copy);
    assert!(data_files(&copied) == data_files(&store));

    let before = files::read_all(&copied);
    assert!(!sync(&archive, &copy).unwrap().is_new && files::read_all(&copied) == before);
}

#[test]
fn archives_of_the_first_release_and_empty_ones_are_copied_whole() {
    let (empty, _) = new_archive();
    writer(&empty).commit().unwrap();
    let released = ["history", "layers", "repaired", "new"].map(|name| in_format_1(name).0);
    for archive in released.iter().chain([&empty]) {
        let (copy, _) = new_archive();
        for _ in 0..2 {
            sync(archive, &copy).unwrap();
            assert_is_copy(archive, &copy);
            put(archive, "new", "bytes");
        }
    }
}

#[test]
fn a_sync_killed_at_any_call_beside_a_writer_and_compactions_leaves_a_sound_copy_and_resumes() {
    for (is_first, kills_source) in [(true, false), (false, false), (false, true)] {
        let ((archive, store), before) = (short_lived(), FaultyStore::new());
        if !is_first {
            sync(&archive, &Archive::new(before.connect())).unwrap();
        }
        (0..6).for_each(|number| {
            drop(put(&archive, &format!("later/{number}"), noise(number, 1500)));
        });
        let source_files = files::read_all(&store);

        for (call, fault) in (0..).flat_map(|call| {
            [(call, Fault::FromNowOn), (call, Fault::PowerCut(Survival::Random(call as u64)))]
        }) {
            let (store, target) = (files::store_of(&source_files), before.fork());
            let (archive, reads) = (Archive::new(store.clone()), Mutex::new(0));
            let busy = archive.clone();
            let source = Unmapped::remote(&store, move |_, _| {
                let mut reads = reads.lock().unwrap();
                *reads += 1;
                match *reads {
                    reads if kills_source && reads > call => {
                        return Err(io::Error::other("killed"));
                    }
                    reads @ ..40 if reads % 13 == call % 13 => compact_fully(&busy),
                    reads @ ..40 if reads % 4 == 0 => {
                        drop(put(&busy, &format!("first/{}", reads % 17), "new"));
                    }
                    _ => {}
                }
                Ok(())
            });
            if !kills_source {
                target.inject(call, fault);
            }
            let result = sync(&Archive::new(source), &Archive::new(target.clone()));

            let copy = Archive::new(target.connect());
            match Reader::open(&copy) {
                Err(error) => assert!(
                    is_first && error.kind() == ErrorKind::NoArchive,
                    "call {call}: {error}"
                ),
                Ok(_) => assert_eq!(verify(&copy), [], "call {call}"),
            }
            sync(&archive, &copy).unwrap_or_else(|error| panic!("call {call}: {error}"));
            assert_is_copy(&archive, &copy);
            match result {
                Ok(_) if kills_source || target.calls().len() <= call => {
                    assert!(call > 10, "only {call} calls");
                    break;
                }
                Ok(_) => {}
                Err(error) => assert_eq!(error.kind(), ErrorKind::Io, "call {call}: {error}"),
            }
        }
    }
}

#[test]
fn a_resumed_sync_checks_what_it_finds_and_sends_only_the_rest() {
    let ((archive, store), (copy, copied)) = (short_lived(), new_archive());
    let finished = AtomicUsize::new(0);
    let dying = Unmapped::remote(&copied, move |method, _| match method {
        Method::Finish if finished.fetch_add(1, Relaxed) >= 10 => Err(io::Error::other("killed")),
        _ => Ok(()),
    });
    sync(&archive, &Archive::new(dying)).unwrap_err();
    files::flip(&copied, files::of_kind(&data_files(&copied), "part")[0], 500);
    assert_eq!(sync(&archive, &copy).unwrap().files, data_files(&store).len() as u64 - 9);
    assert_is_copy(&archive, &copy);
}

#[test]
fn no_flipped_byte_and_no_missing_file_reaches_the_copy() {
    let ((archive, store), (copy, copied)) = (new_archive(), new_archive());
    put(&archive, "a", "old");
    sync(&archive, &copy).unwrap();
    put(&archive, "b", "new");
    remove(&archive, "a");
    let (sound, before) = (files::read_all(&store), files::read_all(&copied));
    for (path, bytes) in data_files(&store).iter().filter(|(path, _)| !before.contains_key(*path)) {
        for offset in 0..=bytes.len() {
            let (store, copy) = (files::store_of(&sound), Archive::new(files::store_of(&before)));
            if offset < bytes.len() {
                files::flip(&store, path, offset);
            } else {
                store.delete(path).unwrap();
            }
            let error =
                sync(&Archive::new(store), &copy).expect_err(&format!("{path} at {offset}"));
            assert_eq!((error.kind(), verify(&copy)), (ErrorKind::Damaged, vec![]));
            assert_eq!(Reader::open(&copy).unwrap().generation(), 1);
        }
    }
}

#[test]
fn another_archive_and_a_copy_with_commits_of_its_own_are_refused_however_far_behind() {
    let ((archive, store), (other, _), (copy, copied)) =
        (short_lived(), short_lived(), new_archive());
    assert!(matches!(sync(&archive, &other).unwrap_err().cause(), Cause::NotACopy { .. }));
    sync(&archive, &copy).unwrap();
    let (by_hand, (second_hand, _)) =
        (Archive::new(files::store_of(&files::read_all(&store))), new_archive());
    put(&copy, "own", "bytes");
    put(&by_hand, "own", "bytes");
    sync(&copy, &second_hand).unwrap();

    let before = files::read_all(&copied);
    for commits in [0, 1, 300] {
        (0..commits).for_each(|_| drop(put(&archive, "later", "bytes")));
        for copy in [&copy, &by_hand, &second_hand] {
            assert!(matches!(sync(&archive, copy).unwrap_err().cause(), Cause::Diverged { .. }));
        }
    }
    assert!(files::read_all(&copied) == before);
}

#[test]
fn a_copy_that_has_taken_over_can_be_synced_back() {
    let ((archive, _), (copy, _)) = (short_lived(), new_archive());
    sync(&archive, &copy).unwrap();
    (0..300).for_each(|_| drop(put(&copy, "later", "bytes")));
    sync(&copy, &archive).unwrap();
    assert_is_copy(&copy, &archive);
}

#[test]
fn a_writer_on_either_side_never_commits_files_that_a_sync_has_deleted() {
    let ((archive, _), (copy, _)) = (short_lived(), new_archive());
    sync(&archive, &copy).unwrap();
    let mut writers = [&archive, &copy].map(writer);
    for writer in &mut writers {
        (0..3).for_each(|number| {
            writer.put(format!("big/{number}"), noise(number, 2 * MIB)).unwrap();
        });
    }
    for (from, to) in [(&archive, &archive), (&copy, &archive), (&archive, &copy)] {
        assert!(!sync(from, to).unwrap().is_new);
    }
    writers[0].commit().unwrap();
    sync(&archive, &copy).unwrap();
    assert_eq!(writers[1].commit().unwrap_err().kind(), ErrorKind::Conflict);
    assert_is_copy(&archive, &copy);
}

/// Commits to the archive just before it is first asked to publish a manifest.
struct Overtaken(MemoryStore, AtomicUsize);

impl ReadStore for Overtaken {
    delegate::delegate!(to self.0 {
        fn location(&self) -> String;
        fn open(&self, path: &str) -> io::Result<Box<dyn StoredFile>>;
        fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>>;
        fn list(&self, folder: &str) -> io::Result<Listing<'_>>;
    });
}

impl Store for Overtaken {
    delegate::delegate!(to self.0 {
        fn delete(&self, path: &str) -> io::Result<()>;
        fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>>;
    });

    fn publish(&self, path: &str, bytes: &[u8]) -> io::Result<Published> {
        if files::is_kind(path, "manifest") && self.1.fetch_add(1, Relaxed) == 0 {
            put(&Archive::new(self.0.clone()), "own", "bytes");
        }
        self.0.publish(path, bytes)
    }
}

#[test]
fn a_commit_to_the_copy_at_the_last_moment_is_not_hidden() {
    let ((archive, _), (copy, copied)) = (short_lived(), new_archive());
    sync(&archive, &copy).unwrap();
    (0..5).for_each(|_| drop(put(&archive, "later", "bytes")));
    let error = sync(&archive, &Archive::new(Overtaken(copied, 0.into()))).unwrap_err();
    assert!(matches!(error.cause(), Cause::Diverged { .. }), "{error}");
    assert!(state::current(&copy).contains_key("own") && verify(&copy).is_empty());
}

#[test]
fn an_erasure_or_a_purge_reaches_the_copy() {
    for erases in [true, false] {
        let ((archive, _), (copy, copied)) = (new_archive(), new_archive());
        put(&archive, "stays", "bytes");
        put(&archive, "secret-name", noise(1, 300));
        sync(&archive, &copy).unwrap();
        if erases {
            Erase::new(["secret-name"]).run(&archive, |_| {}).unwrap();
        } else {
            remove(&archive, "secret-name");
            purge(&archive).unwrap();
        }
        sync(&archive, &copy).unwrap();
        assert!(
            !files::has_trace(&copied, b"secret-name")
                && !files::has_trace(&copied, &noise(1, 300))
        );
        assert_is_copy(&archive, &copy);
    }
}

#[test]
fn what_a_repair_has_lost_stays_in_the_copy_until_that_is_accepted() {
    let ((archive, store), (copy, _)) = (new_archive(), new_archive());
    put(&archive, "precious", noise(1, 300));
    sync(&archive, &copy).unwrap();
    store.delete(files::content_parts(&files::read_all(&store))[0]).unwrap();
    assert!(!repair(&archive, &store).is_empty());
    // This forgets when the repair was.
    purge(&archive).unwrap();

    assert!(matches!(sync(&archive, &copy).unwrap_err().cause(), Cause::SourceHasLosses { .. }));
    assert!(state::current(&copy).contains_key("precious"));
    let mut options = SyncOptions::default();
    options.accept_loss = true;
    archive.sync_to(&copy, &options, |_| {}).unwrap();
    put(&archive, "later", "bytes");
    sync(&archive, &copy).unwrap();
    assert_is_copy(&archive, &copy);
}

fn repair_from(archive: &Archive, copy: &Archive) -> Result<Vec<RepairNote>> {
    let (mut options, mut notes) = (RepairOptions::default(), Vec::new());
    (options.from, options.threads) = (Some(copy.clone()), ONE_THREAD);
    let collect = |event: Event<'_>| {
        if let Event::Repaired(note) = event {
            notes.push(note.clone());
        }
    };
    archive.repair(&options, collect).map(|_| notes)
}

#[test]
fn any_files_are_put_back_from_a_copy_without_a_commit_in_either_direction() {
    let ((archive, store), (copy, copied)) = (short_lived(), new_archive());
    remove(&archive, "first/3");
    sync(&archive, &copy).unwrap();
    for (store, other) in [(&store, &copy), (&copied, &archive)] {
        let sound = files::read_all(store);
        let needed: Vec<_> = sound.keys().filter(|path| **path != files::manifest(2)).collect();
        for hit in needed.chunks(1).chain([&needed[1..]]) {
            for is_lost in [true, false] {
                let store = files::store_of(&sound);
                for path in hit {
                    if is_lost {
                        store.delete(path).unwrap();
                    } else {
                        files::flip(&store, path, 30);
                    }
                }
                let mended = Archive::new(store.clone());
                let mut notes = repair_from(&mended, other).unwrap();
                if is_lost && hit.len() > 1 && !sound.contains_key(&files::manifest(2)) {
                    assert!(matches!(notes.remove(0), RepairNote::AsOfCopy { .. }));
                }
                assert!(
                    notes.iter().all(|it| matches!(it, RepairNote::Restored { .. })),
                    "{hit:?}: {notes:?}"
                );
                assert!(
                    notes.len() == hit.len() && data_files(&store) == data_files(&copied),
                    "{hit:?}: {notes:?}"
                );
                assert_is_copy(other, &mended);
            }
        }
    }
}

#[test]
fn with_no_manifest_left_a_repair_says_that_later_commits_may_be_lost() {
    let ((archive, store), (copy, _)) = (short_lived(), new_archive());
    sync(&archive, &copy).unwrap();
    for path in files::read_all(&store).keys().filter(|path| path.starts_with("manifests")) {
        store.delete(path).unwrap();
    }
    let notes = repair_from(&archive, &copy).unwrap();
    assert!(
        notes.iter().any(|it| matches!(it, RepairNote::AsOfCopy { generation: 2, .. })),
        "{notes:?}"
    );
    assert_is_copy(&copy, &archive);
}

#[test]
fn an_entry_comes_from_the_copy_when_its_part_cannot() {
    for is_folded in [false, true] {
        let ((archive, store), (copy, copied)) = (new_archive(), new_archive());
        let mut writer = crate::common::writer(&archive);
        (0..2).for_each(|seed| writer.put(seed.to_string(), noise(seed, 100)).unwrap());
        writer.commit().unwrap();
        sync(&archive, &copy).unwrap();
        for number in (0..20).filter(|_| is_folded) {
            put(&archive, &format!("later/{number}"), "");
        }
        let expected = state::current(&archive);
        for (store, seed) in [(&store, 0), (&copied, 1)] {
            for (path, bytes) in files::read_all(store) {
                let found = crate::common::position(&bytes, &noise(seed, 100));
                found.inspect(|&at| files::flip(store, &path, at));
            }
        }
        let notes = repair_from(&archive, &copy).unwrap();
        assert!(!notes.iter().any(RepairNote::is_loss), "{notes:?}");
        assert_eq!(state::current(&archive), expected);
    }
}

#[test]
fn a_part_that_is_cut_short_in_the_copy_is_sent_again() {
    let ((archive, _), (copy, copied)) = (short_lived(), new_archive());
    sync(&archive, &copy).unwrap();
    files::edit(&copied, files::content_parts(&files::read_all(&copied))[0], |it| it.truncate(20));
    assert_eq!(sync(&archive, &copy).unwrap().files, 1);
    assert_is_copy(&archive, &copy);
}

#[test]
fn a_repair_takes_nothing_damaged_or_foreign_from_a_copy() {
    let ((archive, store), (copy, copied)) = (short_lived(), new_archive());
    sync(&archive, &copy).unwrap();
    let all = files::read_all(&store);
    let (path, offset) = files::find(&all, &noise(5, 1024)).unwrap();
    files::flip(&store, path, offset);
    assert!(matches!(
        repair_from(&archive, &short_lived().0).unwrap_err().cause(),
        Cause::NotACopy { .. }
    ));

    files::edit(&copied, path, |bytes| bytes.truncate(files::HEADER_LEN));
    let damaged = store.read(path, u64::MAX).unwrap();
    assert!(repair_from(&archive, &copy).unwrap().iter().any(RepairNote::is_loss));
    assert_eq!(store.read(path, u64::MAX).unwrap(), damaged);
}

#[test]
fn the_golden_copy_keeps_its_messages_and_its_lineage() {
    let golden =
        |name| Archive::from(format!("{}/../spec/golden/{name}.hpf", env!("CARGO_MANIFEST_DIR")));
    let messages: Vec<_> =
        golden("lineage-v2").log().unwrap().into_iter().map(|it| it.message).collect();
    assert_eq!(messages, ["second, on the copy", "first", ""]);
    let (copy, _) = new_archive();
    sync(&golden("lineage-v2"), &copy).unwrap();
    assert_is_copy(&golden("lineage-v2"), &copy);
}

//! What every [`Store`] must do, as checks that any crate can run on its own.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, SystemTime};

use crate::store::{Access, Audience, Published, Store};
use crate::{Archive, CompactOptions, Reader, VerifyOptions, Writer};

/// Runs every check, each on a new, empty store from `make`, and panics at the first that fails.
///
/// The name of each check goes to stderr as it starts.
pub fn check_store_contract<S: Store + 'static>(mut make: impl FnMut() -> S) {
    macro_rules! run {
        ($($check:ident),* $(,)?) => {$(
            eprintln!("store contract: {}", stringify!($check));
            $check(&make());
        )*};
    }
    run!(
        a_new_store_lists_nothing,
        a_missing_file_is_not_found,
        a_finished_file_is_its_records_back_to_back,
        an_empty_file_can_be_written_and_read,
        a_range_past_the_end_is_an_unexpected_end,
        a_whole_read_stops_at_its_limit,
        an_unfinished_file_is_absent_or_a_prefix,
        a_replacement_takes_the_place_of_any_file,
        publishing_never_replaces_a_file,
        a_deleted_path_can_be_published_again,
        one_of_many_racing_publishers_wins,
        a_listing_has_only_what_is_directly_inside,
        a_walk_has_every_file_below_in_byte_order,
        a_stat_tells_files_from_folders,
        a_long_listing_has_each_file_once,
        deleting_removes_one_file_and_can_be_repeated,
        a_deleted_file_never_reads_as_other_bytes,
    );
    eprintln!("store contract: an_archive_works_on_it");
    an_archive_works_on_it(&Archive::new(make()));
}

fn write(store: &dyn Store, path: &str, records: &[&[u8]]) {
    let mut file = store.create(path).unwrap();
    for record in records {
        file.write_record(record).unwrap();
    }
    file.finish().unwrap();
}

/// Returns whether this call created the file.
fn publish(store: &dyn Store, path: &str, bytes: &[u8]) -> bool {
    match store.publish(path, bytes).unwrap() {
        Published::Created => true,
        Published::Exists => false,
        Published::Unconfirmed(error) => panic!("a sound store did not confirm {path}: {error}"),
    }
}

fn names(store: &dyn Store, folder: &str) -> Vec<String> {
    let mut names: Vec<_> = store.list(folder).unwrap().map(|file| file.unwrap().name).collect();
    names.sort();
    names
}

fn a_replacement_takes_the_place_of_any_file(store: &dyn Store) {
    for bytes in [&b"the first"[..], b"second"] {
        let mut file = store.replace("data/a", &Audience::Everyone).unwrap();
        file.write_record(bytes).unwrap();
        file.finish().unwrap();
        assert_eq!(store.read("data/a", 100).unwrap(), bytes);
        assert_eq!(names(store, "data"), ["a"]);
    }
}

fn a_new_store_lists_nothing(store: &dyn Store) {
    assert!(!store.location().is_empty());
    for folder in ["", "data"] {
        store.sync_deletions(folder).unwrap();
        assert_eq!(names(store, folder), [""; 0]);
    }
}

fn a_missing_file_is_not_found(store: &dyn Store) {
    write(store, "data/other", &[b"x"]);
    for path in ["missing", "data/missing", "data/oth", "nowhere/missing"] {
        assert_eq!(store.read(path, 10).unwrap_err().kind(), ErrorKind::NotFound, "{path}");
        let ranged = store.open(path).and_then(|file| file.read(0..1));
        assert_eq!(ranged.unwrap_err().kind(), ErrorKind::NotFound, "{path}");
    }
}

fn a_finished_file_is_its_records_back_to_back(store: &dyn Store) {
    // Long enough to cross the chunks, blocks and upload parts that stores cut files into.
    let mut bytes = vec![0; 9 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let (head, rest) = bytes.split_at(3);
    let records: Vec<&[u8]> = [head, b""].into_iter().chain(rest.chunks((1 << 20) + 7)).collect();
    write(store, "data/file", &records);

    let (file, len) = (store.open("data/file").unwrap(), bytes.len() as u64);
    let ranges = [len - 1..len, 0..1, 2..5, 7..7, (2 << 20) - 1..(2 << 20) + 1, 2..5, 0..len];
    thread::scope(|scope| {
        for range in ranges {
            let (file, expected) = (&file, &bytes[range.start as usize..range.end as usize]);
            scope.spawn(move || {
                file.will_need(range.clone());
                assert!(file.read(range.clone()).unwrap() == expected, "read of {range:?}");
            });
        }
    });
    for access in [Access::Random, Access::Sequential] {
        assert!(file.mapped(access).is_none_or(|mapped| mapped == bytes), "{access:?} mapping");
    }
}

fn an_empty_file_can_be_written_and_read(store: &dyn Store) {
    write(store, "data/created", &[]);
    assert!(publish(store, "data/published", b""));
    for path in ["data/created", "data/published"] {
        assert_eq!(store.read(path, 10).unwrap(), b"");
        let ranged = store.open(path).unwrap().read(0..1);
        assert_eq!(ranged.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}

fn a_range_past_the_end_is_an_unexpected_end(store: &dyn Store) {
    write(store, "data/file", &[b"12345"]);
    let file = store.open("data/file").unwrap();
    for range in [0..6, 4..6, 5..6, 100..200] {
        let error = file.read(range.clone()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "{range:?}");
    }
}

fn a_whole_read_stops_at_its_limit(store: &dyn Store) {
    write(store, "data/file", &[b"12", b"345"]);
    for (limit, expected) in [(1, "1"), (3, "123"), (5, "12345"), (16 << 20, "12345")] {
        assert_eq!(store.read("data/file", limit).unwrap(), expected.as_bytes());
    }
}

fn an_unfinished_file_is_absent_or_a_prefix(store: &dyn Store) {
    let mut file = store.create("data/file").unwrap();
    file.write_record(b"12345").unwrap();
    drop(file);
    match store.read("data/file", 10) {
        Ok(bytes) => assert!(b"12345".starts_with(&bytes)),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound),
    }
    store.delete("data/file").unwrap();
    assert_eq!(names(store, "data"), [""; 0]);
}

fn publishing_never_replaces_a_file(store: &dyn Store) {
    assert!(publish(store, "manifests/1", b"first"));
    assert!(!publish(store, "manifests/1", b"second"));
    assert_eq!(store.read("manifests/1", 10).unwrap(), b"first");
    assert_eq!(names(store, "manifests"), ["1"], "no temporary file stays");
}

fn a_deleted_path_can_be_published_again(store: &dyn Store) {
    for bytes in [b"one", b"two"] {
        assert!(publish(store, "manifests/1", bytes));
        assert_eq!(store.read("manifests/1", 10).unwrap(), bytes);
        store.delete("manifests/1").unwrap();
    }
}

fn one_of_many_racing_publishers_wins(store: &dyn Store) {
    const RACERS: u8 = 4;
    for round in 0..8 {
        let (path, start) = (&format!("manifests/{round}"), &Barrier::new(RACERS.into()));
        let race = |racer: u8| {
            start.wait();
            (publish(store, path, &[racer; 5000]), store.read(path, 10_000).unwrap())
        };
        let results: Vec<_> = thread::scope(|scope| {
            let racers: Vec<_> =
                (0..RACERS).map(|racer| scope.spawn(move || race(racer))).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        });
        let winners: Vec<u8> = (0..RACERS).filter(|&racer| results[racer as usize].0).collect();
        assert_eq!(winners.len(), 1, "winners: {winners:?}");
        assert!(results.iter().all(|(_, seen)| *seen == [winners[0]; 5000]));
    }
}

fn a_listing_has_only_what_is_directly_inside(store: &dyn Store) {
    write(store, "data/a", &[b"1", b"23"]);
    write(store, "data/b", &[]);
    write(store, "database/c", &[b"1"]);
    assert!(publish(store, "top", b"1"));
    assert_eq!(names(store, ""), ["data/", "database/", "top"]);
    let mut bare_names = store.names("").unwrap();
    bare_names.sort();
    assert_eq!(bare_names, names(store, ""));

    // Only a wrong unit or epoch is caught here, since a server has a clock of its own.
    let (now, day) = (SystemTime::now(), Duration::from_secs(24 * 60 * 60));
    let mut sizes = BTreeMap::new();
    for file in store.list("data").unwrap().map(Result::unwrap) {
        assert!((now - day..now + day).contains(&file.modified), "{file:?}");
        sizes.insert(file.name, file.size);
    }
    assert_eq!(sizes, [("a".into(), 3), ("b".into(), 0)].into());
}

fn a_walk_has_every_file_below_in_byte_order(store: &dyn Store) {
    let paths = ["a-b", "a.b", "a/b/c", "a/y=1+2 %3A", "a0", "z/deep/er/file"];
    for path in paths {
        write(store, &format!("tree/{path}"), &[path.as_bytes()]);
    }
    write(store, "trees/other", &[]);
    let walk = |folder| -> Vec<_> {
        store.walk(folder).unwrap().map(Result::unwrap).map(|file| (file.name, file.size)).collect()
    };
    assert_eq!(walk("tree"), paths.map(|path| (path.into(), path.len() as u64)));
    assert_eq!(walk("").len(), paths.len() + 1);
    assert_eq!(walk("missing"), []);
}

fn a_stat_tells_files_from_folders(store: &dyn Store) {
    write(store, "tree/inner/file", &[b"123"]);
    let file = store.stat("tree/inner/file").unwrap();
    assert_eq!((&*file.name, file.size), ("file", 3));
    assert_eq!(store.stat("tree/inner").unwrap().name, "inner/");
    assert_eq!(store.stat("tree/inn").unwrap_err().kind(), ErrorKind::NotFound);
}

fn a_long_listing_has_each_file_once(store: &dyn Store) {
    // Remote stores list 1,000 names a page.
    let expected: Vec<_> = (0..1010).map(|number| format!("{number:04}")).collect();
    thread::scope(|scope| {
        for share in expected.chunks(128) {
            scope.spawn(move || {
                for name in share {
                    write(store, &format!("data/{name}"), &[b"x"]);
                }
            });
        }
    });
    assert_eq!(names(store, "data"), expected);
}

fn deleting_removes_one_file_and_can_be_repeated(store: &dyn Store) {
    write(store, "data/a", &[b"1"]);
    write(store, "data/ab", &[b"2"]);
    for path in ["data/a", "data/a", "nowhere/a"] {
        store.delete(path).unwrap();
    }
    store.sync_deletions("data").unwrap();
    assert_eq!(names(store, "data"), ["ab"]);
    assert_eq!(store.read("data/a", 1).unwrap_err().kind(), ErrorKind::NotFound);
}

fn a_deleted_file_never_reads_as_other_bytes(store: &dyn Store) {
    write(store, "data/file", &[b"12345"]);
    let file = store.open("data/file").unwrap();
    let mapped = file.mapped(Access::Random);
    store.delete("data/file").unwrap();
    write(store, "data/next", &[b"abcde"]);
    match file.read(0..5) {
        Ok(bytes) => assert_eq!(bytes, b"12345"),
        // Readers tell an expired generation from a failing store by this.
        Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound),
    }
    drop(file);
    assert!(mapped.is_none_or(|mapped| mapped == b"12345"[..]));
}

fn an_archive_works_on_it(archive: &Archive) {
    let mut writer = Writer::open(archive).unwrap();
    for (name, bytes) in [("a", "1"), ("b", "2"), ("a", "3")] {
        writer.put(name, bytes).unwrap();
        assert!(writer.commit().unwrap().warnings.is_empty());
    }
    let purge = CompactOptions { purge: true, ..CompactOptions::default() };
    let compaction = archive.compact(&purge, |_| {}).unwrap();
    assert_eq!((compaction.history_bytes, compaction.uncommitted_bytes), (0, 0));

    let reader = Reader::open(archive).unwrap();
    assert_eq!((reader.len(), &*reader.get_bytes("a").unwrap()), (2, &b"3"[..]));
    assert_eq!(archive.verify(&VerifyOptions::default(), |_| {}).unwrap().damaged_files, 0);
}

//! Many writers, one commit.

use hpf_format::store::Store;
use hpf_format::testing::{Fault, FaultyStore};
use hpf_format::{Archive, CommitOptions, Content, ErrorKind, Reader, StagedChanges};

use crate::common::repair::repair;
use crate::common::{
    MIB, data_len, files, new_archive, noise, purge, put, remove, state, verify, writer,
    writer_with,
};

fn stage(archive: &Archive, entries: &[(&str, &[u8])]) -> StagedChanges {
    let mut writer = writer(archive);
    for (name, bytes) in entries {
        writer.put(name, bytes).unwrap();
    }
    StagedChanges::from_bytes(&writer.stage().unwrap().to_bytes()).unwrap()
}

fn commit(archive: &Archive, staged: &[StagedChanges]) -> hpf_format::Result<u64> {
    archive.commit(staged, &CommitOptions::default()).map(|commit| commit.generation)
}

fn names(archive: &Archive) -> Vec<String> {
    assert_eq!(verify(archive), []);
    state::current(archive).into_keys().collect()
}

#[test]
fn staged_changes_commit_as_one_writer_would_have_and_replay_the_same() {
    for seed in 0..40 {
        let ((archive, store), (twin, _)) = (new_archive(), new_archive());
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..3 {
            let (mut single, mut staged) = (writer(&twin), Vec::new());
            for _ in 0..rng.usize(..5) {
                let mut worker = writer_with(&archive, |options| {
                    options.part_size = Some([1024, 1 << 30][seed as usize % 2]);
                });
                for _ in 0..rng.usize(..8) {
                    let (name, bytes, action) = (
                        rng.u8(..12).to_string(),
                        noise(rng.u64(..4), [9, 300, 1100][rng.usize(..3)]),
                        rng.u8(..6),
                    );
                    for writer in [&mut single, &mut worker] {
                        match action {
                            0 => writer.remove(&name),
                            1 => writer.put_entry(
                                &name,
                                Content::Link(b"there"),
                                0o777,
                                std::time::UNIX_EPOCH,
                            ),
                            _ => writer.put(&name, &bytes),
                        }
                        .unwrap();
                    }
                }
                staged.push(worker.stage().unwrap());
            }
            let mut options = CommitOptions::default();
            options.options.part_size = Some([1024, 1 << 30][seed as usize % 2]);
            assert_eq!(
                archive.commit(&staged, &options).unwrap().changes,
                single.commit().unwrap().changes
            );
            state::assert_same(&state::current(&archive), &state::current(&twin));
        }
        assert_eq!(
            archive
                .compact(&hpf_format::CompactOptions::default(), |_| {})
                .unwrap()
                .uncommitted_bytes,
            0
        );
        let all = files::read_all(&store);
        if !files::of_kind(&all, "layer").is_empty() {
            for path in files::of_kind(&all, "layer") {
                files::edit(&store, path, Vec::clear);
            }
            assert_eq!(repair(&archive, &store), [], "seed {seed}");
            state::assert_same(&state::current(&archive), &state::current(&twin));
        }
    }
}

#[test]
fn nothing_shows_before_the_commit_and_many_small_workers_leave_few_files() {
    let (archive, store) = new_archive();
    let staged: Vec<_> = (0..50)
        .map(|number| stage(&archive, &[(&number.to_string(), &noise(number, 200))]))
        .collect();
    assert_eq!(Reader::open(&archive).unwrap_err().kind(), ErrorKind::NoArchive);
    assert_eq!(commit(&archive, &staged).unwrap(), 1);
    assert_eq!(names(&archive).len(), 50);
    assert!(files::read_all(&store).len() <= 5);
}

#[test]
fn staged_content_is_found_by_later_writers_and_outlives_what_it_shared() {
    let ((archive, store), large, small) = (new_archive(), noise(1, 2 * MIB), noise(2, 300));
    commit(&archive, &[stage(&archive, &[("large", &large)])]).unwrap();
    let mut writer =
        writer_with(&archive, |options| (options.keep, options.keep_days) = (Some(1), Some(0)));
    writer.put("small", &small).unwrap();
    writer.commit().unwrap();

    let staged = [stage(&archive, &[("large again", &large), ("small again", &small)])];
    assert!(data_len(&store) < 3 * MIB);
    remove(&archive, "small");
    (0..9).for_each(|number| drop(put(&archive, &number.to_string(), "bytes")));
    commit(&archive, &staged).unwrap();
    assert_eq!((verify(&archive), &*state::current(&archive)["small again"].1), (vec![], &*small));

    let staged = [stage(&archive, &[("too late", &large)])];
    let mut options = CommitOptions::default();
    options.overwrite = Some(Vec::new());
    archive.commit(&[], &options).unwrap();
    archive.compact(&hpf_format::CompactOptions::default(), |_| {}).unwrap();
    assert!(
        commit(&archive, &staged)
            .unwrap_err()
            .to_string()
            .contains("as a duplicate has been deleted")
    );
}

#[test]
fn changes_that_are_committed_discarded_purged_or_foreign_are_refused() {
    let ((archive, _), (other, _), large) = (new_archive(), new_archive(), noise(1, 2 * MIB));
    let [committed, discarded, purged] =
        ["a", "b", "c"].map(|name| [stage(&archive, &[(name, &large)])]);
    assert_eq!(
        commit(&archive, &[&committed[..], &committed].concat()).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(commit(&other, &committed).unwrap_err().kind(), ErrorKind::Conflict);
    commit(&archive, &committed).unwrap();
    archive.discard(&[&committed[..], &discarded].concat()).unwrap();
    for staged in [&committed, &discarded] {
        assert_eq!(commit(&archive, staged).unwrap_err().kind(), ErrorKind::Conflict);
    }
    purge(&archive).unwrap();
    assert_eq!(commit(&archive, &purged).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(names(&archive), ["a"]);
}

#[test]
fn changes_are_committed_once_even_if_their_files_outlast_the_commit() {
    let (archive, store) = new_archive();
    put(&archive, "first", "");
    let staged = [stage(&archive, &[("a", b"old")])];
    let before = files::read_all(&store);
    commit(&archive, &staged).unwrap();
    for (path, bytes) in &before {
        store.publish(path, bytes).unwrap();
    }
    put(&archive, "a", "new");
    assert_eq!(commit(&archive, &staged).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(*Reader::open(&archive).unwrap().get_bytes("a").unwrap(), *b"new");
}

#[test]
fn discarding_leaves_no_trace_of_an_archive_that_never_was() {
    let (archive, store) = new_archive();
    archive.discard(&[stage(&archive, &[("a", b"1")]), stage(&archive, &[("b", b"2")])]).unwrap();
    assert!(files::read_all(&store).is_empty());
}

#[test]
fn an_overwrite_takes_only_its_folder_and_repeated_names_can_be_refused() {
    let (archive, _) = new_archive();
    for name in ["out/old", "out/kept", "out.txt"] {
        put(&archive, name, "old");
    }
    let mut options = CommitOptions::default();
    (options.overwrite, options.unique_names) = (Some("out".into()), true);
    let once = || stage(&archive, &[("out/kept", b"new")]);
    for staged in [vec![once(), once()], vec![stage(&archive, &[("a", b"1"), ("a", b"2")])]] {
        assert!(
            archive.commit(&staged, &options).unwrap_err().to_string().contains("more than once")
        );
    }
    let changes = archive.commit(&[once()], &options).unwrap().changes;
    assert_eq!(
        (changes.replaced, changes.removed, names(&archive)),
        (1, 1, vec!["out.txt".into(), "out/kept".into()])
    );
}

#[test]
fn a_commit_killed_at_any_call_can_be_tried_again_and_happens_once() {
    let before = FaultyStore::new();
    let archive = Archive::new(before.connect());
    let staged = [stage(&archive, &[("a", &noise(1, MIB))]), stage(&archive, &[("b", b"2")])];
    for call in 0.. {
        let store = before.fork();
        store.inject(call, Fault::FromNowOn);
        let _ = commit(&Archive::new(store.clone()), &staged);
        let archive = Archive::new(store.connect());
        let _ = commit(&archive, &staged)
            .map_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict, "{error}"));
        assert_eq!(
            (names(&archive), archive.log().unwrap()[0].generation),
            (vec!["a".into(), "b".into()], 1)
        );
        if store.calls().len() <= call {
            break;
        }
    }
}

//! One generation as one file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hpf_format::{
    Archive, At, Bundle, Cause, ErrorKind, Reader, SyncOptions, VerifyOptions, Writer,
};

use crate::common::{
    LETTERS, MIB, compact, data_len, files, form_letter, in_format_1, letter_name, new_archive,
    noise, put, remove, state, verify, writer, writer_with,
};

fn bundle(reader: &Reader, path: &Path) -> Archive {
    let len = Bundle::default().run(reader, path, |_| {}).unwrap();
    assert_eq!(len, path.metadata().unwrap().len());
    let bundle = Archive::from(path);
    assert_eq!(verify(&bundle), []);
    state::assert_same(&state::current(&bundle), &state::read(reader));
    assert_eq!(Reader::open(&bundle).unwrap().generation(), reader.generation());
    bundle
}

#[test]
fn every_generation_of_every_golden_archive_can_be_bundled() {
    let folder = tempfile::tempdir().unwrap();
    let golden = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../spec/golden/v2")).unwrap();
    let golden = golden.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).map(Archive::from);
    for archive in golden.chain(["history", "layers"].map(|name| in_format_1(name).0)) {
        for line in archive.log().unwrap() {
            let reader = Reader::open_at(&archive, &At::Generation(line.generation)).unwrap();
            Bundle::default().run(&reader, folder.path().join("a"), |_| {}).unwrap();
            let bundled = Reader::open(folder.path().join("a")).unwrap();
            assert_eq!((bundled.len(), reader.diff(&bundled).unwrap().count()), (reader.len(), 0));
            assert_eq!(verify(bundled.archive()), []);
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "something temporary is left");
}

#[test]
fn a_bundle_has_no_trace_of_what_was_removed_and_is_as_small_as_a_compacted_archive() {
    let ((archive, store), folder) = (new_archive(), tempfile::tempdir().unwrap());
    let mut writer =
        writer_with(&archive, |options| (options.keep, options.keep_days) = (Some(1), Some(0)));
    (0..LETTERS).for_each(|number| writer.put(letter_name(number), form_letter(number)).unwrap());
    writer.put("large", noise(2, 9 * MIB)).unwrap();
    writer.put("secret-name", noise(1, 300)).unwrap();
    writer.commit().unwrap();
    remove(&archive, "secret-name");

    let path = folder.path().join("a.bundle");
    let (unpacked, unpacked_store) = new_archive();
    let bundle = bundle(&Reader::open(&archive).unwrap(), &path);
    bundle.sync_to(&unpacked, &SyncOptions::default(), |_| {}).unwrap();
    assert!(
        !files::has_trace(&unpacked_store, b"secret-name")
            && !files::has_trace(&unpacked_store, &noise(1, 300))
    );
    put(&unpacked, "more", "bytes");

    compact(&archive);
    assert!(path.metadata().unwrap().len() as usize <= data_len(&store) * 101 / 100);
    let error = bundle.sync_to(&archive, &SyncOptions::default(), |_| {}).unwrap_err();
    assert!(matches!(error.cause(), Cause::NotACopy { .. }));
}

#[test]
fn a_bundle_refuses_every_change() {
    let ((archive, _), folder) = (new_archive(), tempfile::tempdir().unwrap());
    put(&archive, "a", "1");
    let path = folder.path().join("a.bundle");
    bundle(&Reader::open(&archive).unwrap(), &path);
    let fresh = || Archive::from(&path);
    for error in [
        Writer::open(fresh()).unwrap_err(),
        fresh().tag("v1", None).unwrap_err(),
        fresh().repair(&hpf_format::RepairOptions::default(), |_| {}).unwrap_err(),
        archive.sync_to(fresh(), &SyncOptions::default(), |_| {}).unwrap_err(),
    ] {
        assert!(matches!(error.cause(), Cause::ReadOnlyBundle { .. }), "{error}");
    }
}

#[test]
fn a_cut_or_flipped_bundle_gives_the_right_bytes_or_an_error() {
    let ((archive, _), folder) = (new_archive(), tempfile::tempdir().unwrap());
    put(&archive, "a", "right");
    let (path, broken) = (folder.path().join("a.bundle"), folder.path().join("broken"));
    bundle(&Reader::open(&archive).unwrap(), &path);
    let sound = fs::read(&path).unwrap();
    for offset in 0..sound.len() {
        fs::write(&broken, &sound[..offset]).unwrap();
        let error = Reader::open(&broken).unwrap_err();
        assert!(offset < 10 || error.to_string().contains("the bundle is cut short"), "{error}");

        let mut bytes = sound.clone();
        bytes[offset] ^= 1;
        fs::write(&broken, bytes).unwrap();
        match Reader::open(&broken).and_then(|reader| Ok(reader.get_bytes("a")?.into_owned())) {
            Ok(bytes) => assert_eq!(bytes, b"right"),
            Err(error) => assert_ne!(error.kind(), ErrorKind::NotFound),
        }
        let found = Archive::from(&broken).verify(&VerifyOptions::default(), |_| {});
        assert!(found.map_or(true, |found| found.damaged_files > 0), "byte {offset}");
    }
}

#[test]
fn what_comes_from_a_store_without_permissions_is_private() {
    let (folder, (archive, _)) = (tempfile::tempdir().unwrap(), new_archive());
    put(&archive, "a", "secret");
    let [copy, file] = ["a.hpf", "a.bundle"].map(|name| folder.path().join(name));
    archive.sync_to(&copy, &SyncOptions::default(), |_| {}).unwrap();
    bundle(&Reader::open(&archive).unwrap(), &file);
    for path in [copy, file] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn a_damaged_archive_leaves_the_old_file_and_a_private_one_gives_a_private_file() {
    let folder = tempfile::tempdir().unwrap();
    let (archive, path) =
        (Archive::from(folder.path().join("a.hpf")), folder.path().join("a.bundle"));
    let mut writer = writer(&archive);
    writer.put("a", noise(1, 300)).unwrap();
    writer.commit().unwrap();
    fs::set_permissions(folder.path().join("a.hpf"), fs::Permissions::from_mode(0o700)).unwrap();
    bundle(&Reader::open(&archive).unwrap(), &path);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);

    let (all, before) = (files::read_all(archive.store()), fs::read(&path).unwrap());
    let (part, offset) = files::find(&all, &noise(1, 300)).unwrap();
    files::flip(archive.store(), part, offset);
    let error = Bundle::default().run(&Reader::open(&archive).unwrap(), &path, |_| {}).unwrap_err();
    assert!(error.kind() == ErrorKind::Damaged && fs::read(&path).unwrap() == before);
}

#[test]
fn the_golden_bundle_stays_readable() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/golden");
    let [bundle, archive] = ["bundle-v1/dictionaries.bundle", "v2/dictionaries.hpf"]
        .map(|it| Archive::from(golden.join(it)));
    assert_eq!(verify(&bundle), []);
    state::assert_same(&state::current(&bundle), &state::current(&archive));
}

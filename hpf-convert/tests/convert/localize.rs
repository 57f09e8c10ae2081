//! The choice among a file's builds, for one name and for a whole archive.

use std::fs;
use std::time::UNIX_EPOCH;

use hpf_convert::Localize;
use hpf_format::store::MemoryStore;
use hpf_format::{Archive, Content, ErrorKind, Event, Reader, Writer};

const NAMES: [&str; 11] = [
    "_native_",
    "_native_centos7_..",
    "_native_centos7_folder/file",
    "lib/_native_centos6_both_ways.so",
    "lib/_native_centos6_old.so",
    "lib/_native_centos7_both_ways.so",
    "lib/_native_centos7_old.so",
    "lib/_native_centos77_both_ways.so",
    "lib/both_ways.so",
    "lib/plain.so",
    "other/both_ways.so",
];

/// Each file holds its own name.
fn archive_of(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Reader {
    let archive = Archive::new(MemoryStore::new());
    let mut writer = Writer::open(&archive).unwrap();
    names.into_iter().for_each(|name| writer.put(&name, &name).unwrap());
    writer.commit().unwrap();
    Reader::open(archive).unwrap()
}

fn run(reader: &Reader, os: &str) -> (tempfile::TempDir, u64, Vec<String>) {
    let (folder, mut skipped) = (tempfile::tempdir().unwrap(), Vec::new());
    let on_event = |event: Event<'_>| {
        if let Event::Skipped(reason) = event {
            skipped.push(reason.to_string());
        }
    };
    let extracted = Localize::for_os(os).unwrap().run(reader, &folder, on_event).unwrap();
    (folder, extracted.entries, skipped)
}

#[test]
fn a_variant_displaces_the_plain_file_only_on_its_own_system() {
    let reader = archive_of(NAMES);
    for (os, source) in
        [("centos7", "lib/_native_centos7_both_ways.so"), ("centos", "lib/both_ways.so")]
    {
        let chosen = Localize::for_os(os).unwrap().choose(&reader, "/lib/both_ways.so").unwrap();
        assert_eq!(chosen, source.as_bytes());
        assert_eq!(
            fs::read_to_string(run(&reader, os).0.path().join("lib/both_ways.so")).unwrap(),
            source
        );
    }
}

#[test]
fn other_systems_files_are_left_out_and_all_else_is_extracted() {
    let (folder, entries, skipped) = run(&archive_of(NAMES), "centos7");
    assert_eq!((entries, skipped), (7, vec![]));
    for name in [&NAMES[..3], &NAMES[9..]].concat() {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), name);
    }
    assert_eq!(fs::read_dir(folder.path().join("lib")).unwrap().count(), 3);
}

#[test]
fn a_file_that_only_other_systems_have_is_reported_once_with_their_tags() {
    let (reader, debian) = (archive_of(NAMES), Localize::for_os("debian12").unwrap());
    let message = "lib/old.so: not built for debian12, only for centos6, centos7";
    assert_eq!(run(&reader, "debian12").2, [message]);
    let error = debian.choose(&reader, "lib/old.so").unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::NotFound, message));
    assert!(
        debian.choose(&reader, "lib/none.so").unwrap_err().to_string().contains("no such entry")
    );
}

#[test]
fn letter_case_matters_in_neither_a_tag_nor_a_name() {
    let reader = archive_of(["_native_CentOS7_a", "_native_centos7_a", "_native_centos7_b", "a"]);
    for os in ["centos7", "CENTOS7"] {
        let (folder, entries, skipped) = run(&reader, os);
        assert_eq!((entries, skipped), (2, vec![]));
        assert_eq!(fs::read_to_string(folder.path().join("a")).unwrap(), "_native_CentOS7_a");
        let chosen = Localize::for_os(os).unwrap().choose(&reader, "b").unwrap();
        assert_eq!(chosen, b"_native_centos7_b");
    }
}

#[test]
fn a_variant_never_displaces_a_folder() {
    let (folder, _, skipped) = run(&archive_of(["_native_x_a", "a/b"]), "x");
    assert!(
        folder.path().join("a/b").exists() && skipped[0].contains("a folder already has the name")
    );
}

#[test]
fn a_link_still_leads_to_the_same_bytes_although_its_target_is_renamed_or_left_out() {
    let archive = Archive::new(MemoryStore::new());
    let mut writer = Writer::open(&archive).unwrap();
    for name in ["_native_x_v.1", "_native_y_shared", "usual", "_native_x_folder/f"] {
        writer.put(format!("lib/{name}"), name).unwrap();
    }
    for (name, target) in [
        ("_native_x_v", "_native_x_v.1"),
        ("_native_x_shared", "./_native_y_shared"),
        ("_native_x_usual", "usual"),
        ("chain", "_native_x_v"),
        ("kept", "v.1"),
        ("_native_x_dir", "_native_x_folder"),
        ("_native_x_loop", "_native_x_loop"),
    ] {
        let link = Content::Link(target.as_bytes());
        writer.put_entry(format!("lib/{name}"), link, 0o777, UNIX_EPOCH).unwrap();
    }
    writer.commit().unwrap();
    let (folder, _, skipped) = run(&Reader::open(archive).unwrap(), "x");
    let lib = folder.path().join("lib");
    for (name, content) in [
        ("v", "_native_x_v.1"),
        ("shared", "_native_y_shared"),
        ("usual", "usual"),
        ("chain", "_native_x_v.1"),
        ("kept", "_native_x_v.1"),
        ("dir/f", "_native_x_folder/f"),
    ] {
        assert_eq!(fs::read_to_string(lib.join(name)).unwrap(), content, "{name}");
    }
    assert!(lib.join("kept").is_symlink());
    assert_eq!(skipped, ["lib/_native_x_loop: a loop of links, or over 40 in a row"]);
}

#[test]
fn a_bad_tag_or_too_many_systems_are_refused() {
    for tag in ["", "centos_7", "a/b", "centos 7"] {
        assert_eq!(Localize::for_os(tag).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let crowded = archive_of((0..257).map(|number| format!("_native_os{number}_a")));
    let error = Localize::for_os("x").unwrap().choose(&crowded, "a").unwrap_err();
    assert!(error.to_string().contains("over 256 systems"));
}

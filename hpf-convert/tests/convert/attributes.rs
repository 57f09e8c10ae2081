//! Owners, hard links and extended attributes, on their way in and out.

use std::time::UNIX_EPOCH;

use bstr::ByteSlice;
use hpf_convert::testing::tar::Tar;
use hpf_convert::testing::zip::{self, Member};
use hpf_convert::testing::{folder, stream};
use hpf_convert::{Export, Import};
use hpf_format::store::MemoryStore;
use hpf_format::{Archive, Attributes, Content, Node, Owner, Reader, Writer};

use crate::support::{Outcome, imported, imported_with_repeats, try_run};

fn node(reader: &Reader, name: &str) -> Node {
    reader.tree().get(name).unwrap().unwrap()
}

/// Each entry's owner as `uid:gid:user:group`.
fn owners(outcome: &Outcome) -> Vec<String> {
    let text = |it: Owner<'_>| {
        format!("{}:{}:{}:{}", it.user_id, it.group_id, it.user.as_bstr(), it.group.as_bstr())
    };
    let nodes = outcome.reader.tree().children("", "").unwrap().map(Result::unwrap);
    nodes.map(|node| node.attributes().owner().map_or("none".into(), text)).collect()
}

fn xattrs(reader: &Reader, name: &str) -> Vec<String> {
    let text = |(name, value): (&[u8], &[u8])| format!("{} {}", name.as_bstr(), value.as_bstr());
    node(reader, name).attributes().extended().map(text).collect()
}

fn with_xattrs(tar: &[u8]) -> Outcome {
    let mut import = Import::new([stream(tar)]);
    import.xattrs = true;
    try_run(import).unwrap()
}

fn export(reader: &Reader, adjust: impl FnOnce(&mut Export)) -> Vec<u8> {
    let (mut export, mut tar) = (Export::default(), Vec::new());
    adjust(&mut export);
    export.run(reader, &mut tar, |_| {}).unwrap();
    tar
}

#[test]
fn a_tars_owners_are_read_in_every_form_and_junk_is_no_owner() {
    let tar = (Tar::default().file("a", "").set(108, "0000041\x000000042"))
        .set(265, "ann")
        .set(297, "staff")
        .member(b'5', "b", "")
        .set(108, b"\x80\0\0\0\x01\0\0\0\xff\xff\xff\xff\xff\xff\xff\xfe")
        .file("c", "")
        .set(108, "junk")
        .pax(b'x', &[("gid", "99999999999")])
        .file("d", "")
        .pax(b'g', &[("uid", "7"), ("gname", "all")])
        .pax(b'x', &[("gid", "3000000"), ("uname", "long")])
        .link("e", "a")
        .set(265, "short")
        .pax(b'x', &[("uid", ""), ("uname", &"n".repeat(60_000))])
        .file("f", "")
        .set(108, "0000005");
    assert_eq!(
        owners(&imported(stream(&tar.finish()))),
        [
            "33:34:ann:staff",
            "16777216:4294967294::",
            "none",
            "none",
            "7:3000000:long:all",
            "5:0::all"
        ]
    );
}

#[test]
fn a_zips_owners_come_from_its_unix_fields() {
    let members = [
        Member::new("a", "").field(0x7875, &[1, 4, 0, 0, 1, 0, 2, 20, 0]),
        Member::new("b", "").field(0x5855, &[0, 0, 0, 0, 0, 0, 0, 0, 245, 1, 20, 0]),
        Member::new("c", "").field(0x7875, &[1, 0, 9, 1]),
        Member::new("d", ""),
    ];
    let outcome = imported(stream(&zip::make(&members, false)));
    assert_eq!(owners(&outcome), ["65536:20::", "501:20::", "none", "none"]);
}

#[test]
fn a_hars_owners_have_only_names() {
    let index = "%2Fa file part-0 0 1 5+420+ann%2Blee+staff \n";
    let files = [("_index", index), ("_masterindex", "3 \n"), ("part-0", "x")];
    let har = files.map(|(name, text)| (name.into(), text.into())).into();
    assert_eq!(owners(&imported(folder(&har))), ["65534:65534:ann lee:staff"]);
}

#[test]
fn only_the_names_that_still_stand_are_links_to_one_file() {
    let tar = (Tar::default().file("a", "old").hard_link("b", "a").hard_link("c", "b"))
        .hard_link("c", "a")
        .file("a", "new")
        .hard_link("d", "a")
        .hard_link("e", "a")
        .file("f", "alone")
        .hard_link("g", "f")
        .file("g", "own");
    let reader = imported_with_repeats(stream(&tar.finish()), 3).reader;
    let nodes = ["a", "b", "c", "d", "e", "f", "g"].map(|name| node(&reader, name));
    let counts =
        nodes.each_ref().map(|node| node.attributes().hard_link().map_or(0, |it| it.count));
    assert_eq!(counts, [3, 2, 2, 3, 3, 0, 0]);
    let ids = nodes.map(|node| node.file_id());
    assert!(ids[0] == ids[3] && ids[0] == ids[4] && ids[1] == ids[2] && ids[0] != ids[1]);
}

#[test]
fn extended_attributes_are_stored_only_if_asked_for() {
    let records = [
        ("SCHILY.xattr.user.a%3Db", "x=y\n"),
        ("SCHILY.xattr.user.empty", ""),
        ("LIBARCHIVE.xattr.user.both", "aGk"),
        ("SCHILY.xattr.user.both", "hi"),
        ("LIBARCHIVE.xattr.user.padded", "aA=="),
    ];
    let tar = Tar::default().pax(b'x', &records).file("a", "").file("b", "").finish();
    let reader = with_xattrs(&tar).reader;
    let expected = ["user.a=b x=y\n", "user.both hi", "user.empty ", "user.padded h"];
    assert_eq!(xattrs(&reader, "a"), expected);
    assert_eq!(xattrs(&reader, "b"), [""; 0]);
    assert_eq!(xattrs(&imported(stream(&tar)).reader, "a"), [""; 0]);
}

#[test]
fn attributes_that_cannot_be_stored_cost_only_their_member() {
    let value = |len| "v".repeat(len);
    let tar = (Tar::default().pax(b'x', &[("SCHILY.xattr.user.a", &value(60_000))]))
        .file("large", "x")
        .pax(b'x', &[("SCHILY.xattr.user.a", &value((56 << 10) - 6))])
        .file("edge", "x")
        .pax(b'x', &[("LIBARCHIVE.xattr.user.a", "?")])
        .file("garbled", "x")
        .file("kept", "x")
        .finish();
    let outcome = with_xattrs(&tar);
    assert_eq!(outcome.entries(), ["kept=x"]);
    let [large, edge, garbled] = &outcome.skipped[..] else { panic!("{:?}", outcome.skipped) };
    assert!(large.contains("large: its extended attributes are over the limit of 56 KiB"));
    assert!(edge.contains("56 KiB") && garbled.contains("not valid base64"));
    assert_eq!(imported(stream(&tar)).reader.len(), 4);
}

#[test]
fn an_export_keeps_what_no_header_can_hold_and_set_id_bits_with_an_owner() {
    let owner = Owner { user_id: 1 << 21, group_id: 5, user: &[b'u'; 32], group: b"g\xff" };
    let attributes = Attributes::new(Some(owner), [("user.a=%41", &b"\0\n\xff"[..])]).unwrap();
    let archive = Archive::new(MemoryStore::new());
    let mut writer = Writer::open(&archive).unwrap();
    let content = Content::File(&mut &b"content"[..]);
    writer.put_entry_with("a", content, 0o6755, UNIX_EPOCH, &attributes).unwrap();
    let original = writer.mark_original().unwrap();
    for name in ["a", "b", "c"] {
        writer.put_hard_link(name, original, 3).unwrap();
    }
    writer.commit().unwrap();
    let before = Reader::open(archive).unwrap();

    for (paths, count) in [(vec![], 3), (vec!["b".into(), "c".into()], 2)] {
        let tar = export(&before, |export| export.paths = paths);
        assert_eq!(tar.find_iter("content").count(), 1);
        let after = with_xattrs(&tar);
        let last = node(&after.reader, "c");
        assert_eq!(last.attributes().owner(), Some(owner));
        assert!(last.attributes().extended().eq(attributes.extended()));
        assert_eq!(last.attributes().hard_link().unwrap().count, count);
        assert_eq!(after.mode("c"), 0o6755);
    }
    assert!(!export(&before, |export| export.no_xattrs = true).contains_str("xattr"));
}

//! How `import` takes its inputs, and how it ends. The formats are tested in `hpf-convert`.

use bstr::ByteSlice;
use hpf_convert::testing::tar::Tar;
use hpf_convert::testing::zip::{self, Member};
use hpf_convert::testing::{compress, hadoop};

use crate::support::{Sandbox, noise};

fn tar(name: &str, content: &str) -> Vec<u8> {
    Tar::default().file(name, content).finish()
}

#[test]
fn files_folders_stdin_and_a_list_go_in_as_one_commit() {
    let sandbox = Sandbox::new();
    sandbox.write("one.dat", compress("zstd", &tar("one", "1")));
    sandbox.write("two and a half", zip::make(&[Member::new("two", "2")], false));
    for (name, bytes) in hadoop::har(&vec![("three".into(), b"3".into())]) {
        sandbox.write(format!("old.har/{name}"), bytes);
    }
    sandbox.write("list", "\u{feff}two and a half\r\n\r\nold.har/\r\n");
    let import = sandbox.hpf("import a.hpf one.dat - --files-from list --prefix p --level 0");
    import.stdin(tar("four", "4")).ok().says("4 added, 0 replaced, 0 removed (generation 1)");
    assert_eq!(sandbox.ls(), ["p/four", "p/one", "p/three", "p/two"]);
    assert_eq!(sandbox.info()["settings"]["level"], 0);
}

#[test]
fn a_name_in_two_inputs_fails_unless_an_option_settles_it() {
    let sandbox = Sandbox::packed(&["same"]);
    sandbox.write("s-1.tar", tar("same", "1"));
    sandbox.write("s-2.tar.gz", compress("gzip", &tar("same", "2")));
    let import = |options| sandbox.hpf(&format!("import a.hpf s-1.tar s-2.tar.gz {options}"));
    import("").fails("same: it is in both s-1.tar and s-2.tar.gz");
    for (option, winner) in [("--on-conflict skip", "1"), ("--on-conflict replace", "2")] {
        import(option).ok().says("0 added, 1 replaced, 0 removed, 1 conflict settled");
        assert_eq!(sandbox.get("same"), winner);
    }
    import("--with-folder").ok();
    assert_eq!(sandbox.ls(), ["s-1/same", "s-2/same", "same"]);
}

#[test]
fn a_member_that_cannot_be_stored_is_status_3() {
    let sandbox = Sandbox::new();
    let tar = Tar::default().file("../\x1b[2J", "x").member(b'4', "disk", "").file("kept", "x");
    let ran = sandbox.hpf("import a.hpf -").stdin(tar.finish()).exits(3);
    ran.says(r"skipped: stdin: ../\u{1b}[2J").says("disk: a device").says("2 skipped");
    assert_eq!(sandbox.ls(), ["kept"]);
}

#[test]
fn a_bad_input_leaves_the_archive_as_it_was() {
    let sandbox = Sandbox::packed(&["file"]);
    let unfinished = Tar::default().file("large", noise(0, 40 << 20)).bytes;
    sandbox.write("good.tar", tar("good", "x"));
    sandbox.write("cut.tar", &unfinished[..39 << 20]);
    sandbox.write("open.tar", Tar::default().file("open", "x").bytes);
    for (words, cause) in [
        ("good.tar cut.tar", "cut.tar: it is cut short, at large"),
        ("open.tar", "no end marker"),
        ("good.tar missing.tar", "missing.tar: cannot read it"),
        ("src", "src: it is a folder"),
        ("src/file", "not a tar"),
        ("-", "stdin: it is empty"),
        ("- --files-from -", "only once"),
        ("--files-from -", "list of files is empty"),
        ("- --with-folder", "no name"),
        ("good.tar --prefix ..", "cannot contain"),
    ] {
        sandbox.hpf(&format!("import a.hpf {words}")).fails(cause);
    }
    sandbox.hpf("import new.hpf src/file").exits(1);
    assert!(!sandbox.exists("new.hpf"));
    sandbox.hpf("import a.hpf open.tar --allow-unfinished").ok().says("1 added");
}

#[test]
fn an_export_piped_to_an_import_copies_an_archive() {
    let sandbox = Sandbox::varied();
    sandbox.hpf("pack first.hpf src").ok();
    // Only root's extract keeps a set-id bit.
    if !rustix::process::geteuid().is_root() {
        sandbox.chmod("src/a.txt", 0o711);
    }
    sandbox.sh("mkfifo pipe");
    let mut export = sandbox.hpf("export first.hpf -o pipe").spawn();
    sandbox.hpf("import a.hpf pipe").ok();
    assert!(export.wait().unwrap().success());
    sandbox.hpf("extract a.hpf -C out").ok();
    assert_eq!(sandbox.tree("out"), sandbox.tree("src"));
}

/// `表示` in Shift-JIS, whose second byte is a backslash.
const DISPLAY: &[u8] = b"\x95\x5c\x8e\xa6";

/// `图片` in GBK, which is valid UTF-8 too.
const PICTURES: &[u8] = b"\xcd\xbc\xc6\xac";

fn zipped(names: &[&[u8]]) -> Vec<u8> {
    zip::make(&names.iter().map(|name| Member::new(name, "x")).collect::<Vec<_>>(), false)
}

#[test]
fn a_backslash_that_may_be_half_of_a_character_needs_an_encoding() {
    let sandbox = Sandbox::new();
    let members = [
        Member::new([DISPLAY, b"/a.txt"].concat(), "a"),
        Member::new([DISPLAY, b"\\b.txt"].concat(), "b"),
        Member::new(&DISPLAY[..2], ""),
        Member::new("link", [DISPLAY, b"/a.txt"].concat()).unix(0o120_777),
        Member { flags: 1 << 11, ..Member::new("世界", "c") },
    ];
    sandbox.write("in.zip", zip::make(&members, false));
    sandbox.hpf("import a.hpf in.zip").fails("half of a character").says("--encoding shift_jis");
    sandbox.hpf("import a.hpf in.zip --encoding utf-8").fails("a name is not valid UTF-8");
    sandbox.hpf("import a.hpf in.zip --encoding klingon").exits(2).says("such as shift_jis");
    assert!(!sandbox.hpf("import a.hpf in.zip --encoding CP932").ok().stderr.contains("warning"));
    assert_eq!(sandbox.ls(), ["link", "世界", "表", "表示/a.txt", "表示/b.txt"]);
    assert_eq!(sandbox.get("link"), "a");
}

#[test]
fn a_guess_at_the_encoding_is_told_once() {
    for (names, options, told) in [
        (&[PICTURES, b"caf\x82", b"th\x82"][..], "", Some("read as CP437, such as café")),
        (&[PICTURES], "", Some("read as UTF-8")),
        (&[b"caf\x82\\a"], "--encoding cp437", None),
        (&["世界".as_bytes(), b"plain"], "", None),
    ] {
        let sandbox = Sandbox::new();
        let ran = sandbox.hpf(&format!("import -q a.hpf - {options}")).stdin(zipped(names)).ok();
        assert_eq!(ran.stderr.matches("warning").count(), usize::from(told.is_some()));
        if let Some(told) = told {
            ran.says(told).says("--encoding");
        }
    }
}

#[test]
fn an_encoding_leaves_tars_and_the_zips_of_macs_as_they_are() {
    let sandbox = Sandbox::new();
    let unix = |name: &[u8]| Member::new(name, "x").unix(0o100_644);
    sandbox.write("windows.zip", zipped(&[PICTURES]));
    sandbox.write("linux.zip", zip::make(&[unix(PICTURES), unix(b"\xb1\xed")], false));
    sandbox.write("mac.zip", zip::make(&[unix("世界".as_bytes())], false));
    sandbox.write("t.tar", Tar::default().file("世界", "x").file(b"\xb1\xed", "raw").finish());
    let import = "import a.hpf windows.zip linux.zip mac.zip t.tar --with-folder --encoding gbk";
    sandbox.hpf(import).ok().says("warning: t.tar: an encoding applies only to zips");
    let mut contents = sandbox.contents();
    assert_eq!(contents.remove(b"t/\xb1\xed".as_bstr()).unwrap(), b"raw");
    let expected = ["linux/图片", "linux/表", "mac/世界", "t/世界", "windows/图片"];
    assert_eq!(contents.into_keys().collect::<Vec<_>>(), expected);
}

const APPLE_DOUBLE: &[u8] = b"\0\x05\x16\x07\0\x02\0\0Mac OS X        ";

/// The names of all the entries, with those of folders.
fn entries(sandbox: &Sandbox) -> Vec<String> {
    let reader = hpf_format::Reader::open(sandbox.path("a.hpf")).unwrap();
    reader.list("").unwrap().map(|entry| entry.unwrap().name().as_bstr().to_string()).collect()
}

#[test]
fn what_a_mac_adds_to_a_zip_is_left_out_with_its_folders_and_counted() {
    let sandbox = Sandbox::new();
    let members = [
        Member::new("d/", ""),
        Member::new("d/a.jpg", "a"),
        Member::new("__MACOSX/", ""),
        Member::new("__MACOSX/d/", ""),
        Member { method: 8, ..Member::new("__MACOSX/d/._a.jpg", APPLE_DOUBLE) },
        Member::new("d/b.jpg", "b"),
        Member::new("__MACOSX/._d", APPLE_DOUBLE),
        Member::new("e/__MACOSX/", ""),
        Member::new("e/__MACOSX/gone/", ""),
        Member::new("e/__MACOSX/gone/._f", APPLE_DOUBLE),
        Member::new("e/__MACOSX/own", "c"),
    ];
    let ran = sandbox.hpf("import a.hpf -").stdin(zip::make(&members, false)).ok();
    ran.says("3 added, 0 replaced, 0 removed, 3 AppleDouble files left out");
    assert_eq!(entries(&sandbox), ["d", "d/a.jpg", "d/b.jpg", "e/__MACOSX", "e/__MACOSX/own"]);
}

#[test]
fn only_a_file_with_both_the_name_and_the_magic_is_taken_for_an_apple_double() {
    let sandbox = Sandbox::new();
    let tar = (Tar::default().file("./._a", APPLE_DOUBLE).hard_link("./._b", "./._a"))
        .file("._notes", "my own words")
        .hard_link("._same", "._notes")
        .file("._short", &APPLE_DOUBLE[..3])
        .file("sample", APPLE_DOUBLE);
    sandbox.hpf("import a.hpf -").stdin(tar.finish()).ok().says("2 AppleDouble files left out");
    assert_eq!(sandbox.ls(), ["._notes", "._same", "._short", "sample"]);
    assert_eq!(["._same", "._short"].map(|it| sandbox.get(it)), ["my own words", "\0\x05\x16"]);
}

#[test]
fn excludes_match_names_within_their_input_and_one_that_matches_nothing_is_named() {
    let sandbox = Sandbox::new();
    let tar = (Tar::default().member(b'5', "./", "").file("./d/secret/key", "x"))
        .member(b'3', "dev/null", "")
        .file("../up.log", "x")
        .file("d/a.log", "x")
        .file("cache", "x")
        .file("e/d/secret", "x");
    sandbox.write("one.tar", tar.finish());
    sandbox.write("two.zip", zipped(&[b"d\\a.log", b"x/cache/y"]));
    let globs = ["./d/secret", "/dev", "*.log", "a.*", "cache/", "p/cache"];
    let import =
        format!("import a.hpf one.tar two.zip --prefix p --exclude {}", globs.join(" --exclude "));
    let ran = sandbox.hpf(&import).ok().says("warning: --exclude p/cache excluded nothing");
    assert_eq!(ran.stderr.matches("warning").count(), 1);
    assert_eq!(sandbox.ls(), ["p/cache", "p/e/d/secret"]);
}

#[test]
fn the_names_that_joined_tars_repeat_are_reported() {
    let sandbox = Sandbox::new();
    let shard =
        |text| Tar::default().member(b'5', "d/", "").file("d/a", text).file("b", text).finish();
    let import = |words| sandbox.hpf(words).stdin([shard("1"), shard("2")].concat());
    let ran = import("import a.hpf -").exits(3).says("d/a: an earlier member");
    ran.says("2 added, 0 replaced, 0 removed, 2 skipped, 2 names repeated");
    assert_eq!(sandbox.get("b"), "2");
    import("import b.hpf - --on-conflict replace").ok().says("2 names repeated");
}

#[test]
fn a_name_that_is_too_long_is_skipped_in_a_tar_a_zip_and_a_har() {
    let (sandbox, long) = (Sandbox::new(), "d/".repeat(5000) + "f");
    let files = vec![(long.clone(), b"x".into()), ("har".into(), b"x".into())];
    for (name, bytes) in hadoop::har(&files) {
        sandbox.write(format!("in.har/{name}"), bytes);
    }
    sandbox.write("in.zip", zipped(&[long.as_bytes(), b"zip"]));
    let tar = Tar::default().member(b'L', "-", &long).file("-", "x").file("tar", "x");
    let ran = sandbox.hpf("import a.hpf in.har in.zip -").stdin(tar.finish()).exits(3);
    assert_eq!(ran.stderr.matches("the name is 10001 bytes long").count(), 3);
    assert_eq!(sandbox.ls(), ["har", "tar", "zip"]);
}

/// The large members are holes, and are excluded so that they need not be read.
#[test]
fn a_zip_that_passed_4_gib_without_zip64_is_read_or_that_is_named() {
    for (flags, count, hole) in [(8, 66_000, 4 << 30), (0, 2, 8 << 30), (8, 0, 4 << 30)] {
        let sandbox = Sandbox::new();
        let small = (0..count).map(|number: usize| Member::new(number.to_string(), "after"));
        let members = [Member::new("first", "before"), Member::new("large", "HOLE")];
        let members = members.into_iter().chain(small).map(|member| Member { flags, ..member });
        let zip = zip::make(&members.collect::<Vec<_>>(), false);
        let write = |len| {
            zip::write_with_hole(&sandbox.path("in.zip"), &zip, zip.find("HOLE").unwrap(), len);
        };
        write(hole + 1);
        sandbox.hpf("import a.hpf in.zip").fails("over 4 GiB without zip64 records");
        write(hole);
        sandbox.hpf("import a.hpf in.zip --exclude large").ok();
        let mut contents = sandbox.contents();
        assert_eq!(contents.remove(b"first".as_bstr()).unwrap(), b"before");
        assert!(contents.len() == count && contents.values().all(|bytes| bytes == b"after"));
    }
}

#[test]
fn a_zip_joined_to_one_of_just_4_gib_does_not_pass_for_all_of_it() {
    let (sandbox, zip) = (Sandbox::new(), zipped(&[b"a"]));
    let hole = (4 << 30) - zip.len() as u64;
    zip::write_with_hole(&sandbox.path("in.zip"), &zip.repeat(2), zip.len(), hole);
    sandbox.hpf("import a.hpf in.zip").exits(1).says("its offsets do not add up");
}

//! Changing single entries.

use crate::support::{Sandbox, noise};

#[test]
fn put_creates_the_archive_and_the_last_write_wins() {
    let sandbox = Sandbox::new();
    sandbox.hpf("put a.hpf /d//note").stdin("first").ok().says("1 added, 0 replaced");
    sandbox.hpf("put a.hpf ./d/note -").stdin("second").ok().says("0 added, 1 replaced");
    assert_eq!(sandbox.ls(), ["d/note"]);
    assert_eq!(sandbox.get("d/note"), "second");
}

#[test]
fn put_streams_stdin_of_any_size() {
    let sandbox = Sandbox::new();
    for size in [0, 1 << 20, (2 << 20) + 1] {
        sandbox.put("file", noise(size, size));
        assert!(sandbox.hpf("get a.hpf file").ok().stdout == noise(size, size), "{size} bytes");
    }
}

#[test]
fn put_keeps_a_files_mode_and_time() {
    let sandbox = Sandbox::with(&["file"]);
    sandbox.chmod("src/file", 0o750);
    sandbox.set_time("src/file", 1000, 1);
    sandbox.hpf("put a.hpf file src/file").ok();
    sandbox.hpf("extract a.hpf -C out").ok();
    assert_eq!(sandbox.tree("out"), sandbox.tree("src"));
}

#[test]
fn a_put_that_is_refused_creates_no_archive() {
    let mut sandbox = Sandbox::with(&["file", "secret"]);
    sandbox.drop_privileges();
    sandbox.chmod("src/secret", 0);
    sandbox.hpf("put a.hpf name absent").fails("absent: cannot read it");
    sandbox.hpf("put a.hpf name src/secret").fails("src/secret: cannot read it");
    sandbox.hpf("put a.hpf name src").fails("src: a folder");
    sandbox.hpf("put a.hpf / src/file").fails("needs a name");
    sandbox.hpf("put a.hpf docs/ src/file").fails("docs/: an entry's name cannot end in a slash");
    sandbox.hpf("put a.hpf a/../b src/file").fails("cannot contain `..`");
    sandbox.hpf("put a.hpf").arg("x".repeat(4097)).fails("4097 bytes long");
    assert!(!sandbox.exists("a.hpf"));
}

#[test]
fn rm_removes_all_of_its_names_or_none() {
    let sandbox = Sandbox::packed(&["*", "a", "b"]);
    sandbox.hpf("rm a.hpf a absent").fails("absent: no such entry");
    sandbox.hpf("rm a.hpf * ./a a").ok().says("2 removed (generation 2)");
    assert_eq!(sandbox.ls(), ["b"]);
}

#[test]
fn rm_needs_r_for_a_folder_and_matches_whole_components() {
    let sandbox = Sandbox::packed(&["c/1/x", "c/1/y/z", "c/1.txt", "c/12"]);
    sandbox.put("bare/file", "");
    for folder in ["c/1", "bare", "/"] {
        sandbox.hpf("rm a.hpf").arg(folder).fails("use -r");
    }
    sandbox.hpf("rm a.hpf -r c/1/ bare").ok().says("3 removed");
    assert_eq!(sandbox.hpf("ls a.hpf --dirs").ok().lines(), ["c/", "c/1.txt", "c/12"]);
}

#[test]
fn rm_of_a_file_or_link_leaves_what_is_below_or_behind_it() {
    let sandbox = Sandbox::with(&["a", "d/file"]);
    sandbox.link("src/link", "d");
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.put("a/b", "");
    sandbox.hpf("rm a.hpf a").ok();
    sandbox.hpf("rm a.hpf -r link").ok();
    assert_eq!(sandbox.ls(), ["a/b", "d/file"]);
}

#[test]
fn an_unset_variable_does_not_remove_everything() {
    let sandbox = Sandbox::packed(&["d/file"]);
    sandbox.hpf("rm a.hpf -r").arg("").fails("a name is empty");
    sandbox.hpf("rm a.hpf -r /").ok().says("1 removed");
}

#[test]
fn a_dry_rm_lists_each_entry_once_and_writes_nothing() {
    let sandbox = Sandbox::packed(&["d/1", "d/e/2", "d.txt", "other"]);
    let before = sandbox.archive_files();
    let ran = sandbox.hpf("rm a.hpf -rn d/e d.txt ./d d/1").ok().says("3 entries would be removed");
    assert_eq!(ran.lines(), ["remove d.txt", "remove d/1", "remove d/e/2"]);
    assert_eq!(sandbox.archive_files(), before);
}

#[test]
fn a_put_that_forgets_its_file_does_not_empty_the_entry() {
    let sandbox = Sandbox::with(&["file"]);
    sandbox.hpf("put a.hpf src/file src/file").ok();
    sandbox.hpf("put a.hpf src/file").fails("no file to store is given");
    assert_eq!(sandbox.get("src/file"), "file");
    sandbox.hpf("put a.hpf src/file").stdin("piped").ok();
    assert_eq!(sandbox.get("src/file"), "piped");
    sandbox.hpf("put a.hpf src/file -").ok();
    assert_eq!(sandbox.get("src/file"), "");
}

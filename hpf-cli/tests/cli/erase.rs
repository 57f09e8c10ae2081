//! Erasing names from all of the history.

use std::fs::File;

use crate::support::{Sandbox, closed_pipe, noise};

/// With `people/secret-name` only in the history, which has the tag `v1`.
fn with_a_tagged_secret() -> Sandbox {
    let sandbox = Sandbox::with(&["kept", "people/other.jpg"]);
    sandbox.write("src/people/secret-name", noise(1, 2 << 20));
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.hpf("tag a.hpf v1").ok();
    sandbox.hpf("rm a.hpf people/secret-name").ok();
    sandbox
}

#[test]
fn no_name_or_byte_remains_and_the_rest_of_the_history_does() {
    let sandbox = with_a_tagged_secret();
    let traces = || [sandbox.archive_holds("secret-name"), sandbox.archive_holds(noise(1, 32))];
    assert_eq!(traces(), [true, true]);
    let ran = sandbox.hpf("erase a.hpf people/secret-name").ok();
    let ran = ran.says("1 name erased, 2.0 MiB rewritten").says("backups, snapshots");
    assert_eq!(ran.lines(), ["people/secret-name"]);
    assert_eq!(traces(), [false, false]);
    assert_eq!(sandbox.hpf("ls a.hpf --at v1").ok().lines(), ["kept", "people/other.jpg"]);
    sandbox.hpf("verify a.hpf").ok();
}

#[test]
fn a_dry_run_lists_what_names_lists_and_globs_choose_and_changes_nothing() {
    let sandbox = with_a_tagged_secret();
    let before = sandbox.archive_files();
    for (words, expected) in [
        ("-r people/", &["people/", "people/other.jpg", "people/secret-name"][..]),
        ("--glob *.jpg", &["people/other.jpg"]),
        ("--names-from - -0 --glob secret-*", &["kept", "people/secret-name"]),
    ] {
        let ran = sandbox.hpf(&format!("erase a.hpf --dry-run {words}")).stdin("kept\0").ok();
        assert_eq!(ran.says("would be erased").lines(), expected);
    }
    assert!(sandbox.archive_files() == before);
}

#[test]
fn a_slip_erases_nothing_and_one_unknown_name_is_skipped() {
    let sandbox = with_a_tagged_secret();
    sandbox.hpf("erase a.hpf kept people").fails("people").says("use -r");
    sandbox.hpf("erase a.hpf typo").fails("typo: it is in no generation of the history");
    sandbox.hpf("erase a.hpf --names-from -").fails("the list of names is empty");
    let ran = sandbox.hpf("erase a.hpf typo kept").exits(3).says("skipped: ").says("typo");
    assert_eq!(ran.lines(), ["kept"]);
    assert_eq!(sandbox.ls(), ["people/other.jpg"]);
}

#[test]
fn content_that_another_name_has_stays_and_is_noted() {
    let sandbox = with_a_tagged_secret();
    sandbox.hpf("cp a.hpf people/secret-name twin --at v1").ok();
    sandbox.hpf("erase -q a.hpf people/secret-name").ok().says("note: twin has the same content");
    assert!(sandbox.hpf("get a.hpf twin").ok().stdout == noise(1, 2 << 20));
}

#[test]
fn output_that_fails_does_not_pass_for_an_unchanged_archive() {
    let sandbox = Sandbox::packed(&["a", "b", "c"]);
    sandbox.hpf("erase a.hpf a").stdout(closed_pipe()).ok().says("1 name erased");
    let full = File::options().write(true).open("/dev/full").unwrap();
    sandbox.hpf("erase a.hpf b").stdout(full).exits(3).says("the list of erased names");
    assert_eq!(sandbox.ls(), ["c"]);
}

#[test]
fn a_glob_that_matches_a_folder_needs_to_be_recursive() {
    let sandbox = Sandbox::packed(&["alice/x"]);
    sandbox.hpf("erase a.hpf --glob ali*").fails("use -r");
    assert_eq!(sandbox.hpf("erase a.hpf -r --glob ali*").ok().lines(), ["alice/", "alice/x"]);
}

#[test]
fn a_copy_that_stays_is_named_however_small_it_is() {
    let sandbox = Sandbox::new();
    for (name, content) in [("a", "123-45"), ("copy", "123-45"), ("other", "543-21")] {
        sandbox.write(format!("src/{name}"), content);
    }
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.hpf("erase a.hpf a").ok().says("copy").says("under 1 other name");
}

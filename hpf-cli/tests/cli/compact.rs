//! Reclaiming space, and erasing.

use crate::support::{Paused, Sandbox, noise};

/// With `kept` and a removed `secret-name` in one large part.
fn with_a_removed_secret() -> Sandbox {
    let sandbox = Sandbox::with(&["kept"]);
    sandbox.write("src/secret-name", noise(1, 2 << 20));
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.hpf("rm a.hpf secret-name").ok();
    sandbox
}

#[test]
fn compact_leaves_one_layer_no_dead_bytes_and_the_history() {
    let sandbox = with_a_removed_secret();
    assert!(sandbox.info()["dead_bytes"].as_u64().unwrap() >= 2 << 20);
    sandbox.hpf("compact a.hpf --threads 2").ok().says("history still holds 2.0 MiB");
    let info = sandbox.info();
    assert_eq!([&info["layers"], &info["dead_bytes"]], [1, 0]);
    assert_eq!(sandbox.get("kept"), "kept");
    assert!(sandbox.hpf("get a.hpf secret-name --at 1").ok().stdout == noise(1, 2 << 20));
}

#[test]
fn only_full_rewrites_a_large_part_for_a_few_dead_bytes() {
    let sandbox = with_a_removed_secret();
    sandbox.hpf("restore a.hpf 1").ok();
    sandbox.hpf("rm a.hpf kept").ok();
    sandbox.hpf("compact a.hpf").ok();
    assert!(sandbox.archive_size() < 3 << 20);
    assert_ne!(sandbox.info()["dead_bytes"], 0);
    sandbox.hpf("compact a.hpf --full").ok();
    let info = sandbox.info();
    assert_eq!([&info["layers"], &info["dead_bytes"]], [1, 0]);
}

#[test]
fn with_nothing_to_do_nothing_is_written() {
    for words in ["compact a.hpf", "compact a.hpf --full", "compact a.hpf --purge"] {
        let sandbox = with_a_removed_secret();
        sandbox.hpf(words).ok();
        let before = sandbox.archive_files();
        sandbox.hpf(words).ok().says("nothing to commit");
        assert!(sandbox.archive_files() == before);
    }
}

#[test]
fn purge_leaves_no_removed_name_or_byte() {
    let sandbox = with_a_removed_secret();
    let traces = || [sandbox.archive_holds("secret-name"), sandbox.archive_holds(noise(1, 32))];
    assert_eq!(traces(), [true, true]);
    sandbox.hpf("compact a.hpf --purge").ok().says("freed 2.0 MiB").says("still holds 0 B");
    assert_eq!(traces(), [false, false]);
    assert_eq!(sandbox.get("kept"), "kept");
    sandbox.hpf("restore a.hpf 1").fails("no longer kept");
}

#[test]
fn purge_names_a_tag_in_its_way() {
    let sandbox = with_a_removed_secret();
    sandbox.hpf("tag a.hpf before --at 1").ok();
    sandbox.hpf("compact a.hpf --purge").fails("before");
}

#[test]
fn what_a_killed_pack_left_is_deleted_only_after_the_grace_period() {
    let sandbox = Sandbox::packed(&["kept"]);
    sandbox.write("src/large", noise(0, 12 << 20));
    Paused::start(&sandbox, "pack a.hpf src --level 0 --threads 1").kill();
    sandbox.hpf("compact a.hpf").ok().says("of unused files will be deleted once");
    assert!(sandbox.archive_size() > 1 << 20);
    sandbox.hpf("compact a.hpf --grace 0s").ok();
    assert!(sandbox.archive_size() < 10_000);
    assert_eq!(sandbox.ls(), ["kept"]);
}

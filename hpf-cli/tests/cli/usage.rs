//! Help, wrong usage, `--quiet`, and the exit status that no other test meets.

use crate::support::Sandbox;

#[test]
fn help_lists_the_exit_statuses_and_every_command_has_its_own() {
    let sandbox = Sandbox::new();
    assert!(sandbox.hpf("--help").ok().text().contains("Exit status:"));
    assert_eq!(sandbox.hpf("--version").ok().lines(), [concat!("hpf ", env!("CARGO_PKG_VERSION"))]);
    for command in
        "pack put get ls extract rm mv cp erase info log tag restore verify repair compact import export localize diff sync bundle".split(' ')
    {
        let help = sandbox.hpf(command).arg("--help").ok().text();
        assert!(help.contains(&format!("Usage: hpf {command}")), "{help}");
    }
}

#[test]
fn wrong_usage_is_status_2_and_names_the_argument() {
    let sandbox = Sandbox::with(&["file"]);
    for (words, culprit) in [
        ("", "Usage"),
        ("unpack a.hpf", "unpack"),
        ("pack a.hpf", "SOURCE"),
        ("pack a.hpf src --force", "--delete"),
        ("pack a.hpf src -0", "--files-from"),
        ("pack a.hpf src --delete --files-from list", "--files-from"),
        ("pack a.hpf src --level 23", "--level"),
        ("pack a.hpf src --threads 0", "--threads"),
        ("pack a.hpf src --keep 0", "--keep"),
        ("pack a.hpf src --keep-days 9999", "--keep-days"),
        ("pack a.hpf src --shard-capacity 0", "--shard-capacity"),
        ("pack a.hpf src --part-size 12", "1KiB"),
        ("pack a.hpf src --checkpoint lots", "64MiB"),
        ("pack a.hpf src --exclude [", "backslash"),
        ("put a.hpf", "NAME"),
        ("get a.hpf", "NAME"),
        ("rm a.hpf", "NAME"),
        ("erase a.hpf", "NAME"),
        ("mv a.hpf a", "TO"),
        ("ls a.hpf --json -l", "--long"),
        ("ls a.hpf --depth 0", "--depth"),
        ("extract a.hpf", "--directory"),
        ("tag a.hpf v1 --delete --at 1", "--at"),
        ("compact a.hpf --grace soon", "--grace"),
        ("compact a.hpf --grace 1s --purge", "--purge"),
    ] {
        assert!(sandbox.hpf(words).exits(2).says(culprit).stdout.is_empty());
    }
    assert!(!sandbox.exists("a.hpf"));
}

#[test]
fn quiet_prints_nothing_on_success() {
    let sandbox = Sandbox::with(&["file"]);
    for words in [
        "pack a.hpf src",
        "put a.hpf new",
        "rm a.hpf new",
        "restore a.hpf 2",
        "compact a.hpf",
        "tag a.hpf v1",
        "extract a.hpf -C out",
        "verify a.hpf",
        "repair a.hpf",
    ] {
        let ran = sandbox.hpf(words).arg("-q").ok();
        assert_eq!(ran.text() + &ran.stderr, "", "{words}");
    }
}

#[test]
fn completions_and_man_pages_know_the_options_of_nested_commands() {
    let sandbox = Sandbox::with(&["file"]);
    for shell in ["bash", "Zsh", "fish"] {
        let script = sandbox.hpf("completions").arg(shell).ok().text();
        assert!(script.contains("shard-capacity") && script.contains("dead-after"), "{shell}");
    }
    sandbox.hpf("man pages/man1").ok();
    for (page, words) in [("hpf", "Exit status"), ("hpf-dfs-up", r"\-\-dead\-after")] {
        let page = std::fs::read_to_string(sandbox.path(format!("pages/man1/{page}.1"))).unwrap();
        assert!(page.contains(words), "{page}");
    }
    sandbox.hpf("man src/file").exits(1).says("src/file");
}

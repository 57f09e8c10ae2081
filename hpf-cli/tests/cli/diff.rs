//! `diff`, the log of a name, messages and times.

use serde_json::json;

use crate::support::{Sandbox, closed_pipe, noise};

#[test]
fn a_diff_lists_what_changed_in_every_form() {
    let sandbox = Sandbox::packed(&["gone", "same", "sub/changed"]);
    sandbox.put("sub/changed", "longer than before");
    sandbox.hpf("mv a.hpf gone moved").ok();
    assert_eq!(sandbox.hpf("diff a.hpf 1").ok().text(), "D\tgone\nA\tmoved\nM\tsub/changed\n");
    assert_eq!(sandbox.hpf("diff a.hpf 3 2 -0").ok().text(), "A\tgone\0D\tmoved\0");
    let line = json!({ "change": "M", "name": "sub/changed", "old_size": 11, "new_size": 18 });
    assert_eq!(sandbox.hpf("diff a.hpf 1 2 --json").ok().json_lines(), [line]);
    assert_eq!(
        sandbox.hpf("diff a.hpf 1 --stat").ok().text(),
        "1 added, 1 modified, 1 deleted (15 B before, 22 B after)\n"
    );
    assert_eq!(sandbox.hpf("diff a.hpf 1 --exit-code").stdout(closed_pipe()).exits(1).stderr, "");
    assert_eq!(sandbox.hpf("diff a.hpf 3 --exit-code").ok().text(), "");
    sandbox.hpf("diff a.hpf 9").fails("no generation 9");
    sandbox.hpf("diff a.hpf src").fails("put --source before it");
    sandbox.hpf("diff a.hpf").exits(2);
}

#[test]
fn a_diff_with_a_folder_goes_by_the_bytes_alone() {
    let sandbox = Sandbox::varied();
    sandbox.link("src/outside", "/nowhere");
    sandbox.hpf("pack a.hpf src --prefix in --keep-links").ok();
    sandbox.put("unrelated", "bytes");
    let diff = |more: &str| {
        sandbox.hpf(&format!("diff a.hpf --source src --prefix in --exit-code {more}"))
    };
    sandbox.set_time("src/a.txt", 5, 0);
    diff("").ok().says("no difference in content");

    let mut large = noise(1, (2 << 20) + 5);
    large[2 << 20] ^= 1;
    sandbox.write("src/large", large);
    sandbox.set_time("src/large", 9_000_000_000, 0);
    sandbox.write("src/new.tmp", "");
    sandbox.sh("rm src/a.txt src/outside && ln -s /nothere src/outside");
    assert_eq!(
        diff("").exits(1).lines(),
        ["D\tin/a.txt", "M\tin/large", "A\tin/new.tmp", "M\tin/outside"]
    );
    diff("--exclude *.t* --exclude large --exclude outside").ok();
}

#[test]
fn what_a_diff_cannot_read_on_either_side_is_named_and_never_passes() {
    let mut sandbox = Sandbox::with(&["closed/a", "locked"]);
    sandbox.write("src/damaged", noise(1, 500));
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.flip_in("a.hpf", &noise(1, 500));
    sandbox.drop_privileges();
    sandbox.chmod("src/closed", 0);
    sandbox.chmod("src/locked", 0);
    let ran = sandbox.hpf("diff a.hpf --source src --exit-code").exits(3);
    assert_eq!(
        ran.says("closed").says("locked").says("cannot read damaged").says("3 skipped").text(),
        ""
    );
}

#[test]
fn a_folder_that_holds_the_archive_never_passes_for_safe_to_delete() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.hpf("pack src/in.hpf src").ok();
    let ran = sandbox.hpf("diff src/in.hpf --source src --exit-code").exits(3);
    ran.says("the archive is inside this folder");
}

#[test]
fn every_commit_takes_a_message_and_the_log_of_a_name_has_only_its_own() {
    let sandbox = Sandbox::with(&["a", "b"]);
    let commands = [
        "pack a.hpf src",
        "put a.hpf c",
        "mv a.hpf a d",
        "cp a.hpf b e",
        "rm a.hpf c",
        "tag a.hpf v1",
        "tag a.hpf v1 -d",
        "restore a.hpf 1",
        "import a.hpf a.hpf --prefix again",
        "erase a.hpf b",
        "compact a.hpf --purge",
    ];
    for command in &commands[..10] {
        sandbox.hpf(command).arg("-m").arg(command).ok();
    }
    let log = |words: &str| -> Vec<_> {
        let lines = sandbox.hpf(words).ok().json_lines().into_iter().rev();
        lines
            .map(|line| line["message"].as_str().unwrap().to_owned())
            .filter(|it| !it.is_empty())
            .collect()
    };
    assert_eq!(log("log a.hpf --json"), commands[..10]);
    assert_eq!(log("log a.hpf a --json"), [commands[0], commands[2], commands[7]]);
    sandbox.hpf("log a.hpf b").fails("no such entry");
    sandbox.hpf(commands[10]).arg("-m").arg("all gone").ok();
    assert_eq!(log("log a.hpf --json"), ["all gone"]);

    sandbox.hpf("put a.hpf f -m").arg("- red \x1b[31m\nmore").ok();
    assert_eq!(
        sandbox.hpf("log a.hpf f").ok().lines()[2..],
        [r"            - red \u{1b}[31m", "            more"]
    );
    sandbox.hpf("put a.hpf g -m").arg("x".repeat(1025)).fails("the limit is 1024");
}

#[test]
fn a_time_from_the_log_or_a_date_picks_a_generation() {
    let sandbox = Sandbox::packed(&["a"]);
    let time =
        sandbox.hpf("log a.hpf").ok().lines()[1].split_whitespace().nth(1).unwrap().to_owned();
    for at in [&time[..], &time[..10], "2999-01-01 12:00"] {
        assert_eq!(sandbox.hpf("ls a.hpf --at").arg(at).ok().lines(), ["a"]);
    }
    sandbox.hpf("ls a.hpf --at 1999-12-31").fails("no generation at 1999-12-31");
}

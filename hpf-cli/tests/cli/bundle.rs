//! `bundle`, and the commands that read one.

use crate::support::Sandbox;

#[test]
fn every_reading_command_takes_a_bundle() {
    let sandbox = Sandbox::varied();
    sandbox.hpf("pack a.hpf src -m release").ok();
    sandbox.put("later", "bytes");
    sandbox.hpf("bundle a.hpf --at 1 -o a.bundle").ok().says("of generation 1 bundled");
    for command in ["ls @ -l --dirs", "get @ link large", "export @"] {
        let [bundled, expected] = ["a.bundle", "a.hpf --at 1"]
            .map(|it| sandbox.hpf(&command.replace('@', it)).ok().stdout);
        assert!(bundled == expected, "{command}");
    }
    for command in ["info", "verify", "diff --source src --exit-code", "extract -C out"] {
        sandbox.hpf(command).arg("a.bundle").ok();
    }
    let log = sandbox.hpf("log a.bundle large").ok().text();
    assert!(!log.is_empty() && !log.contains("release"), "a message is not for publishing: {log}");
    sandbox.hpf("put a.bundle more").fails("it is a bundle, which can only be read");
}

#[test]
fn a_bundle_is_not_written_where_it_would_do_harm() {
    let sandbox = Sandbox::packed(&["a"]);
    for (output, text) in [
        ("a.hpf/x", "inside the archive"),
        ("src", "not a regular file"),
        ("/dev/null", "not a regular file"),
        ("missing/x", "cannot write it"),
        ("-", "stdout"),
    ] {
        sandbox.hpf("bundle a.hpf -o").arg(output).fails(text);
    }
}

#[test]
fn a_pipe_in_place_of_an_archive_is_refused_without_a_wait() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkfifo pipe");
    sandbox.hpf("ls pipe").fails("not an hpf archive");
}

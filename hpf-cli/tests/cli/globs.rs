//! `--glob` for the commands that copy entries out, remove them, or import them from another archive.

use std::os::unix::fs::MetadataExt;

use crate::support::{Sandbox, noise};

const NAMES: [&str; 6] =
    ["cats/a.jpg", "cats/a.txt", "cats.jpg", "dogs/b.txt", "private/deep/c.jpg", "x/cats/d"];

fn packed() -> Sandbox {
    let sandbox = Sandbox::with(&NAMES);
    sandbox.chmod("src/private", 0o700);
    sandbox.hpf("pack a.hpf src").ok();
    sandbox
}

#[test]
fn extract_export_and_import_take_the_same_matches_with_only_their_folders() {
    let sandbox = packed();
    sandbox.hpf("export a.hpf -o all.tar").ok();
    for (number, (glob, expected)) in [
        ("*.jpg", "cats/ cats/a.jpg cats.jpg private/ private/deep/ private/deep/c.jpg"),
        ("cats", "cats/ cats/a.jpg cats/a.txt x/ x/cats/ x/cats/d"),
        ("private/de*", "private/ private/deep/ private/deep/c.jpg"),
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.hpf(&format!("extract a.hpf -C out{number} --glob {glob}")).ok();
        sandbox.hpf(&format!("export a.hpf -o some.tar --glob {glob}")).ok();
        let ways = [
            format!("pack @ out{number}"),
            "import @ some.tar".into(),
            format!("import @ a.hpf --glob {glob}"),
            format!("import @ all.tar --glob {glob}"),
        ];
        for (way, command) in ways.iter().enumerate() {
            let archive = format!("{number}-{way}.hpf");
            sandbox.hpf(&command.replace('@', &archive)).ok();
            let listed = sandbox.hpf(&format!("ls {archive} --dirs --json")).ok().json_lines();
            let mut names: Vec<_> = listed
                .iter()
                .map(|it| {
                    assert!(it["name"] != "private" || it["mode"] == 0o700, "{command}: {it}");
                    format!(
                        "{}{}",
                        it["name"].as_str().unwrap(),
                        if it["kind"] == "folder" { "/" } else { "" }
                    )
                })
                .collect();
            names.sort_by_key(|name| name.replace('/', " "));
            assert_eq!(names.join(" "), expected, "{command}");
        }
    }
    sandbox.hpf("extract a.hpf cats -C both --glob *.jpg").ok().says("1 entry");
}

#[test]
fn a_glob_that_matches_nothing_is_an_error() {
    let sandbox = packed();
    for command in ["extract a.hpf -C out", "export a.hpf -o out", "rm a.hpf", "import out a.hpf"] {
        sandbox
            .hpf(command)
            .arg("--glob=*.jpg")
            .arg("--glob=*.png")
            .fails("nothing matches the glob `*.png`");
        assert!(!sandbox.exists("out"), "{command}");
    }
}

#[test]
fn rm_takes_a_matching_folder_only_with_r() {
    let sandbox = packed();
    sandbox.hpf("rm a.hpf --glob cats").fails("only folders match");
    assert_eq!(sandbox.hpf("rm a.hpf --glob cats* -n").ok().lines(), ["remove cats.jpg"]);
    sandbox.hpf("rm a.hpf --glob *.txt cats.jpg").ok().says("3 removed");
    sandbox.hpf("rm a.hpf -r --glob cats").ok().says("2 removed");
    assert_eq!(sandbox.ls(), ["private/deep/c.jpg"]);
}

#[test]
fn an_imported_archive_or_bundle_keeps_all_that_it_had() {
    let sandbox = Sandbox::varied();
    sandbox.write("src/__MACOSX/._a", [0, 5, 0x16, 7]);
    sandbox.sh("ln src/large src/large2 && ln src/large src/large3");
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.hpf("bundle a.hpf -o a.bundle").ok();
    let listing = sandbox.hpf("ls a.hpf --dirs --json").ok().text();
    sandbox.put("later", "bytes");
    for (archive, input) in [("b.hpf", "a.hpf --at 1"), ("c.hpf", "a.bundle")] {
        sandbox.hpf(&format!("import {archive} {input}")).ok();
        assert_eq!(sandbox.hpf(&format!("ls {archive} --dirs --json")).ok().text(), listing);
        sandbox.hpf(&format!("diff {archive} --source src --exit-code")).ok();
    }
    sandbox.hpf("import d.hpf a.hpf --exclude large").ok();
    sandbox.hpf("extract d.hpf -C out").ok();
    assert_eq!(sandbox.path("out/large3").metadata().unwrap().nlink(), 2);
    sandbox.hpf("import e.hpf a.hpf b.hpf").fails("it is in both a.hpf and b.hpf");
    sandbox.hpf("import e.hpf src/large --at 1").fails("not an hpf archive");
    sandbox
        .hpf("import e.hpf -")
        .stdin(std::fs::read(sandbox.path("a.bundle")).unwrap())
        .fails("cannot be read as a stream");

    sandbox.flip_in("b.hpf", &noise(1, 100));
    sandbox.hpf("import a.hpf b.hpf --prefix more").fails("damaged record");
}

//! Nothing that hpf writes is more open than what it came from.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use crate::support::Sandbox;

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().mode() & 0o7777
}

/// The modes of the archive's folders, and those of its files.
fn modes(sandbox: &Sandbox) -> [Vec<u32>; 2] {
    let folders = ["", "data", "manifests"].map(String::from).into();
    let files = sandbox.archive_files().into_keys().map(|name| name.to_string()).collect();
    [folders, files].map(|names: Vec<_>| {
        let modes = names.iter().map(|name| mode(sandbox, &format!("a.hpf/{name}")));
        modes.collect::<BTreeSet<_>>().into_iter().collect()
    })
}

#[test]
fn a_new_archive_is_no_more_open_than_its_source() {
    for (change, command, folders, files) in [
        ("true", "pack a.hpf src", 0o755, 0o644),
        ("chmod 700 src", "pack a.hpf src", 0o700, 0o600),
        ("chmod 750 src", "pack a.hpf src", 0o750, 0o640),
        ("chmod 700 src", "pack a.hpf src/d", 0o700, 0o600),
        ("chmod 600 src/d/f", "pack a.hpf src", 0o700, 0o600),
        ("chmod 700 src/d", "put a.hpf f src/d/f", 0o700, 0o600),
        ("chmod 700 src/d; echo src/d/f >list", "pack a.hpf --files-from list", 0o700, 0o600),
        ("echo src/d/f >list", "pack a.hpf --files-from list", 0o755, 0o644),
        ("tar -cf t src; chmod 600 t", "import a.hpf t", 0o700, 0o600),
        ("chmod 700 src/d; tar -cf t src; chmod 644 t", "import a.hpf t", 0o700, 0o600),
    ] {
        let sandbox = Sandbox::with(&["a", "d/f"]);
        sandbox.sh(&format!("chmod -R u=rwX,go=rX src; {change}"));
        sandbox.hpf(command).after("umask 022").ok();
        assert_eq!(modes(&sandbox), [[folders], [files]], "{change}; {command}");
    }
}

#[test]
fn a_private_file_on_stdin_makes_a_private_archive() {
    for command in ["put a.hpf f", "import a.hpf -"] {
        let sandbox = Sandbox::with(&["a"]);
        sandbox.sh("chmod -R a+rX src; tar -cf t src; chmod 600 t");
        sandbox.hpf(command).after("umask 022; exec <t").ok();
        assert_eq!(modes(&sandbox), [[0o700], [0o600]], "{command}");
    }
}

#[test]
fn a_private_file_that_goes_into_an_open_archive_is_pointed_out() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.sh("chmod -R a+rX src");
    sandbox.hpf("pack a.hpf src").after("umask 022").ok();
    sandbox.sh("echo secret >src/key; chmod 600 src/key");
    sandbox.hpf("pack a.hpf src").ok().says("warning: a.hpf: more users can read");
}

#[test]
fn a_folder_above_an_extracted_path_is_closed_even_if_it_was_there() {
    let sandbox = Sandbox::with(&["p/f"]);
    sandbox.sh("chmod 700 src/p; mkdir -p out/p; chmod 755 out/p");
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.hpf("extract a.hpf p/f -C out").ok();
    assert_eq!(mode(&sandbox, "out/p"), 0o700);
}

#[test]
fn nothing_is_extracted_below_a_folder_that_cannot_be_made_as_it_should_be() {
    let sandbox = Sandbox::packed(&["p/f", "p/g"]);
    sandbox.write("out/p", "in the way");
    sandbox.hpf("extract a.hpf p/f p/g -C out").exits(3).says("0 entries").says("1 skipped");
}

#[test]
fn later_files_take_their_permissions_from_the_folder_and_not_the_umask() {
    let sandbox = Sandbox::with(&["a"]);
    sandbox.sh("chmod -R a+rX src; mkdir -m 775 a.hpf");
    sandbox.hpf("pack a.hpf src").after("umask 077").ok();
    sandbox.hpf("put a.hpf b").after("umask 000").ok();
    assert_eq!(modes(&sandbox), [[0o775], [0o664]]);
}

#[test]
fn what_is_copied_out_is_no_more_open_than_its_entries_and_their_archive() {
    let sandbox = Sandbox::with(&["open", "key", "home/f"]);
    sandbox.sh("chmod -R u=rwX,go=rX src; chmod 600 src/key; chmod 700 src/home");
    sandbox.hpf("pack a.hpf src").ok();
    let copy = |command: &str| {
        sandbox.sh("rm -rf out");
        sandbox.hpf(command).after("umask 022").ok();
        mode(&sandbox, "out")
    };
    let commands = ["get a.hpf open -o out", "export a.hpf open -o out", "extract a.hpf -C out"];
    assert_eq!(commands.map(copy), [0o600, 0o600, 0o700]);
    sandbox.chmod("a.hpf", 0o755);
    assert_eq!(commands.map(copy), [0o644, 0o644, 0o755]);
    let private = ["get a.hpf key -o out", "get a.hpf home/f -o out", "export a.hpf -o out"];
    assert_eq!(private.map(copy), [0o600; 3]);
}

#[test]
fn the_folders_above_an_extracted_path_get_their_modes() {
    let sandbox = Sandbox::with(&["p/q/f"]);
    sandbox.sh("chmod 700 src/p; chmod 550 src/p/q; touch -d @5 src/p src/p/q");
    sandbox.hpf("pack a.hpf src").ok();
    sandbox.hpf("extract a.hpf p/q/f -C out").after("umask 022").ok();
    assert!(sandbox.tree("out") == sandbox.tree("src"));
}

#[test]
fn a_file_is_never_made_set_id_for_another_owner() {
    let sandbox = Sandbox::with(&["tool"]);
    sandbox.sh("chmod 6755 src/tool; tar -cf t --owner=4242 --group=4242 -C src tool");
    sandbox.hpf("import a.hpf t").ok();
    for command in ["extract a.hpf -C out", "localize a.hpf --os any -C out"] {
        sandbox.sh("rm -rf out");
        sandbox.hpf(command).ok();
        let made = sandbox.path("out/tool").metadata().unwrap();
        assert_eq!(made.mode() & 0o7777, if made.uid() == 4242 { 0o6755 } else { 0o755 });
    }
}

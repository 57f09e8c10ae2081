//! `sync` and `repair --from` between real folders.

use std::os::unix::fs::PermissionsExt;
use std::thread;

use crate::support::{Sandbox, noise, sized};

#[test]
fn a_copy_is_as_private_as_its_source_and_mends_it() {
    let sandbox = Sandbox::packed(&["a"]);
    sandbox.put("b", noise(1, 500));
    sandbox.chmod("a.hpf", 0o700);
    sandbox.hpf("sync a.hpf copy.hpf").ok().says("now at generation 2");
    assert_eq!(sandbox.path("copy.hpf").metadata().unwrap().permissions().mode() & 0o077, 0);
    sandbox
        .hpf("sync a.hpf copy.hpf")
        .ok()
        .says("0 files sent (0 B); the copy is already at generation 2");

    sandbox.flip_in("a.hpf", &noise(1, 500));
    sandbox.hpf("sync a.hpf second.hpf").fails("damaged record");
    sandbox
        .hpf("repair a.hpf --from copy.hpf")
        .ok()
        .says("put back damaged file")
        .says("nothing was lost");
    sandbox.hpf("sync a.hpf second.hpf").ok();
    assert_eq!(sandbox.contents()[&b"b"[..]], noise(1, 500));
}

#[test]
fn a_slip_in_the_locations_changes_nothing() {
    let sandbox = Sandbox::packed(&["a"]);
    sandbox.hpf("sync a.hpf old.hpf").ok();
    sandbox.hpf("put other.hpf b").ok();
    sandbox.put("c", "bytes");
    sandbox.hpf("sync old.hpf a.hpf").fails("has commits that old.hpf lacks");
    sandbox.hpf("sync other.hpf a.hpf").fails("a different archive");
    sandbox.hpf("sync a.hpf src").fails("a folder of other files");
    sandbox.hpf("sync a.hpf src/a").fails("not an hpf archive");
    sandbox.hpf("sync missing.hpf new.hpf").fails("no such archive");
    assert!(!sandbox.exists("new.hpf") && sandbox.read("src/a") == "a");
}

#[test]
fn what_a_repair_lost_can_be_imported_from_the_copy() {
    let sandbox = Sandbox::packed(&["a"]);
    sandbox.put("b", noise(1, 2 << 20));
    sandbox.hpf("sync a.hpf copy.hpf").ok();
    sandbox.flip_in("a.hpf", &noise(1, 500));
    sandbox.hpf("repair a.hpf").exits(3);
    sandbox.hpf("sync a.hpf copy.hpf").fails("may still have them");
    sandbox.hpf("import a.hpf copy.hpf --glob /b").ok();
    sandbox.hpf("sync a.hpf copy.hpf --accept-loss").ok();
    assert!(sandbox.hpf("get copy.hpf b").ok().stdout == noise(1, 2 << 20));
}

#[test]
fn overlapping_and_killed_syncs_beside_a_writer_always_leave_a_sound_copy() {
    let sandbox = Sandbox::packed(&["a"]);
    sandbox.hpf("put a.hpf b --keep 4 --keep-days 0").ok();
    sandbox.hpf("sync a.hpf copy.hpf").ok();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..sized(20, 1000) {
                sandbox.put(&format!("{}", round % 9), noise(round, 200_000));
                if round % 6 == 5 {
                    sandbox.hpf("compact a.hpf --full").ok();
                }
            }
        });
        let mut rng = fastrand::Rng::with_seed(1);
        while !writer.is_finished() {
            let [mut killed, mut other] =
                [(); 2].map(|()| sandbox.hpf("sync a.hpf copy.hpf").spawn());
            thread::sleep(std::time::Duration::from_millis(rng.u64(..60)));
            killed.kill().and_then(|()| killed.wait()).unwrap();
            sandbox.hpf("verify copy.hpf").ok();
            other.wait().unwrap();
            sandbox.hpf("verify copy.hpf").ok();
        }
    });
    sandbox.put("last", "bytes");
    sandbox.hpf("sync a.hpf copy.hpf").ok();
    assert!(sandbox.tree("copy.hpf/data").keys().eq(sandbox.tree("a.hpf/data").keys()));
}

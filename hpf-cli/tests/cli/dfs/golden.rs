//! Runs servers on copies of `spec/golden/dfs-v*`, as every version of hpf must.

use std::fs;
use std::io::Write;
use std::time::Duration;

use hpf_dfs::WriteOptions;

use super::cluster::{Cluster, http, own_host, wait_until};
use crate::support::Sandbox;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../spec/golden");
const PATHS: [&str; 5] = ["/empty", "/hollow/", "/moved/", "/moved/lines", "/é x"];

fn lines() -> String {
    (0..1500).map(|number| number.to_string() + "\n").collect()
}

/// Starts a copy of a golden cluster, after a shell script has changed it.
fn start(version: u32, script: &str, flags: &str) -> Cluster {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("cp -R '{GOLDEN}/dfs-v{version}/.' .; {script}"));
    let mut cluster =
        Cluster::name_server(sandbox, &own_host(), "", &format!("--replication 1 {flags}"));
    cluster.add_data_server("");
    cluster
}

#[track_caller]
fn assert_is_whole(cluster: &Cluster) {
    cluster.wait_until_ready();
    assert_eq!(cluster.paths(), PATHS);
    assert_eq!(cluster.read("moved/lines"), lines().as_bytes());
    assert_eq!([cluster.read("é x"), cluster.read("empty")], [&b"second"[..], b""]);
    let layout = cluster.client.stat("moved/lines").unwrap().layout.unwrap();
    assert_eq!((layout.block_size, layout.replication, layout.records), (5000, 1, true));
    assert_eq!(cluster.metrics().open_writes, 1);
}

#[test]
fn every_golden_state_opens_outlives_its_name_server_and_takes_changes() {
    for version in [1, 2] {
        let mut cluster = start(version, "", "");
        assert_is_whole(&cluster);
        cluster.name.wipe();
        cluster.name.try_start_with("--recover").unwrap();
        assert_is_whole(&cluster);

        cluster.client.remove("é x").unwrap();
        cluster.name.start();
        assert_eq!(cluster.paths(), PATHS[..4]);
        wait_until("its block is deleted", || cluster.data[0].replicas().len() == 2);
    }
}

#[test]
fn the_golden_copy_of_the_log_can_be_recovered_from() {
    assert_is_whole(&start(2, "rm -r name", "--recover"));
}

#[test]
fn an_old_folder_of_version_1_waits_for_the_newer_one_and_deletes_nothing_if_forced() {
    let script = "truncate -s 20 name/edits-*; printf '%020d\n' 18 >data-1/bookmark";
    let cluster = start(1, script, "");
    cluster.wait_for_reports();
    wait_until("it says why", || {
        cluster.client.safe_mode().unwrap().to_string().contains("record 10, and once reached 18")
    });
    cluster.name.client(Duration::from_millis(250)).set_safe_mode(false).unwrap_err();
    cluster.client.force_safe_mode_off().unwrap();
    cluster.client.remove("text/lines").unwrap();
    wait_until("the removed blocks are deleted", || cluster.data[0].replicas().len() == 1);
    assert_eq!(cluster.metrics().health.unknown, 1);
}

/// The state has a snapshot with files and an open write, and then a log with each kind of edit.
#[test]
#[ignore = "writes into spec/golden"]
fn generate_the_golden_state_if_it_is_missing() {
    let golden = format!("{GOLDEN}/dfs-v2");
    if fs::exists(&golden).unwrap() {
        return assert_is_whole(&start(2, "", ""));
    }
    let mut cluster = Cluster::start(1, "--replication 1 --snapshot-every 14");
    let client = cluster.client.clone();
    let mut open = client.create("open", &WriteOptions::default()).unwrap();
    open.write_all(b"never finished").unwrap();
    cluster.hpf("dfs put - text/lines --records lines --block-size 5000").stdin(lines()).ok();
    cluster.write("é x", "first");
    cluster.write("empty", "");
    cluster.write("removed/file", "");
    client.remove("missing").unwrap_err();
    drop(client.create("abandoned", &WriteOptions::default()).unwrap());
    client.remove("missing").unwrap_err();
    wait_until("the snapshot is written", || cluster.name.log().contains("snapshot at record 14"));

    cluster.hpf("dfs put --overwrite -").arg("é x").stdin("second").ok();
    drop(client.create("abandoned", &WriteOptions::default()).unwrap());
    client.make_folder("hollow").unwrap();
    client.rename("text", "moved").unwrap();
    client.remove("removed").unwrap_err();
    client.remove_all("removed").unwrap();
    let discard =
        r#"{"request":"00000000000000aa","edit":{"discard":{"files":["00000000000000bb"]}}}"#;
    assert_eq!(http(&cluster.name.address, "POST /v1/change", "", discard).0, 200);
    cluster.name.start();
    cluster.wait_until_ready();
    wait_until("the old block is deleted", || cluster.data[0].replicas().len() == 3);
    cluster.name.kill();
    cluster.data[0].kill();
    cluster
        .sandbox
        .sh(&format!("rm -r */lock */drafts; mkdir '{golden}'; cp -R name data-1 '{golden}'"));
}

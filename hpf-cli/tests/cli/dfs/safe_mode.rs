//! Nothing is changed, copied or deleted until the name server knows where the blocks are.

use std::fs;
use std::path::PathBuf;

use hpf_dfs::SafeMode;

use super::cluster::{Cluster, PATIENCE, Server, own_host, wait_until};
use crate::support::{Sandbox, noise};

fn replicas(cluster: &Cluster) -> Vec<Vec<PathBuf>> {
    cluster.data.iter().map(Server::replicas).collect()
}

/// Restarts a cluster of four without the first, and checks that nothing happens.
fn restarted_with_a_server_missing() -> Cluster {
    let mut cluster = Cluster::start(4, "--block-size 1KiB");
    cluster.write("file", noise(1, 30 << 10));
    cluster.wait_for_three_replicas();
    let before = replicas(&cluster);
    cluster.name.kill();
    cluster.data.iter_mut().for_each(Server::kill);
    cluster.name.start();
    cluster.data[1..].iter_mut().for_each(Server::start);

    let expected = format!("waiting for replicas: {} of 30 blocks", before[0].len());
    wait_until("it says why", || {
        cluster.client.safe_mode().unwrap().to_string().contains(&expected)
    });
    // That is twenty heartbeats, each a chance to copy.
    let missing = format!("missing: {}", cluster.data[0].address);
    cluster.hpf("dfs waitsafemode --timeout 2s").fails(&expected).says(&missing);
    assert_eq!(cluster.hpf("dfs cat file").ok().stdout, noise(1, 30 << 10));
    for change in ["dfs mkdir new", "dfs rm file", "dfs put - new", "put DFS/a.hpf name"] {
        cluster.hpf(change).exits(1).says("safe mode");
    }
    assert_eq!((cluster.metrics().copies_ordered, replicas(&cluster)), (0, before));
    cluster
}

#[test]
fn a_restart_with_a_server_missing_copies_nothing_and_ends_when_that_returns() {
    let mut cluster = restarted_with_a_server_missing();
    cluster.data[0].start();
    cluster.hpf("dfs waitsafemode").ok();
    cluster.wait_for_three_replicas();
    assert_eq!(cluster.metrics().copies_ordered, 0);
}

#[test]
fn a_restart_with_a_server_missing_copies_its_blocks_once_switched_off() {
    let cluster = restarted_with_a_server_missing();
    assert_eq!(cluster.hpf("dfs safemode off").ok().lines(), ["safe mode is off"]);
    cluster.wait_for_three_replicas();
    assert!(cluster.metrics().copies_ordered >= cluster.data[0].replicas().len() as u64);
}

#[test]
fn a_new_cluster_waits_for_as_many_servers_as_its_replication() {
    let mut cluster = Cluster::name_server(Sandbox::new(), &own_host(), "", "");
    (0..2).for_each(|_| cluster.add_data_server(""));
    cluster.wait_for_reports();
    cluster.hpf("dfs waitsafemode --timeout 300ms").fails("data servers: 2 of 3 have reported");
    cluster.add_data_server("");
    cluster.hpf("dfs waitsafemode").ok();
}

#[test]
fn switched_on_by_hand_it_deletes_nothing_until_it_is_switched_off() {
    let mut cluster = Cluster::start(3, "");
    cluster.write("file", "bytes");
    cluster.wait_for_three_replicas();
    cluster.data[0].kill();
    cluster.client.remove("file").unwrap();
    assert_eq!(cluster.hpf("dfs safemode ON --json").ok().json_lines()[0]["state"], "on");
    cluster.data[0].start();
    cluster.hpf("dfs mkdir new").fails("safe mode");
    cluster.hpf("dfs waitsafemode --timeout 1s").fails("by hand");
    assert_eq!(cluster.data[0].replicas().len(), 1);
    assert_eq!(cluster.client.set_safe_mode(false).unwrap(), SafeMode::Off);
    wait_until("the block is deleted", || cluster.data[0].replicas().is_empty());
}

#[test]
fn it_ends_once_every_server_has_reported_though_one_lacks_replicas_and_has_no_room() {
    let mut cluster = Cluster::start(3, "");
    cluster.data[0].kill();
    cluster.write("file", "bytes");
    cluster.name.start();
    cluster.data[0].try_start_with("--capacity 1").unwrap();
    cluster.wait_until_ready();
    assert_eq!(cluster.metrics().health.under_replicated, 1);
    cluster.write("more", "bytes");

    cluster.name.kill();
    cluster.data[0].start();
    cluster.name.start();
    cluster.wait_for_three_replicas();
}

#[test]
fn a_retired_server_is_not_waited_for() {
    let mut cluster = Cluster::start(5, "--dead-after 2s");
    cluster.write("file", "bytes");
    for retired in [0, 1] {
        cluster.data[retired].kill();
        cluster.wait_for_three_replicas();
    }
    wait_until("a restart misses neither", || {
        let left = cluster.name.log().matches("has left the cluster").count();
        left >= 2
    });
    cluster.name.start();
    cluster.wait_until_ready();
    assert_eq!(cluster.metrics().servers.len(), 3);
}

#[test]
fn an_empty_name_server_cannot_wipe_a_data_server() {
    let mut cluster = Cluster::start(1, "--replication 1");
    cluster.write("file", "bytes");
    let (folder, aside) = (cluster.name.folder.clone(), cluster.sandbox.path("aside"));
    cluster.name.kill();
    fs::rename(&folder, &aside).unwrap();
    cluster.name.start();
    wait_until("it says who called", || {
        cluster.client.safe_mode().unwrap().to_string().contains("some are of another cluster")
    });
    cluster.add_data_server("");
    cluster.client.wait_for_safe_mode(PATIENCE).unwrap();
    wait_until("it is refused", || cluster.data[0].log().contains("of another cluster"));
    cluster.data[0].kill();
    cluster.hpf("dfs data-server --dir data-1").exits(1).says("of another cluster");
    assert_eq!(cluster.metrics().servers.len(), 1);
    cluster.data[1].kill();

    cluster.name.kill();
    fs::remove_dir_all(&folder).unwrap();
    fs::rename(&aside, &folder).unwrap();
    cluster.name.start();
    cluster.data[0].start();
    cluster.wait_until_ready();
    assert_eq!(cluster.read("file"), b"bytes");
}

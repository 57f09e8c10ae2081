//! Data servers that die, fill up and rot, and what the name server does about it.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, thread};

use hpf_dfs::{ErrorKind, WriteOptions};

use super::cluster::{Cluster, Running, flip_byte, own_host, wait_until};
use crate::support::{Sandbox, noise};

/// A cluster, and a folder whose archive has about a hundred of its blocks or more.
fn with_corpus(data_servers: usize) -> (Cluster, String) {
    if let Ok(folder) = std::env::var("HPF_TEST_CORPUS") {
        return (Cluster::start(data_servers, "--dead-after 5s --block-size 256KiB"), folder);
    }
    let cluster = Cluster::start(data_servers, "--dead-after 5s --block-size 16KiB");
    for number in 0..500 {
        cluster.sandbox.write(format!("src/{}/{number}", number % 7), noise(number, 16 * number));
    }
    cluster.sandbox.write("src/large", noise(1, 1_500_000));
    cluster.sandbox.link("src/link", "large");
    (cluster, "src".into())
}

#[track_caller]
fn assert_extracts_equal(cluster: &Cluster, source: &str, target: &str) {
    cluster.hpf("extract DFS/a.hpf -C").arg(target).ok();
    let (packed, extracted) = (cluster.sandbox.tree(source), cluster.sandbox.tree(target));
    let are_equal = packed == extracted;
    assert!(are_equal && !packed.is_empty(), "{target} differs from {source}");
}

#[test]
fn a_folder_extracts_equal_even_with_two_of_each_blocks_three_servers_killed() {
    let (mut cluster, source) = with_corpus(3);
    cluster.hpf("pack DFS/a.hpf").arg(&source).ok();
    assert_extracts_equal(&cluster, &source, "out");
    cluster.wait_for_three_replicas();
    cluster.data[0].kill();
    cluster.data[2].kill();
    assert_extracts_equal(&cluster, &source, "again");
}

#[test]
fn a_pack_survives_a_killed_data_server_and_every_block_returns_to_three_replicas() {
    let (mut cluster, source) = with_corpus(4);
    let mut pack = Running(cluster.hpf("pack -q DFS/a.hpf").arg(&source).spawn());
    wait_until("the pack is under way", || cluster.data[0].replicas().len() >= 10);
    cluster.data[0].kill();
    assert!(pack.0.try_wait().unwrap().is_none(), "the pack was over before the kill");
    assert!(pack.0.wait().unwrap().success());

    cluster.wait_for_three_replicas();
    let blocks = cluster.hpf("dfs blocks --json").ok().json_lines();
    assert!(blocks.len() > 50 && cluster.metrics().copies_ordered > 0);
    for block in blocks {
        let servers = block["servers"].as_array().unwrap();
        assert!(servers.len() == 3 && !servers.contains(&cluster.data[0].address.clone().into()));
    }
    assert_extracts_equal(&cluster, &source, "out");

    // Its replicas are now extra ones.
    cluster.data[0].start();
    cluster.wait_for_three_replicas();
    cluster.hpf("verify DFS/a.hpf").ok();
}

#[test]
fn with_no_spare_server_a_write_settles_for_two_replicas_but_not_for_one() {
    let mut cluster = Cluster::start(3, "");
    cluster.data[0].kill();
    cluster.write("two", "2");
    assert_eq!(cluster.metrics().health.under_replicated, 1);
    cluster.data[1].try_start_with("--capacity 1").unwrap();
    cluster.hpf("dfs put - one").stdin("1").fails("only 1 of 3 data servers");
    assert_eq!(cluster.paths(), ["/two"]);
    cluster.data[0].start();
    cluster.data[1].start();
    cluster.wait_for_three_replicas();
}

#[test]
fn a_write_survives_a_cut_connection_to_its_only_server() {
    let (host, sandbox) = (own_host(), Sandbox::new());
    let proxy = TcpListener::bind(format!("{host}:0")).unwrap();
    let mut cluster = Cluster::name_server(sandbox, &host, "", "--replication 1");
    cluster.add_data_server(&format!("--advertise {}", proxy.local_addr().unwrap()));
    cluster.wait_until_ready();
    let server = cluster.data[0].address.clone();
    thread::spawn(move || {
        let mut connections = proxy.incoming().map(Result::unwrap);
        let (client, server) = (connections.nth(1).unwrap(), TcpStream::connect(server).unwrap());
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            io::copy(&mut &server, &mut &client)
        })
    });
    cluster.write("file", "bytes");
    assert_eq!(cluster.data[0].replicas().len(), 1);
}

#[test]
fn a_read_passes_over_corrupt_replicas_and_they_heal() {
    let (cluster, bytes) = (Cluster::start(3, "--block-size 1KiB"), noise(1, 60 << 10));
    cluster.write("file", &bytes);
    cluster.wait_for_three_replicas();
    let read = |file: std::path::PathBuf| (fs::read(&file).unwrap(), file);
    let sound: Vec<_> = cluster.data[0].replicas().into_iter().map(read).collect();
    for (_, file) in &sound {
        flip_byte(file, 500);
    }

    // A read starts at any of a block's replicas, so it meets about a third of these.
    assert_eq!(cluster.read("file"), bytes);
    assert!(cluster.data[0].log().contains("fails its checksum"));
    wait_until("one heals", || {
        sound.iter().any(|(old, it)| fs::read(it).is_ok_and(|now| now == *old))
    });
    cluster.wait_for_three_replicas();
}

#[test]
fn the_scrub_finds_corrupt_and_deleted_replicas_that_nobody_reads() {
    let mut cluster = Cluster::name_server(Sandbox::new(), &own_host(), "", "--block-size 8KiB");
    (0..3).for_each(|_| cluster.add_data_server("--scrub-every 200ms"));
    cluster.wait_until_ready();
    cluster.write("file", noise(1, 24 << 10));
    cluster.wait_for_three_replicas();
    let files = cluster.data[1].replicas();
    let contents = || files.iter().map(|file| fs::read(file).ok()).collect::<Vec<_>>();
    let sound = contents();
    flip_byte(&files[0], 5000);
    fs::remove_file(&files[1]).unwrap();
    fs::write(&files[2], "cut short").unwrap();
    wait_until("all three heal", || contents() == sound);
}

#[test]
fn a_block_outlives_damage_to_every_replica_unless_that_is_in_one_chunk() {
    let (cluster, bytes) = (Cluster::start(3, ""), noise(1, 20_000));
    let [apart, together] = ["apart", "together"].map(|path| {
        cluster.write(path, &bytes);
        cluster.client.locate(path).unwrap().blocks[0].id
    });
    cluster.wait_for_three_replicas();
    for (number, server) in cluster.data.iter().enumerate() {
        flip_byte(&server.replica_of(apart).unwrap(), 5000 * number);
        flip_byte(&server.replica_of(together).unwrap(), 0);
    }
    assert_eq!(cluster.read("apart"), bytes);
    wait_until("it heals", || cluster.client.locate("apart").unwrap().blocks[0].servers.len() == 3);
    assert!(cluster.hpf("dfs cat together").fails("fails its checksum").stdout.is_empty());
    wait_until("the other is missing", || cluster.metrics().health.missing == 1);
}

#[test]
fn getting_a_folder_saves_all_but_the_files_with_a_lost_block() {
    let cluster = Cluster::start(1, "--replication 1");
    for number in 0..30 {
        cluster.write(&format!("folder/{number:02}"), number.to_string());
    }
    let [damaged, gone] = ["folder/00", "folder/01"].map(|path| {
        cluster.data[0].replica_of(cluster.client.locate(path).unwrap().blocks[0].id).unwrap()
    });
    flip_byte(&damaged, 0);
    fs::remove_file(gone).unwrap();
    let ran = cluster.hpf("dfs get folder out").exits(3).says("28 files").says("2 skipped");
    ran.says("skipped: /folder/00: no replica").says("skipped: /folder/01: no replica");
    assert_eq!(fs::read_dir(cluster.sandbox.path("out")).unwrap().count(), 28);
    assert_eq!(cluster.sandbox.read("out/29"), "29");
    cluster.hpf("dfs get folder/00").fails("write the file again");
}

#[test]
fn removed_files_and_dead_writers_leave_no_blocks_but_a_slow_writer_keeps_its_own() {
    let cluster = Cluster::start(3, "--block-size 1KiB --lease 5s");
    let mut slow = cluster.client.create("slow", &WriteOptions::default()).unwrap();
    slow.write_all(&[7; 1500]).unwrap();
    cluster.sandbox.sh("mkfifo pipe");
    let dying = Running(cluster.hpf("dfs put pipe dead").spawn());
    let mut pipe = fs::File::create(cluster.sandbox.path("pipe")).unwrap();
    pipe.write_all(&[1; 5000]).unwrap();
    wait_until("both have sent blocks", || cluster.data[0].replicas().len() >= 3);
    drop(dying);
    cluster.write("removed", "bytes");
    cluster.client.remove("removed").unwrap();

    wait_until("one block is left", || cluster.data.iter().all(|it| it.replicas().len() == 1));
    slow.finish().unwrap();
    assert_eq!((cluster.paths(), cluster.read("slow")), (vec!["/slow".into()], vec![7; 1500]));
}

#[test]
fn a_full_server_gets_nothing_and_a_full_cluster_says_so() {
    let flags = "--replication 1 --block-size 4KiB --placement random";
    let mut cluster = Cluster::name_server(Sandbox::new(), &own_host(), "", flags);
    cluster.add_data_server("--capacity 10KiB");
    cluster.add_data_server("--capacity 1MiB");
    cluster.wait_until_ready();
    cluster.write("fits", noise(1, 200 << 10));
    let stored = || [0, 1].map(|number| cluster.data[number].replicas().len());
    wait_until("a replica that a slow moment added is trimmed", || stored()[0] + stored()[1] == 50);
    assert!((1..=2).contains(&stored()[0]));
    let refused = cluster.client.write("more", &noise(2, 1 << 20), &WriteOptions::default());
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Full);
    assert_eq!(cluster.paths(), ["/fits"]);
}

//! Data nodes of HDFS that die, or hold corrupt blocks. With `HPF_TEST_FULL=1` there are three.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use bstr::ByteSlice;
use hpf_remote::testing::Server;

use super::{CLUSTER, Site, script};
use crate::support::{noise, sized};

fn data_nodes() -> usize {
    sized(1, 3)
}

/// Every replica on every data node that has these bytes, and where in it they are.
fn replicas_with(folder: &Path, bytes: &[u8]) -> Vec<(PathBuf, u64)> {
    // Other tests' blocks come and go meanwhile.
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let search = |path: PathBuf| {
        if path.is_dir() {
            return replicas_with(&path, bytes);
        }
        let place = fs::read(&path).unwrap_or_default().find(bytes);
        place.map(|place| (path, place as u64)).into_iter().collect()
    };
    paths.flat_map(search).collect()
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn verify_names_the_entries_in_a_corrupt_block_and_repair_keeps_the_rest() {
    let (site, seed) = (Site::new(Server::hdfs(), &[]), fastrand::usize(..1 << 40));
    for number in 0..40 {
        site.sandbox.write(format!("src/{number:02}"), noise(seed + number, 10_000));
    }
    site.hpf("pack @a.hpf src").ok();
    let folder = script("hdfs-local", &["folder"]);
    let replicas = replicas_with(folder.as_ref(), &noise(seed + 17, 10_000)[5000..5032]);
    assert_eq!(replicas.len(), data_nodes());
    for (replica, place) in replicas {
        // One sound replica is enough.
        site.hpf("verify @a.hpf").ok();
        File::options().write(true).open(replica).unwrap().write_all_at(&[0; 32], place).unwrap();
    }

    let report = site.hpf("verify @a.hpf").exits(1).text();
    let is_named = |number: &usize| report.lines().any(|it| it.ends_with(&format!(" {number:02}")));
    assert!(report.contains("no data node has an undamaged replica"), "{report}");
    assert_eq!((0..40).filter(is_named).collect::<Vec<_>>(), [17], "{report}");
    site.hpf("repair @a.hpf").exits(3);
    site.hpf("verify @a.hpf").ok();
    assert_eq!(site.hpf("ls @a.hpf").ok().lines().len(), 39);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_data_node_that_is_down_is_not_taken_for_damage() {
    let site = Site::packed(Server::hdfs(), &["file"]);
    let (proxy, relay) = site.server.relayed();
    let store = proxy.store(&format!("{}/a.hpf", site.folder));
    let path = format!("data/{}", store.names("data").unwrap()[0]);
    store.read(&path, 1).unwrap();
    relay.cut_data_nodes();
    let error = store.read(&path, 1).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::Other, "{error}");
}

/// With one data node, it is the connection to it that dies, once.
#[test]
#[ignore = "needs scripts/with-servers"]
fn a_pack_survives_the_death_of_a_data_node() {
    struct Revival;
    impl Drop for Revival {
        fn drop(&mut self) {
            script("hdfs-local", &["start"]);
        }
    }
    let mut site = Site::packed(Server::hdfs(), &["old"]);
    let (proxy, relay) = site.server.relayed();
    let (before, after) = (noise(1, 20 << 20), [b"the end".repeat(9), noise(2, 1 << 20)].concat());
    site.sandbox.sh("mkfifo pipe");
    let _alone = (data_nodes() > 1).then(|| {
        drop(site.in_use.take());
        (Revival, CLUSTER.write().unwrap_or_else(PoisonError::into_inner))
    });

    let server = if data_nodes() > 1 { site.server } else { proxy };
    let put = site.hpf_through(server, "put @a.hpf large --level 0").after("exec <pipe").spawn();
    let mut pipe = File::create(site.sandbox.path("pipe")).unwrap();
    pipe.write_all(&before).unwrap();
    if data_nodes() > 1 {
        script("hdfs-local", &["kill", "2"]);
    } else {
        relay.lose_reply_to("the end", false);
    }
    pipe.write_all(&after).unwrap();
    drop(pipe);
    let put = put.wait_with_output().unwrap();
    assert!(
        put.status.success() && put.stderr.contains_str("again, to other data nodes"),
        "{put:?}"
    );

    site.sandbox.write("src/large", [before, after].concat());
    assert!(
        site.hpf("get @a.hpf large").ok().stdout
            == fs::read(site.sandbox.path("src/large")).unwrap()
    );
    site.hpf("pack @b.hpf src").ok();
    site.hpf("extract @b.hpf -C out").ok();
    assert!(site.sandbox.tree("out") == site.sandbox.tree("src"));
    let listing =
        script("hdfs-local", &["hadoop", "fs", "-ls", "-R", &format!("/{}", site.folder)]);
    let mut files = listing.lines().filter(|line| line.starts_with('-'));
    let replicas = data_nodes().to_string();
    assert!(files.all(|line| line.split_whitespace().nth(1) == Some(&replicas)), "{listing}");
}

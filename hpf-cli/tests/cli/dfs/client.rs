//! The library's client, and archives on it.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use bstr::ByteSlice;
use hpf_dfs::{ErrorKind, WriteOptions};
use hpf_format::store::Meter;
use hpf_format::testing::check_store_contract;
use hpf_format::{Archive, Reader, Writer};

use super::cluster::{Cluster, is_run_apart, wait_until};
use crate::support::noise;

#[test]
fn the_store_keeps_the_contract() {
    let (cluster, mut numbers) = (Cluster::start(1, "--replication 1 --block-size 64KiB"), 0..);
    check_store_contract(|| cluster.client.store(&numbers.next().unwrap().to_string()).unwrap());
}

#[test]
fn a_small_get_needs_only_the_server_of_its_own_block() {
    let mut cluster = Cluster::start(2, "--replication 1 --block-size 16KiB");
    let archive = || Archive::new(Meter::default().watch(cluster.client.store("a.hpf").unwrap()));
    let files: Vec<_> =
        (0..1200).map(|number| (format!("{number:04}"), noise(number, 1030))).collect();
    let mut writer = Writer::open(archive()).unwrap();
    for (name, bytes) in &files {
        writer.put(name, bytes).unwrap();
    }
    writer.commit().unwrap();
    let readers = [(); 3].map(|()| Reader::open(archive()).unwrap());
    for reader in &readers {
        reader.preload().unwrap();
    }

    let part = cluster.paths().into_iter().find(|path| path.contains(".part")).unwrap();
    let (bytes, blocks) = (cluster.read(&part), cluster.client.locate(&part).unwrap().blocks);
    let is_on_the_first_server = |(_, content): &&(String, Vec<u8>)| {
        let offset = bytes.find(content).unwrap() as u64;
        let block = blocks.iter().find(|block| block.range().contains(&offset)).unwrap();
        block.servers[0].address.to_string() == cluster.data[0].address
    };
    let mut kept: Vec<_> = files.iter().filter(is_on_the_first_server).collect();
    assert!((100..1100).contains(&kept.len()));
    cluster.data[1].kill();

    let names: Vec<_> = kept.iter().map(|(name, _)| name).collect();
    for (got, (_, content)) in readers[2].get_many(&names).zip(&kept) {
        assert_eq!(*got.unwrap(), **content);
    }
    // In order, which reads ahead, and then in none.
    for reader in &readers[..2] {
        for (name, content) in &kept {
            assert_eq!(*reader.get_bytes(name).unwrap(), **content);
        }
        fastrand::Rng::with_seed(1).shuffle(&mut kept);
    }
}

#[test]
fn an_open_file_seeks_follows_a_rename_and_never_sees_its_replacement() {
    let (cluster, bytes) =
        (Cluster::start(1, "--replication 1 --block-size 5MiB"), noise(1, 6 << 20));
    cluster.write("a", &bytes);
    let (mut file, mut rest) = (cluster.client.open("a").unwrap(), Vec::new());
    cluster.client.rename("a", "b").unwrap();
    assert_eq!(file.read_at(1..6 << 20).unwrap(), bytes[1..]);
    file.seek(SeekFrom::End(-2_000_000)).unwrap();
    file.read_to_end(&mut rest).unwrap();
    assert_eq!(rest, bytes[bytes.len() - 2_000_000..]);
    assert_eq!(file.read_at(0..7 << 20).unwrap_err().kind(), ErrorKind::PastTheEnd);

    cluster.hpf("dfs put --overwrite - b").stdin("new").ok();
    wait_until("the old blocks are deleted", || cluster.data[0].replicas().len() == 1);
    assert_eq!(file.read_at(0..3).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn it_works_inside_an_async_runtime() {
    let cluster = Cluster::start(1, "--replication 1");
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let archive = hpf_remote::archive(format!("dfs://{}/a.hpf", cluster.name.address)).unwrap();
        let mut writer = Writer::open(archive.clone()).unwrap();
        writer.put("name", b"bytes").unwrap();
        writer.commit().unwrap();
        assert_eq!(*Reader::open(archive).unwrap().get_bytes("name").unwrap(), *b"bytes");
    });
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_can_use_its_parents_client_and_leaves_its_writes_alone() {
    // Other tests' threads could hold a lock of the standard library's at the fork.
    if !is_run_apart(&[]) {
        return;
    }
    let cluster = Cluster::start(1, "--replication 1");
    cluster.write("old", "bytes");
    let (client, file) = (cluster.client.clone(), cluster.client.open("old").unwrap());
    let mut unfinished = client.create("parent", &WriteOptions::default()).unwrap();
    unfinished.write_all(b"begun").unwrap();
    let unfinished = std::sync::Arc::new(std::sync::Mutex::new(Some(unfinished)));
    let inherited = unfinished.clone();

    let in_the_child = move || -> io::Result<()> {
        client.write("child", &file.read_at(0..5)?, &WriteOptions::default())?;
        let refusal = inherited.lock().unwrap().take().unwrap().finish().unwrap_err();
        assert!(refusal.to_string().contains("before a fork"));
        Ok(())
    };
    let mut child = Command::new("true");
    // SAFETY: this runs between fork and exec. The only other threads wait, for the test and for
    // the lease's period, or are ending after an upload. None holds a lock that the child takes.
    unsafe { child.pre_exec(in_the_child) };
    assert!(child.status().unwrap().success());

    unfinished.lock().unwrap().take().unwrap().finish().unwrap();
    assert_eq!([cluster.read("child"), cluster.read("parent")], [b"bytes", b"begun"]);
}

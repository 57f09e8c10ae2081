//! What every store promises, and what these add.

use std::io::ErrorKind;
use std::thread;

use hpf_format::testing::check_store_contract;
use hpf_remote::on_every_server;
use hpf_remote::testing::Server;

use crate::{fails, first_name, noise, write};

on_every_server!(
    the_store_contract_holds,
    sixty_four_threads_can_share_a_file,
    odd_names_are_kept_exactly,
);

fn the_store_contract_holds(server: Server) {
    check_store_contract(|| server.store(&Server::new_path()));
}

fn sixty_four_threads_can_share_a_file(server: Server) {
    let (store, bytes) = (server.store(&Server::new_path()), &noise(1 << 16));
    write(&store, "file", bytes).unwrap();
    let file = &store.open("file").unwrap();
    thread::scope(|scope| {
        for (start, expected) in (0..).step_by(1024).zip(bytes.chunks(1024)) {
            scope.spawn(move || {
                assert!(file.read(start..start + 1024).unwrap() == expected);
            });
        }
    });
}

fn odd_names_are_kept_exactly(server: Server) {
    let store = server.store(&Server::new_path());
    let names = [" a ", "#?&=", "%2F", "*[x]{y}", "<b>&amp;\"'", "a+b/~", "é/日本"];
    for name in names {
        write(&store, name, name.as_bytes()).unwrap();
        assert_eq!(store.read(name, u64::MAX).unwrap(), name.as_bytes());
        assert_eq!(store.stat(name).unwrap().size, name.len() as u64);
    }
    assert_eq!(store.walk("").unwrap().map(|file| file.unwrap().name).collect::<Vec<_>>(), names);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn an_object_that_is_replaced_is_never_read_as_a_mix() {
    let store = Server::s3().store(&Server::new_path());
    write(&store, "file", b"old").unwrap();
    let file = store.open("file").unwrap();
    assert_eq!(file.read(0..1).unwrap(), b"o");
    write(&store, "file", b"new").unwrap();
    fails(file.read(1..3), "changed while");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_file_on_hdfs_is_not_an_empty_folder() {
    let (server, path) = (Server::hdfs(), Server::new_path());
    write(&server.store(""), &path, b"x").unwrap();
    assert_eq!(first_name(&server.store(&path)).unwrap_err().kind(), ErrorKind::NotADirectory);
}

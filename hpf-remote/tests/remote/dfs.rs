//! The store of the bundled DFS, on a name server and a data server in this process.

use std::io::ErrorKind;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hpf_dfs::{
    Client, ClientOptions, DataServer, DataServerOptions, NameServer, NameServerOptions,
    ServerOptions,
};
use hpf_format::store::Store;
use hpf_remote::Config;
use tempfile::TempDir;

use crate::changes::{
    check_only_new_and_empty_folders_go, check_writers_outlast_removals, version,
};
use crate::write;

struct Cluster {
    client: Client,
    _folder: TempDir,
}

impl Cluster {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let own = |name| ServerOptions::new(folder.path().join(name), "127.0.0.1:0");
        let mut options = NameServerOptions::default();
        options.replication = 1;
        let name_server = NameServer::open(own("name"), options).unwrap();
        let address = name_server.address().to_string();
        let data_server = DataServer::open(own("data"), DataServerOptions::new(&address)).unwrap();
        thread::spawn(move || name_server.run());
        thread::spawn(move || data_server.run());
        let client = Client::with_options(&address, ClientOptions::default()).unwrap();
        client.wait_for_safe_mode(Duration::from_secs(120)).unwrap();
        Self { client, _folder: folder }
    }

    fn store(&self, path: &str) -> Arc<dyn Store> {
        Config::new().store(format!("dfs://{}/{path}", self.client.server())).unwrap()
    }
}

#[test]
fn a_file_has_a_version_of_its_own_that_a_rename_keeps() {
    let cluster = Cluster::start();
    let store = cluster.store("");
    write(&store, "in/file", b"").unwrap();
    let first = version(&store);
    cluster.client.rename("in/file", "aside").unwrap();
    write(&store, "in/file", b"").unwrap();
    assert_ne!(version(&store), first);
    assert_eq!(store.stat("aside").unwrap().version, first);
}

#[test]
fn a_file_that_is_being_written_is_not_there() {
    let cluster = Cluster::start();
    let store = cluster.store("");
    let mut file = store.create("in/file").unwrap();
    file.write_record(b"x").unwrap();
    assert_eq!(store.read("in/file", 9).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(store.names("").unwrap(), [""; 0]);
}

#[test]
fn only_the_empty_folders_that_a_store_made_are_removed() {
    let cluster = Cluster::start();
    check_only_new_and_empty_folders_go(|path| cluster.store(path));
}

#[test]
fn writers_succeed_while_others_remove_their_folders() {
    let cluster = Cluster::start();
    check_writers_outlast_removals(|path| cluster.store(path));
}

#[test]
fn the_manuals_example_runs() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = Cluster::start();
    cluster.client.write("/logs/today.txt", b"a line", &hpf_dfs::WriteOptions::default())?;
    let address = cluster.client.server();

    let client = hpf_dfs::Client::new(address)?;
    for block in client.locate("/logs/today.txt")?.blocks {
        println!("{:?} is on {:?}", block.range(), block.servers);
    }
    let archive = hpf_format::Archive::new(client.store("/icons.hpf")?);

    hpf_format::Writer::open(&archive)?.commit()?;
    assert!(hpf_format::Reader::open(&archive)?.is_empty());
    Ok(())
}

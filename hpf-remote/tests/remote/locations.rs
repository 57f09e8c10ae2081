//! How a location and settings become a store.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use hpf_remote::testing::{HttpProxy, Server, reply};
use hpf_remote::{Config, is_url, local_path};

use crate::{fails, write};

#[test]
fn making_a_store_and_opening_a_file_cost_no_request() {
    let mock = HttpProxy::start(|_| reply(404, ""));
    for url in ["s3://bucket/a", "S3://bucket/a/", "s3a://bucket//a"] {
        let file = mock.server.config().store(url).unwrap().open("b %").unwrap();
        let before = mock.count(&[]);
        fails(file.read(0..1), "404");
        assert_eq!(mock.count(&[]), before + 1);
    }
    assert_eq!([mock.count(&[]), mock.count(&["GET /bucket/a/b%20%25 "])], [3, 3]);
}

#[test]
fn a_source_is_its_parent_and_its_name() {
    for (location, parent, name) in [
        ("s3://bucket/a/b c/", "s3://bucket/a", "b c"),
        ("s3://bucket", "s3://bucket/", ""),
        ("hdfs://127.0.0.1:1/a", "hdfs://127.0.0.1:1/", "a"),
        ("a/b", "a", "b"),
        ("a", ".", "a"),
        ("/", "/", ""),
    ] {
        let (store, found) = Server::s3().config().source(location).unwrap();
        assert_eq!((&*store.location(), &*found), (parent, name));
    }
}

#[test]
fn a_file_url_is_a_local_path() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file://{}/a%20b", folder.path().display());
    write(&Config::new().store(&url).unwrap(), "é", b"x").unwrap();
    assert_eq!(fs::read(folder.path().join("a b/é")).unwrap(), b"x");
    let (parent, name) = Config::new().source(format!("{url}/%C3%A9")).unwrap();
    assert_eq!(parent.read(&name, 9).unwrap(), b"x");

    for (typed, meant) in [
        ("file:///a%20b/%2541+", &b"/a b/%41+"[..]),
        ("FILE://LocalHost/%ff", b"/\xff"),
        ("file:/a b/100%?#", b"/a b/100%?#"),
        ("./file:///a%20b", b"./file:///a%20b"),
    ] {
        assert_eq!(local_path(typed.as_ref()).unwrap().unwrap(), OsStr::from_bytes(meant));
        assert!(!is_url(typed));
    }
    assert_eq!(local_path("s3://bucket/a".as_ref()).unwrap(), None);
}

#[test]
fn a_file_url_with_a_host_or_no_path_is_refused() {
    for url in ["file://data/a.hpf", "file://me:hush@localhost/a", "file://", " file:///a"] {
        let error = fails(Config::new().archive(url), "`file:///`");
        assert!(!error.to_string().contains("hush"), "{error}");
    }
}

#[test]
fn a_url_that_cannot_work_is_refused_at_once() {
    for (url, text) in [
        ("gopher://place/a", "not supported"),
        ("s3:///a", "bucket"),
        ("gs://bucket/a", "found no keys"),
        ("az://container/a", "AZURE_STORAGE_ACCOUNT"),
        ("az://container@account.blob.core.windows.net/a", "found no keys"),
        ("abfss://container@account.example.com/a", "ACCOUNT.dfs.core.windows.net"),
        ("hdfs:///a", "HADOOP_CONF_DIR"),
        ("hdfs://a b/c", "name node"),
    ] {
        fails(Server::s3().config().archive(url), text);
    }
}

#[test]
fn a_signed_link_is_not_repeated() {
    let link = "ftp://127.0.0.1/a?token=hush";
    let error = fails(Server::s3().config().archive(link), "not supported");
    assert!(!error.to_string().contains("hush"), "{error}");
}

#[test]
fn two_spellings_of_a_place_have_one_location() {
    let config = Server::s3().config().set("fs.defaultFS", "hdfs://127.0.0.1:1");
    for (typed, shown) in [("s3a://b/a", "s3://b/a"), ("hdfs:///a", "hdfs://127.0.0.1:1/a")] {
        assert_eq!(config.store(typed).unwrap().location(), shown);
    }
    let store = Server::azure().config().store("abfss://c@hpftest.dfs.core.windows.net/a");
    assert_eq!(store.unwrap().location(), "az://c/a");
}

#[test]
fn a_config_never_shows_its_values() {
    let shown = format!("{:?}", Server::s3().config());
    assert!(shown.contains("AWS_SECRET_ACCESS_KEY") && !shown.contains(Server::SECRET));
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn the_hadoop_configuration_gives_the_default_and_name_services() {
    let (server, path, folder) = (Server::hdfs(), Server::new_path(), tempfile::tempdir().unwrap());
    write(&server.store(&path), "file", b"x").unwrap();
    let (dead, relay) = server.relayed();
    relay.die_after(0);
    let property = |name, value: &str| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let properties = [
        property("fs.defaultFS", "hdfs://pair"),
        property("dfs.ha.namenodes.pair", "one,two"),
        property("dfs.namenode.rpc-address.pair.one", &dead.address().to_string()),
        property("dfs.namenode.rpc-address.pair.two", &server.address().to_string()),
    ];
    let xml = format!("\u{feff}<configuration>\r\n{}</configuration>", properties.join("\r\n"));
    fs::write(folder.path().join("core-site.xml"), xml).unwrap();

    let config = Config::new().set("HADOOP_CONF_DIR", folder.path().to_str().unwrap());
    for root in ["hdfs://", "hdfs://pair"] {
        assert_eq!(config.store(format!("{root}/{path}")).unwrap().read("file", 9).unwrap(), b"x");
    }
}

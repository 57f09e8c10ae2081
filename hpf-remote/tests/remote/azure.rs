//! Where Azure differs from S3, against Azurite and against replies that it cannot give.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hpf_remote::Config;
use hpf_remote::testing::{HttpProxy, Server, reply};

use crate::{fails, first_name, write};

fn azure(mock: &HttpProxy) -> Server {
    Server::Azure(mock.server.address())
}

fn blob(name: &str, fields: &str, properties: &str) -> String {
    let time = "<Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified>";
    let properties = format!("{time}<Content-Length>1</Content-Length>{properties}");
    format!("<Blob>{name}{fields}<Properties>{properties}</Properties></Blob>")
}

fn page(blobs: &[String], next: &str) -> Vec<u8> {
    let inner = format!("<Blobs>{}</Blobs><NextMarker>{next}</NextMarker>", blobs.concat());
    let root = format!("<EnumerationResults>{inner}</EnumerationResults>");
    reply(200, &format!("\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?>{root}"))
}

#[test]
fn a_walk_passes_empty_pages_and_folders_and_decodes_names() {
    let mock = HttpProxy::start(|request| {
        let blobs = [
            blob("<Name>t/a</Name>", "", "<ResourceType>directory</ResourceType>"),
            blob("<Name>t/a/%41 </Name>", "", "<ResourceType>file</ResourceType>"),
            blob("<Name Encoded=\"true\">t/b%EF%BF%BF</Name>", "", ""),
        ];
        if request.is(&["marker=next"]) { page(&blobs, "") } else { page(&[], "next") }
    });
    let store = azure(&mock).store("t");
    let names: Vec<_> = store.walk("").unwrap().map(|file| file.unwrap().name).collect();
    assert_eq!(names, ["a/%41 ", "b\u{ffff}"]);
}

#[test]
fn an_empty_first_page_does_not_make_a_file_a_folder() {
    let mock = HttpProxy::start(|request| match request {
        _ if request.is(&["HEAD"]) => reply(404, ""),
        _ => page(&[], if request.is(&["marker=next"]) { "" } else { "next" }),
    });
    assert_eq!(azure(&mock).store("t").stat("a").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_purge_deletes_old_versions_and_tells_of_soft_deleted_ones() {
    for has_soft_delete in [false, true] {
        let is_deleted = AtomicBool::new(false);
        let mock = HttpProxy::start(move |request| {
            if request.is(&["DELETE"]) {
                is_deleted.store(true, SeqCst);
                return reply(202, "");
            }
            let version = |id, more| {
                blob("<Name>t/file</Name>", &format!("<VersionId>{id}</VersionId>{more}"), "")
            };
            let mut blobs = vec![version(2, "<IsCurrentVersion>true</IsCurrentVersion>")];
            if !is_deleted.load(SeqCst) {
                blobs.push(version(1, ""));
            } else if has_soft_delete {
                blobs.push(version(1, "<Deleted>true</Deleted>"));
            }
            page(&blobs, "")
        });
        let erased = azure(&mock).store("t").erase_deleted("");
        assert_eq!(erased.is_err_and(|it| it.to_string().contains("soft delete")), has_soft_delete);
        assert_eq!(
            [mock.count(&["DELETE"]), mock.count(&["DELETE", "t/file?versionid=1"])],
            [1, 1]
        );
    }
}

#[test]
fn a_shared_access_signature_is_sent_and_never_shown() {
    let mock = HttpProxy::start(|_| {
        reply(403, "\u{feff}<Error><Code>AuthenticationFailed</Code></Error>")
    });
    let config = azure(&mock).config().set("AZURE_STORAGE_KEY", "");
    let store = config.set("AZURE_STORAGE_SAS_TOKEN", "?sv=1&sig=hush").store("az://c").unwrap();
    for result in [first_name(&store).map(drop), store.delete("file"), write(&store, "file", b"")] {
        assert!(!format!("{:?}", fails(result, "AZURE_STORAGE_SAS_TOKEN")).contains("hush"));
    }
    assert_eq!([mock.count(&[]), mock.count(&["sig=hush"])], [3, 3]);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_connection_string_and_a_data_lake_url_reach_the_same_blobs() {
    let (server, path) = (Server::azure(), Server::new_path());
    write(&server.store(&path), "file", b"x").unwrap();
    let [endpoint, account, key] = [0, 1, 2].map(|index| server.variables().remove(index).1);
    let string = format!("AccountName={account};AccountKey={key};BlobEndpoint={endpoint};");
    let config = Config::new().set("AZURE_STORAGE_CONNECTION_STRING", string);
    let store = config.store(format!("abfss://hpf-test@{account}.dfs.core.windows.net/{path}"));
    assert_eq!(store.unwrap().read("file", 9).unwrap(), b"x");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_wrong_key_and_a_missing_container_are_not_the_fault_of_one_file() {
    let config = Server::azure().config();
    let wrong = config.clone().set("AZURE_STORAGE_KEY", "aHVzaA==").store("az://hpf-test");
    let missing = config.store("az://missing");
    for (store, text) in [(wrong, "AZURE_STORAGE_KEY"), (missing, "ContainerNotFound")] {
        assert_eq!(fails(store.unwrap().read("file", 1), text).kind(), ErrorKind::Other);
    }
}

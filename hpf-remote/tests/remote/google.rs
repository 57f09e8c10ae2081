//! Where Google Cloud Storage differs from S3.

use std::fs;
use std::process::Command;

use hpf_remote::testing::{HttpProxy, Server, reply};

use crate::{fails, first_name, write};

fn shell(script: &str) -> Vec<u8> {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn an_object_that_is_stored_with_gzip_is_read_as_it_is_listed() {
    let (server, name) = (Server::google(), format!("gzip-{}", fastrand::u64(..)));
    shell(&format!(
        "echo text | gzip -n | curl -qsSf --noproxy '*' -X PUT --data-binary @- \
         -H 'Authorization: Bearer {}' -H 'Content-Encoding: gzip' http://{}/hpf-test/{name}",
        Server::SECRET,
        server.address()
    ));
    let (store, stored) = (server.store(""), shell("echo text | gzip -n"));
    assert_eq!(store.stat(&name).unwrap().size, stored.len() as u64);
    assert_eq!(store.read(&name, 1000).unwrap(), stored);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_purge_deletes_old_versions_and_tells_of_soft_deleted_ones() {
    let (config, path) = (Server::google().config(), Server::new_path());
    let erase = |bucket: &str| {
        let store = config.store(format!("gs://hpf-test-{bucket}/{path}")).unwrap();
        for name in ["kept", "gone"] {
            write(&store, name, b"x").unwrap();
        }
        store.delete("gone").unwrap();
        let erased = store.erase_deleted("");
        assert_eq!(store.read("kept", 9).unwrap(), b"x");
        erased
    };
    erase("versioned").unwrap();
    fails(erase("soft"), "/gone until 20");
    // Only a version that the purge has deleted is there for soft delete to keep.
    fails(erase("versioned-soft"), "/gone until 20");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_wrong_token_and_a_missing_bucket_are_named() {
    let config = Server::google().config();
    fails(config.store("gs://missing").unwrap().read("file", 1), "NoSuchBucket");
    let store = config.set("GOOGLE_BEARER_TOKEN", "hush").store("gs://hpf-test").unwrap();
    assert!(!fails(first_name(&store), "GOOGLE_APPLICATION").to_string().contains("hush"));
}

#[test]
#[ignore = "needs openssl"]
fn the_key_of_a_service_account_signs_requests_wherever_it_is_kept() {
    let key = String::from_utf8(shell("openssl genpkey -algorithm RSA")).unwrap();
    let json = format!(
        r#"{{"type": "service_account", "private_key": {key:?}, "private_key_id": "1",
            "client_email": "hpf@example.test"}}"#
    );
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("application_default_credentials.json");
    fs::write(&file, json).unwrap();
    // Such a key makes its own token, which starts as any JSON does in Base64.
    let mock =
        HttpProxy::start(|it| reply(if it.head.contains("Bearer eyJ") { 204 } else { 401 }, ""));
    let config = Server::Google(mock.server.address()).config().set("GOOGLE_BEARER_TOKEN", "");
    for (name, path) in
        [("GOOGLE_APPLICATION_CREDENTIALS", &*file), ("CLOUDSDK_CONFIG", folder.path())]
    {
        let store = config.clone().set(name, path.to_str().unwrap()).store("gs://bucket").unwrap();
        store.delete("file").unwrap();
    }
    assert_eq!(mock.count(&[]), 2);
}

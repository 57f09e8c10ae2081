//! Servers that refuse, lie, lose replies or die. The archive is unchanged, or the status is 4.

use std::sync::PoisonError;

use hpf_remote::on_both_servers;
use hpf_remote::testing::{HttpProxy, Server, reply};

use super::{CLUSTER, Site, script};
use crate::support::noise;

on_both_servers!(
    a_commit_whose_reply_is_lost_is_made_once,
    a_server_lost_while_committing_is_status_4,
    a_server_that_dies_during_a_pack_leaves_the_archive_unchanged,
);

/// Text that is in the request that commits generation 2, and in none before it.
fn commit_request(server: Server) -> &'static str {
    if let Server::S3(_) = server { "02.manifest HTTP" } else { "rename2" }
}

fn a_commit_whose_reply_is_lost_is_made_once(server: Server) {
    let (site, (proxy, relay)) = (Site::packed(server, &["old"]), server.relayed());
    relay.lose_reply_to(commit_request(server), false);
    let put = site.hpf_through(proxy, "put @a.hpf new").ok();
    put.says("1 added, 0 replaced, 0 removed (generation 2)");
    assert!(relay.has_lost_reply());
    assert_eq!(site.generation(), 2);
    site.hpf("verify @a.hpf").ok();
}

fn a_server_lost_while_committing_is_status_4(server: Server) {
    let (site, (proxy, relay)) = (Site::packed(server, &["old"]), server.relayed());
    relay.lose_reply_to(commit_request(server), true);
    let put = site.hpf_through(proxy, "put @a.hpf new").stdin("x").exits(4);
    put.says("may or may not have been committed").says("hpf log");
    // It was, so its files must not have been cleared away.
    assert_eq!(site.hpf("get @a.hpf new").ok().text(), "x");
}

fn a_server_that_dies_during_a_pack_leaves_the_archive_unchanged(server: Server) {
    let (site, (proxy, relay)) = (Site::packed(server, &["old"]), server.relayed());
    site.sandbox.write("src/large", noise(0, 10 << 20));
    relay.die_after(1 << 20);
    let cause = if let Server::S3(_) = server { "lost the connection" } else { "data node failed" };
    site.hpf_through(proxy, "pack @a.hpf src").exits(1).says(cause);
    assert_eq!(site.generation(), 1);
    site.hpf("verify @a.hpf").ok();
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn wrong_keys_and_a_missing_bucket_are_named_and_no_secret_is() {
    let site = Site::packed(Server::s3(), &["old"]);
    for (variable, cause) in [
        ("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId"),
        ("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"),
    ] {
        let put = site.hpf("put @a.hpf new").env([(variable, "hush".into())]).exits(1).says(cause);
        assert!(!put.stderr.contains("hush") && !put.stderr.contains(Server::SECRET));
    }
    assert!(!site.hpf("ls s3://key:hush@hpf-test/a").exits(1).stderr.contains("hush"));
    for words in ["ls s3://no-such-bucket/a.hpf", "put s3://no-such-bucket/a.hpf new"] {
        site.hpf(words).exits(1).says("NoSuchBucket");
    }
    assert_eq!(site.generation(), 1);
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_server_that_ignores_the_condition_can_be_read_but_not_written() {
    let site = Site::packed(Server::s3(), &["old"]);
    let proxy = HttpProxy::start(|request| match request.forward() {
        refusal if refusal.starts_with(b"HTTP/1.1 412") => reply(200, ""),
        other => other,
    });
    for archive in ["@a.hpf", "@new.hpf"] {
        let put = site.hpf_through(proxy.server, &format!("put {archive} new"));
        put.exits(1).says("ignores `If-None-Match: *`");
    }
    assert_eq!(site.hpf_through(proxy.server, "ls @a.hpf").ok().lines(), ["old"]);
    site.hpf("ls @new.hpf").exits(1).says("no such archive");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_name_node_in_safe_mode_can_be_read_but_not_written() {
    struct SafeMode;
    impl Drop for SafeMode {
        fn drop(&mut self) {
            script("hdfs-local", &["hadoop", "dfsadmin", "-safemode", "leave"]);
        }
    }
    let mut site = Site::packed(Server::hdfs(), &["old"]);
    drop(site.in_use.take());
    let _alone = CLUSTER.write().unwrap_or_else(PoisonError::into_inner);
    let _until_the_end = SafeMode;
    script("hdfs-local", &["hadoop", "dfsadmin", "-safemode", "enter"]);
    for words in ["put @a.hpf new", "tag @a.hpf v1", "put @new.hpf new"] {
        site.hpf(words).exits(1).says("safe mode");
    }
    assert_eq!(site.hpf("get @a.hpf old").ok().text(), "old");
    assert_eq!(site.generation(), 1);
}

//! What the S3 store makes of each kind of reply, from a mock server.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use hpf_format::store::Published;
use hpf_remote::testing::{HttpProxy, reply};

use crate::{fails, first_name, write};

/// No reply: the connection is closed.
const LOST: u16 = 0;

fn error(status: u16, code: &str, more: &str) -> Vec<u8> {
    reply(status, &format!("<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>"))
}

/// Publishes to a server that passes the probe and then gives these replies, repeating the last.
fn publish_with_replies(statuses: &'static [u16]) -> io::Result<Published> {
    let statuses = Mutex::new(statuses.iter().chain(statuses.last().into_iter().cycle()));
    let mock = HttpProxy::start(move |request| {
        if request.is(&[".tmp"]) {
            return reply(if request.is(&["PUT"]) { 412 } else { 204 }, "");
        }
        assert!(request.head.contains("if-none-match: *"));
        match *statuses.lock().unwrap().next().unwrap() {
            LOST => Vec::new(),
            status => reply(status, ""),
        }
    });
    mock.server.store("a").publish("file", b"x")
}

#[test]
fn a_409_is_tried_again_and_never_taken_for_an_existing_file() {
    assert!(matches!(publish_with_replies(&[409, 409, 200]), Ok(Published::Created)));
    assert!(matches!(publish_with_replies(&[409, 412]), Ok(Published::Exists)));
    fails(publish_with_replies(&[409]), "409 Conflict");
}

#[test]
fn a_publish_fails_only_if_no_try_can_have_landed() {
    fails(publish_with_replies(&[403]), "403");
    assert!(matches!(publish_with_replies(&[LOST, 412]), Ok(Published::Exists)));
    for statuses in [&[LOST, 403], &[500, 403]] {
        assert!(matches!(publish_with_replies(statuses), Ok(Published::Unconfirmed(_))));
    }
}

#[test]
fn a_server_that_ignores_the_condition_is_refused_before_the_file_is_touched() {
    let mock = HttpProxy::start(|_| reply(200, ""));
    fails(mock.server.store("a").publish("file", b"x"), "ignores `If-None-Match: *`");
    assert_eq!([mock.count(&["/a/file "]), mock.count(&["DELETE", ".tmp"])], [0, 1]);
}

#[test]
fn the_condition_is_probed_once() {
    let mock = HttpProxy::start(|request| reply(if request.is(&["PUT"]) { 412 } else { 204 }, ""));
    let store = mock.server.store("a");
    for path in ["one", "two"] {
        assert!(matches!(store.publish(path, b"x"), Ok(Published::Exists)));
    }
    assert_eq!([mock.count(&["PUT", ".tmp"]), mock.count(&["PUT"])], [1, 3]);
}

#[test]
fn a_refusal_names_its_cause_but_nothing_that_the_server_echoes() {
    let mock = HttpProxy::start(|request| {
        let echo =
            format!("<CanonicalRequest>{}</CanonicalRequest>", request.head.replace('&', ""));
        error(403, "SignatureDoesNotMatch", &echo)
    });
    let config = mock.server.config().set("AWS_SESSION_TOKEN", "hush");
    let error = fails(first_name(&config.store("s3://bucket").unwrap()), "AWS_SECRET_ACCESS_KEY");
    let shown = format!("{error} {error:?}");
    assert!(!shown.contains("hush") && !shown.contains("hpf-test-key"), "{shown}");
    assert_eq!(mock.count(&[]), 1);
}

#[test]
fn a_bad_token_or_clock_is_not_the_fault_of_one_file() {
    for (code, advice) in [
        ("InvalidTokenId", "AWS_SESSION_TOKEN"),
        ("TokenRefreshRequired", "AWS_SESSION_TOKEN"),
        ("RequestTimeTooSkewed", "clock"),
    ] {
        let mock = HttpProxy::start(move |_| error(403, code, ""));
        let refusal = fails(mock.server.store("a").read("file", 1), advice);
        assert_ne!(refusal.kind(), ErrorKind::PermissionDenied);
    }
}

#[test]
fn a_missing_bucket_is_not_a_missing_file() {
    let store = HttpProxy::start(|_| error(404, "NoSuchBucket", "")).server.store("a");
    assert_ne!(fails(store.read("file", 1), "NoSuchBucket").kind(), ErrorKind::NotFound);
    fails(store.delete("file"), "NoSuchBucket");
    fails(first_name(&store), "NoSuchBucket");
}

#[test]
fn each_bucket_is_asked_in_its_own_region() {
    let mock = HttpProxy::start(|request| {
        let is_in = |region| request.head.contains(&format!("/{region}/s3/aws4_request"));
        if request.is(&["/north/"]) && !is_in("eu-north-1") {
            error(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>")
        } else if request.is(&["/south/"]) && !is_in("af-south-1") {
            "HTTP/1.1 301 \r\nx-amz-bucket-region: af-south-1\r\nconnection: close\r\n\r\n".into()
        } else {
            reply(204, "")
        }
    });
    for bucket in ["north", "south"] {
        let store = mock.server.config().store(format!("s3://{bucket}")).unwrap();
        for _ in 0..3 {
            store.delete("file").unwrap();
        }
        assert_eq!(mock.count(&[bucket]), 4);
    }
}

#[test]
fn a_server_that_always_names_another_region_is_not_followed_for_ever() {
    let mock = HttpProxy::start(|request| {
        let other = if request.head.contains("/one/s3/") { "two" } else { "one" };
        error(400, "AuthorizationHeaderMalformed", &format!("<Region>{other}</Region>"))
    });
    fails(first_name(&mock.server.store("a")), "AuthorizationHeaderMalformed");
}

#[test]
fn a_server_that_stays_busy_is_given_up_on_and_the_next_call_waits_less() {
    let mock = HttpProxy::start(|_| error(503, "SlowDown", ""));
    let store = mock.server.config().set("HPF_TIMEOUT", "100ms").store("s3://bucket").unwrap();
    fails(store.read("file", 1), "gave up after 3s");
    let before = mock.count(&[]);
    fails(store.delete("file"), "SlowDown");
    assert!(mock.count(&[]) - before < 10);
}

#[test]
fn an_interrupt_ends_the_wait_for_a_busy_server() {
    let mock = HttpProxy::start(|_| error(503, "SlowDown", ""));
    let store = mock.server.config().with_interrupt(|| true).store("s3://bucket").unwrap();
    fails(store.read("file", 1), "interrupted");
    assert_eq!(mock.count(&[]), 4);
}

#[test]
fn odd_metadata_is_at_worst_the_fault_of_its_object() {
    let with_headers = |headers: &'static str| {
        let head = "HTTP/1.1 206 \r\ncontent-range: bytes 0-0/1\r\ncontent-length: 1";
        let mock = HttpProxy::start(move |_| format!("{head}\r\n{headers}\r\n\r\nx").into());
        mock.server.store("a").read("file", 1)
    };
    let text =
        "content-disposition: attachment; filename=é\r\nx-amz-meta-a: 日本\r\ncontent-type: ü";
    assert_eq!(with_headers(text).unwrap(), b"x");
    assert_eq!(fails(with_headers("x-goog-meta-é: a"), "metadata").kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_file_just_written_serves_as_the_probe_and_is_not_brought_back_by_it() {
    for is_deleted in [false, true] {
        let keys = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
        let held = keys.clone();
        let mock = HttpProxy::start(move |request| {
            let key = request.head.split(' ').nth(1).unwrap().to_owned();
            if request.is(&["DELETE"]) {
                held.lock().unwrap().remove(&key);
                return reply(204, "");
            }
            reply(if held.lock().unwrap().insert(key) { 200 } else { 412 }, "")
        });
        let store = mock.server.store("a");
        write(&store, "part", b"x").unwrap();
        keys.lock().unwrap().retain(|_| !is_deleted);
        assert!(matches!(store.publish("manifest", b"x"), Ok(Published::Created)));
        assert_eq!(keys.lock().unwrap().len(), if is_deleted { 1 } else { 2 });
        assert!(is_deleted || mock.count(&[]) == 3);
    }
}

#[test]
fn a_busy_server_and_a_reply_cut_short_are_tried_again() {
    let head = "HTTP/1.1 206 \r\ncontent-range: bytes 0-2/3\r\ncontent-length: 3\r\n\r\n";
    let (cut, whole) = (format!("{head}a").into(), format!("{head}abc").into());
    let replies = Mutex::new([error(503, "SlowDown", ""), cut, whole].into_iter());
    let mock = HttpProxy::start(move |_| replies.lock().unwrap().next().unwrap());
    assert_eq!(mock.server.store("a").open("file").unwrap().read(0..3).unwrap(), b"abc");
}

#[test]
fn a_server_that_ignores_ranges_is_refused() {
    let store = HttpProxy::start(|_| reply(200, "abc")).server.store("a");
    fails(store.open("file").unwrap().read(1..2), "does not serve ranges");
}

//! The ways in which a profile gets its keys for S3. Every service is a mock.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use hpf_remote::testing::{Bucket, HttpProxy, Request, Server, reply};

use crate::support::{Call, Sandbox};

const FAR_AHEAD: &str = "2999-01-01T00:00:00Z";

/// Runs with these lines in the profile, whose `services` send every request to `mock`.
fn with_profile<'a>(sandbox: &'a Sandbox, mock: &HttpProxy, lines: &str, words: &str) -> Call<'a> {
    let endpoint = format!("http://{}", mock.server.address());
    let services = ["s3", "sts", "sso"].map(|it| format!("{it} =\n  endpoint_url = {endpoint}\n"));
    let config = format!(
        "\u{feff}[services mock]\n{}[profile work]\nservices = mock\nregion = eu-west-1\n{lines}\n",
        services.concat()
    );
    sandbox.write(".aws/config", config.replace('\n', "\r\n"));
    sandbox.hpf(words).env([
        ("HOME", sandbox.path("").to_str().unwrap().into()),
        ("PATH", std::env::var("PATH").unwrap()),
        ("AWS_PROFILE", "work".into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", endpoint.clone()),
        // Should an endpoint be overlooked, the request still stays here.
        ("HTTPS_PROXY", endpoint),
    ])
}

fn is_signed_by(request: &Request, key: &str) -> bool {
    request.head.contains(&format!("Credential={key}/")) && request.head.contains("/eu-west-1/")
}

fn refusal(status: u16, code: &str) -> Vec<u8> {
    reply(status, &format!("<Error><Code>{code}</Code></Error>"))
}

/// An empty bucket for requests with this key and the token `token`, and `service` for the rest.
fn bucket_for(key: &'static str, service: fn(&Request) -> Vec<u8>) -> HttpProxy {
    HttpProxy::start(move |request| {
        if !request.is(&["/bucket"]) {
            service(request)
        } else if request.is(&["HEAD"]) {
            reply(404, "")
        } else if is_signed_by(request, key) && request.head.contains("security-token: token") {
            reply(200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")
        } else {
            refusal(403, "InvalidAccessKeyId")
        }
    })
}

/// Packs with a program that gives the key `first`, which lasts until `expiry`, and then `second`.
fn pack_with_two_keys(proxy: &HttpProxy, expiry: &str) {
    let (sandbox, bucket) = (Sandbox::with(&["file"]), Bucket::unversioned());
    bucket.allow_anyone(&["s3:*"]);
    for (key, expiry) in [("first", expiry), ("second", FAR_AHEAD)] {
        let fields = format!(r#""AccessKeyId": "{key}", "Expiration": "{expiry}""#);
        sandbox.write(key, format!(r#"{{"Version": 1, "SecretAccessKey": "s", {fields}}}"#));
    }
    sandbox.write("keys.sh", "cat first; cp second first; echo run >>runs");
    let pack = format!("pack {} src", bucket.url("a.hpf"));
    with_profile(&sandbox, proxy, "credential_process = sh keys.sh", &pack).ok().says("1 added");
    assert_eq!(sandbox.read("runs"), "run\nrun\n");
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_pack_outlives_the_keys_of_its_credential_process() {
    let (expiry, has_expired) =
        (SystemTime::now() + Duration::from_secs(4), AtomicBool::new(false));
    let proxy = HttpProxy::start(move |request| {
        if has_expired.load(SeqCst) && !is_signed_by(request, "second") {
            return refusal(403, "InvalidAccessKeyId");
        }
        if request.is(&["PUT"]) {
            thread::sleep(expiry.duration_since(SystemTime::now()).unwrap_or_default());
            has_expired.store(true, SeqCst);
        }
        request.unsigned().forward()
    });
    pack_with_two_keys(&proxy, &humantime::format_rfc3339_seconds(expiry).to_string());
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn keys_that_the_server_calls_expired_are_fetched_again() {
    let proxy = HttpProxy::start(|request| {
        let has_expired = request.is(&["PUT"]) && !is_signed_by(request, "second");
        if has_expired { refusal(400, "ExpiredToken") } else { request.unsigned().forward() }
    });
    pack_with_two_keys(&proxy, FAR_AHEAD);
}

fn sts(request: &Request) -> Vec<u8> {
    let form = String::from_utf8_lossy(&request.body);
    let action = match &*form {
        _ if !form.contains("role%2Fpacker") => None,
        _ if form.contains("WebIdentityToken=proof") => Some("AssumeRoleWithWebIdentity"),
        _ => is_signed_by(request, "base").then_some("AssumeRole"),
    };
    let Some(action) = action else {
        return reply(
            403,
            "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>",
        );
    };
    let keys = format!(
        "<Credentials><AccessKeyId>assumed</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
         <SessionToken>token</SessionToken><Expiration>{FAR_AHEAD}</Expiration></Credentials>"
    );
    reply(
        200,
        &format!("<{action}Response><{action}Result>{keys}</{action}Result></{action}Response>"),
    )
}

#[test]
fn a_profile_assumes_its_role_or_says_why_it_cannot() {
    let (sandbox, mock) = (Sandbox::new(), bucket_for("assumed", sts));
    sandbox
        .write(".aws/credentials", "[base]\naws_access_key_id=base\naws_secret_access_key=hu#sh");
    sandbox.write("identity", "proof");
    let list = |role: &str, source: &str| {
        let lines = format!("role_arn = arn:aws:iam::123456789012:role/{role}\n{source}");
        with_profile(&sandbox, &mock, &lines, "ls s3://bucket/a.hpf").exits(1)
    };
    list("packer", "source_profile = base").says("no such archive");
    list("packer", "web_identity_token_file = identity").says("no such archive");
    assert_eq!(mock.count(&["POST"]), 2);
    assert!(!list("other", "source_profile = base").says("AccessDenied").stderr.contains("hu#sh"));
}

#[test]
fn a_profile_trades_its_single_sign_on_for_keys() {
    let mock = bucket_for("signed-on", |request| {
        assert!(request.is(&["role_name=packer"]) && request.head.contains("bearer_token: login"));
        let keys = r#""accessKeyId": "signed-on", "secretAccessKey": "s", "sessionToken": "token""#;
        reply(200, &format!(r#"{{"roleCredentials": {{{keys}, "expiration": 32000000000000}}}}"#))
    });
    let sandbox = Sandbox::new();
    let lines = "sso_start_url = https://example.test/start\nsso_region = eu-west-1\n\
                 sso_account_id = 123456789012\nsso_role_name = packer";
    let list = || with_profile(&sandbox, &mock, lines, "ls s3://bucket/a.hpf").exits(1);
    list().says("aws sso login");
    // It is named for the SHA-1 of the start URL.
    let login = format!(r#"{{"accessToken": "login", "expiresAt": "{FAR_AHEAD}"}}"#);
    sandbox.write(".aws/sso/cache/1997fabd2b1e0f948dd90c4e939020df4b7cbbbe.json", login);
    list().says("no such archive");
}

#[test]
fn a_profile_without_keys_fails_and_asks_no_metadata_service() {
    let (sandbox, mock) = (Sandbox::new(), HttpProxy::start(|_| reply(404, "")));
    for (lines, text) in [
        ("", "found no keys"),
        ("role_arn = arn\ncredential_source = Ec2InstanceMetadata", "AWS_EC2_METADATA_DISABLED"),
        ("credential_process = echo locked >&2 && false", "locked"),
        ("no equals sign", ".aws/config: "),
    ] {
        with_profile(&sandbox, &mock, lines, "ls s3://bucket/a.hpf").exits(1).says(text);
    }
    let stuck = with_profile(&sandbox, &mock, "credential_process = sleep 5", "ls s3://bucket/a");
    stuck.env([("HPF_TIMEOUT", "50ms".into())]).exits(1).says("got no keys for AWS within");
    let other = with_profile(&sandbox, &mock, "", "ls s3://bucket/a.hpf");
    other.env([("AWS_PROFILE", "other".into())]).exits(1).says("no AWS profile called `other`");
    assert_eq!(mock.count(&[]), 0);
}

#[test]
fn variables_win_over_the_profile() {
    let (sandbox, mock) = (Sandbox::new(), HttpProxy::start(|_| refusal(403, "AccessDenied")));
    let other = bucket_for("hpf-test-key", |_| Vec::new());
    let list = with_profile(&sandbox, &mock, "credential_process = false", "ls s3://bucket/a.hpf");
    let list = list.env(Server::S3(other.server.address()).variables());
    list.env([("AWS_SESSION_TOKEN", "token".into())]).exits(1).says("no such archive");
}

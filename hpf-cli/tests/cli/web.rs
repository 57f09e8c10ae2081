//! Bundles on a web server that behaves, and on those that do not.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hpf_remote::testing::{HttpProxy, Request, reply};

use crate::support::{Call, Sandbox, noise};

/// Too large for the first request, with a layer that is too.
fn bundled() -> (Sandbox, Vec<u8>) {
    let sandbox = Sandbox::new();
    let mut writer = hpf_format::Writer::open(sandbox.path("a.hpf")).unwrap();
    for number in 0..40_000 {
        writer.put(format!("{:x}", fastrand::Rng::with_seed(number).u64(..)), b"").unwrap();
    }
    writer.put("last", noise(1, 500)).unwrap();
    writer.put("last again", noise(1, 500)).unwrap();
    writer.commit().unwrap();
    sandbox.hpf("bundle a.hpf -o a.bundle").ok();
    let bytes = std::fs::read(sandbox.path("a.bundle")).unwrap();
    (sandbox, bytes)
}

fn ranged(request: &Request, file: &[u8], tag: usize) -> Vec<u8> {
    let range = request.head.lines().find_map(|line| line.strip_prefix("range: bytes=")).unwrap();
    let (first, last) = range.split_once('-').unwrap();
    let (first, last) =
        (first.parse().unwrap(), last.parse::<usize>().unwrap().min(file.len() - 1));
    let head = format!(
        "HTTP/1.1 206 \r\nconnection: close\r\netag: \"{tag}\"\r\ncontent-range: bytes {first}-{last}/{}\r\ncontent-length: {}\r\n\r\n",
        file.len(),
        last + 1 - first
    );
    [head.as_bytes(), &file[first..=last]].concat()
}

fn redirect(to: &str) -> Vec<u8> {
    format!("HTTP/1.1 302 \r\nconnection: close\r\nlocation: {to}\r\ncontent-length: 0\r\n\r\n")
        .into()
}

/// A server whose `respond` also gets the number of each request.
fn serve(respond: impl Fn(&Request, usize) -> Vec<u8> + Send + Sync + 'static) -> HttpProxy {
    let count = AtomicUsize::new(0);
    HttpProxy::start(move |request| respond(request, count.fetch_add(1, Relaxed)))
}

/// A call in which `@` stands for a signed link to the server.
fn hpf<'a>(sandbox: &'a Sandbox, server: &HttpProxy, words: &str) -> Call<'a> {
    let url = format!("http://{}/a.bundle?key=hush", server.server.address());
    sandbox.hpf(&words.replace('@', &url)).env([])
}

#[test]
fn a_cold_get_takes_three_requests_and_other_commands_work_too() {
    let (sandbox, file) = bundled();
    let server = serve(move |request, _| ranged(request, &file, 0));
    assert_eq!(hpf(&sandbox, &server, "get @ last").ok().stdout, noise(1, 500));
    assert!((2..=3).contains(&server.count(&["key=hush"])), "{}", server.count(&[]));
    for command in
        ["verify @", "import b.hpf @ --glob last*", "sync @ c.hpf", "bundle @ -o d.bundle"]
    {
        hpf(&sandbox, &server, command).ok();
    }
    for copy in ["b.hpf", "c.hpf", "d.bundle"] {
        assert_eq!(sandbox.hpf("get").arg(copy).arg("last again").ok().stdout, noise(1, 500));
    }
    hpf(&sandbox, &server, "put @ more").fails("can only be read");
    hpf(&sandbox, &server, "put a.hpf more @").fails("only a bundle can be at a web address");
}

#[test]
fn redirects_are_followed_again_when_their_target_expires_and_passing_faults_are_retried() {
    let (sandbox, file) = bundled();
    let server = serve(move |request, number| match number {
        0 => reply(503, ""),
        1 => redirect("/first"),
        2 => ranged(request, &file, 0)[..9000].into(),
        _ if request.is(&["/a.bundle"]) => redirect("second"),
        4.. if request.is(&["/first"]) => reply(403, "expired"),
        _ => ranged(request, &file, 0),
    });
    assert_eq!(hpf(&sandbox, &server, "get @ last").ok().stdout, noise(1, 500));
    assert_eq!(server.count(&["/a.bundle"]), 3);
}

#[test]
fn each_way_to_misbehave_has_its_own_error_and_none_shows_the_signature() {
    type Respond = fn(&Request, usize, &[u8]) -> Vec<u8>;
    let cases: [(Respond, &str); 8] = [
        (
            |_, _, file| {
                [
                    format!("HTTP/1.1 200 \r\ncontent-length: {}\r\n\r\n", file.len()).as_bytes(),
                    file,
                ]
                .concat()
            },
            "does not serve ranges",
        ),
        (
            |request, number, file| ranged(request, file, number),
            "changed on the server while it was being read",
        ),
        (
            |request, _, file| ranged(request, file, 0)[..9000].into(),
            "the download was cut off after",
        ),
        (|request, _, file| ranged(request, &file[..file.len() - 9], 0), "the bundle is cut short"),
        (|_, _, _| reply(200, "<html>Please log in</html>"), "not an hpf archive"),
        (|_, _, _| reply(404, ""), "no such archive"),
        (|_, _, _| reply(403, ""), "403 Forbidden"),
        (|_, _, _| redirect("/a.bundle?key=hush"), "redirected over 10 times"),
    ];
    let (sandbox, file) = bundled();
    for (respond, text) in cases {
        let file = file.clone();
        let server = serve(move |request, number| respond(request, number, &file));
        let ran = hpf(&sandbox, &server, "get @ last").exits(1).says(text);
        assert!(!ran.stderr.contains("hush"), "{}", ran.stderr);
    }
}

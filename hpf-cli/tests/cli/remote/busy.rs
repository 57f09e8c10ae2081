//! A server that answers `SlowDown`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hpf_remote::testing::{Bucket, HttpProxy, Server, reply};
use rustix::process::{Pid, Signal, kill_process};

use super::Site;
use crate::support::{noise, sized};

fn slow_down() -> Vec<u8> {
    reply(503, "<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>")
}

fn site_with_a_large_file() -> (Site, Bucket) {
    let site = Site::new(Server::s3(), &["small"]);
    site.sandbox.write("src/large", noise(0, 17 << 20));
    (site, Bucket::unversioned())
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn a_pack_outlasts_a_busy_server_and_says_that_it_waits() {
    let ((site, bucket), began) = (site_with_a_large_file(), OnceLock::new());
    let (spell, refusals) = (Duration::from_secs(sized(4, 60) as u64), AtomicUsize::new(0));
    let proxy = HttpProxy::start(move |request| {
        if request.is(&["partNumber=2"]) {
            began.get_or_init(Instant::now);
        }
        // However slow the machine, one of the three parts is refused often enough for a warning.
        let is_busy = began
            .get()
            .is_some_and(|began| refusals.fetch_add(1, Relaxed) < 10 || began.elapsed() < spell);
        if is_busy { slow_down() } else { request.forward() }
    });
    let url = bucket.url("a.hpf");
    let pack = site.hpf_through(proxy.server, &format!("pack {url} src")).ok();
    pack.says("warning: ").says("SlowDown").says("slowing down").says("2 added");
    assert_eq!(bucket.incomplete_uploads(), 0);
    site.hpf(&format!("extract {url} -C out")).ok();
    assert!(site.sandbox.tree("out") == site.sandbox.tree("src"));
}

#[test]
#[ignore = "needs scripts/with-servers"]
fn ctrl_c_ends_the_wait_and_aborts_the_upload() {
    let (site, bucket) = site_with_a_large_file();
    let proxy =
        HttpProxy::start(
            |request| {
                if request.is(&["partNumber"]) { slow_down() } else { request.forward() }
            },
        );
    let mut pack = site.hpf_through(proxy.server, &format!("pack {} src", bucket.url("a"))).spawn();
    let mut stderr = BufReader::new(pack.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(stderr.next().unwrap().contains("slowing down"));
    kill_process(Pid::from_child(&pack), Signal::INT).unwrap();
    assert!(stderr.any(|line| line.contains("interrupted")));
    assert_eq!(pack.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert_eq!(bucket.incomplete_uploads(), 0);
}

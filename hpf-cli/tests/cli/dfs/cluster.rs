//! A cluster in a sandbox, whose servers a test can kill and start again.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hpf_dfs::{BlockId, Client, ClientOptions, Health, Metrics, WriteOptions};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Call, Sandbox};

/// How long a test waits for what takes a moment on an idle machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub(super) fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 20).min(Duration::from_millis(50)));
    }
}

/// A loopback address for one cluster alone, so that no other test takes a port that it has left.
pub(super) fn own_host() -> String {
    let [a, b, c] = [(); 3].map(|()| fastrand::u8(1..255));
    if cfg!(target_os = "linux") { format!("127.{a}.{b}.{c}") } else { "127.0.0.1".into() }
}

/// Sends `request` as it is, and returns all that comes back until the server hangs up.
pub(super) fn exchange(address: &str, request: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // A server that refuses a request before its end resets the connection.
    let ended = stream.write_all(request.as_bytes()).and(stream.read_to_end(&mut reply));
    assert!(ended.is_ok() || ended.is_err_and(|it| it.kind() != std::io::ErrorKind::WouldBlock));
    String::from_utf8_lossy(&reply).into()
}

/// Makes a request such as `GET /`, with more `headers` that each end in CRLF.
pub(super) fn http(address: &str, line: &str, headers: &str, body: &str) -> (u16, String) {
    let host =
        if headers.contains("Host:") { String::new() } else { format!("Host: {address}\r\n") };
    let fixed = format!("Connection: close\r\nContent-Length: {}\r\n", body.len());
    let reply = exchange(address, &format!("{line} HTTP/1.1\r\n{host}{headers}{fixed}\r\n{body}"));
    (reply.split(' ').nth(1).unwrap().parse().unwrap(), reply)
}

/// Tells workers to stop, even if the test fails.
pub(super) struct StopOnDrop<'a>(pub(super) &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs the calling test again in a process of its own, after the words of `wrapper`. Returns true
/// in that process, and false in this one once that has passed.
pub(super) fn is_run_apart(wrapper: &[&str]) -> bool {
    if std::env::var_os("HPF_TEST_APART").is_some() {
        return true;
    }
    let mut apart = Command::new("env");
    apart.arg("HPF_TEST_APART=1").args(wrapper).arg(std::env::current_exe().unwrap());
    apart.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    let said = apart.output().unwrap();
    let said = String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).into_owned();
    assert!(said.contains("ok. 1 passed"), "{said}");
    false
}

/// A process that is killed when it is dropped.
pub(super) struct Running(pub(super) Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub(super) struct Server {
    pub(super) address: String,
    pub(super) folder: PathBuf,
    pub(super) process: Option<Running>,
    /// The words after `hpf dfs`, but for `--dir` and `--listen`.
    pub(super) words: String,
    token: &'static str,
}

impl Server {
    /// Starts it, at its old address if it has had one. An error has all that it has logged.
    pub(super) fn try_start(&mut self) -> Result<(), String> {
        self.kill();
        let log = File::options().create(true).append(true).open(self.folder.with_extension("log"));
        let mut command = Command::new(env!("CARGO_BIN_EXE_hpf"));
        command.arg("dfs").args(self.words.split_whitespace()).env("HPF_DFS_TOKEN", self.token);
        command.args(["--end-with-stdin", "--listen", &self.address, "--dir"]).arg(&self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.unwrap());
        let mut process = Running(command.spawn().unwrap());
        let Some(line) = BufReader::new(process.0.stdout.take().unwrap()).lines().next() else {
            assert_eq!(process.0.wait().unwrap().code(), Some(1), "{}", self.log());
            return Err(self.log());
        };
        (self.address, self.process) = (line.unwrap(), Some(process));
        Ok(())
    }

    #[track_caller]
    pub(super) fn start(&mut self) {
        self.try_start().unwrap();
    }

    pub(super) fn client(&self, timeout: Duration) -> Client {
        let mut options = ClientOptions::default();
        (options.token, options.timeout) = (self.token.parse().ok(), timeout);
        Client::with_options(&self.address, options).unwrap()
    }

    /// As `kill -9` does.
    pub(super) fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it this once with more flags.
    pub(super) fn try_start_with(&mut self, flags: &str) -> Result<(), String> {
        let more = format!("{} {flags}", self.words);
        let usual = std::mem::replace(&mut self.words, more);
        let started = self.try_start();
        self.words = usual;
        started
    }

    /// Kills it, and deletes its folder.
    pub(super) fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(&self.folder).unwrap();
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.as_ref().unwrap().0), signal).unwrap();
    }

    /// Starts a data server again, for the name server at `address`.
    pub(super) fn follow(&mut self, address: &str) {
        self.words = format!("data-server --server {address}");
        self.start();
    }

    pub(super) fn log(&self) -> String {
        fs::read_to_string(self.folder.with_extension("log")).unwrap_or_default()
    }

    /// The files of a data server's replicas, in order.
    pub(super) fn replicas(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.join("blocks")).unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    pub(super) fn replica_of(&self, block: BlockId) -> Option<PathBuf> {
        self.replicas()
            .into_iter()
            .find(|file| file.to_str().unwrap().contains(&format!("{block}.")))
    }
}

pub(super) fn flip_byte(file: &Path, offset: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[offset] ^= 1;
    let mut file = File::options().write(true).open(file).unwrap();
    file.write_all(&bytes).unwrap();
}

pub(super) struct Cluster {
    pub(super) name: Server,
    pub(super) data: Vec<Server>,
    pub(super) client: Client,
    pub(super) sandbox: Sandbox,
}

impl Cluster {
    /// With this many data servers and these flags for the name server, and out of safe mode.
    pub(super) fn start(data_servers: usize, flags: &str) -> Self {
        let mut cluster = Self::name_server(Sandbox::new(), &own_host(), "", flags);
        (0..data_servers).for_each(|_| cluster.add_data_server(""));
        cluster.wait_until_ready();
        cluster
    }

    /// Only the name server, in the sandbox's folder `name`. An empty token is none.
    pub(super) fn name_server(
        sandbox: Sandbox,
        host: &str,
        token: &'static str,
        flags: &str,
    ) -> Self {
        let (address, words) =
            (format!("{host}:0"), format!("name-server --heartbeat 100ms {flags}"));
        let mut name =
            Server { address, folder: sandbox.path("name"), process: None, words, token };
        name.start();
        let client = name.client(ClientOptions::default().timeout);
        Self { name, data: Vec::new(), client, sandbox }
    }

    fn any_port(&self) -> String {
        format!("{}:0", self.name.address.rsplit_once(':').unwrap().0)
    }

    pub(super) fn add_data_server(&mut self, flags: &str) {
        self.add_data_server_at(&self.any_port(), flags);
    }

    pub(super) fn add_data_server_at(&mut self, address: &str, flags: &str) {
        let mut server = Server {
            address: address.into(),
            folder: self.sandbox.path(format!("data-{}", self.data.len() + 1)),
            process: None,
            words: format!("data-server --server {} {flags}", self.name.address),
            token: self.name.token,
        };
        server.start();
        self.data.push(server);
    }

    /// Recovers the name server at a new address and in a new folder, and returns the old one.
    /// The data servers have yet to be told.
    pub(super) fn recover_elsewhere(&mut self) -> Server {
        let mut name = Server {
            address: self.any_port(),
            folder: self.sandbox.path(format!("name-{}", fastrand::u32(..))),
            process: None,
            words: self.name.words.clone(),
            token: self.name.token,
        };
        name.try_start_with("--recover").unwrap();
        self.client = name.client(ClientOptions::default().timeout);
        std::mem::replace(&mut self.name, name)
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Server> {
        self.data.iter().filter(|server| server.process.is_some())
    }

    /// Until safe mode is off, and all the data servers that run have reported and have the log.
    pub(super) fn wait_until_ready(&self) {
        self.client.wait_for_safe_mode(PATIENCE).unwrap();
        self.wait_for_reports();
        wait_until("the data servers have the log", || {
            let known = self.metrics().servers;
            let has_log = |server: &Server| {
                let port = server.address.rsplit_once(':').unwrap().1.parse();
                known.iter().any(|it| it.has_log && port == Ok(it.server.address.port()))
            };
            self.running().all(|server| has_log(server) || server.words.contains("--advertise"))
        });
    }

    pub(super) fn wait_for_reports(&self) {
        wait_until("the data servers report", || {
            let known = self.metrics().servers;
            known.iter().filter(|it| it.alive && it.capacity > 0).count() >= self.running().count()
        });
    }

    /// Until each block has three sound replicas, all on the disks of servers that run.
    pub(super) fn wait_for_three_replicas(&self) {
        wait_until("every block has three replicas", || {
            let metrics = self.metrics();
            let stored: usize = self.running().map(|server| server.replicas().len()).sum();
            metrics.servers.iter().filter(|it| it.alive).count() == self.running().count()
                && metrics.health == Health::default()
                && stored as u64 == 3 * metrics.blocks
        });
    }

    /// A call of `hpf`, in whose words `DFS/` stands for the URL of the cluster's root.
    pub(super) fn hpf(&self, words: &str) -> Call<'_> {
        let Server { address, token, .. } = &self.name;
        let call = self.sandbox.hpf(&words.replace("DFS/", &format!("dfs://{address}/")));
        call.env([("HPF_DFS", address.clone()), ("HPF_DFS_TOKEN", (*token).into())])
    }

    pub(super) fn metrics(&self) -> Metrics {
        self.client.metrics().unwrap()
    }

    #[track_caller]
    pub(super) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.client.write(path, bytes.as_ref(), &WriteOptions::default()).unwrap();
    }

    #[track_caller]
    pub(super) fn read(&self, path: &str) -> Vec<u8> {
        let file = self.client.open(path).unwrap();
        file.read_at(0..file.size()).unwrap()
    }

    /// The path of every file and folder.
    pub(super) fn paths(&self) -> Vec<String> {
        self.client.walk("/").unwrap().map(|entry| entry.unwrap().path).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in self.data.iter().chain([&self.name]).map(Server::log) {
                let lines: Vec<_> = log.lines().collect();
                eprintln!("{}", lines[lines.len().saturating_sub(15)..].join("\n"));
            }
        }
    }
}

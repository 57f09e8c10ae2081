//! Small files in an archive on the bundled DFS, against the same files stored there one by one.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hpf_dfs::{Client, ClientOptions};
use hpf_format::{Archive, Reader};

use crate::measure::{Contestant, Race, time, time_command};
use crate::page::{Table, count, figure, ratio};

const FILE_LEN: usize = 1024;

/// The plain files are put in this many shares, and the whole folder is packed beside each.
const SHARES: usize = 5;
const GET_ROUNDS: usize = 21;
const GETS_A_ROUND: usize = 1000;

pub(crate) fn run(scratch: &Path, hpf: &Path, files: usize) -> Result<Vec<Table>> {
    let source = scratch.join("source");
    for number in 0..files {
        let path = source.join(name(number));
        fs::create_dir_all(path.parent().context("no parent")?)?;
        fs::write(path, content(number))?;
    }
    rustix::fs::syncfs(fs::File::open(scratch)?)?;

    let start = |role: &str, folder: &str, flags: &[&str]| {
        Server::start(Command::new(hpf).args(["dfs", role]).args(flags), &scratch.join(folder))
    };
    let name_server = start("name-server", "name", &["--listen", "127.0.0.1:0"])?;
    let address = name_server.address.clone();
    let data_server = |folder| start("data-server", folder, &["--server", &address]);
    let data_servers = [data_server("1")?, data_server("2")?, data_server("3")?];
    let client = Client::with_options(&address, ClientOptions::default())?;
    client.wait_for_safe_mode(Duration::from_secs(60))?;

    let title = format!("{} files of 1 KiB", count(files as u64));
    let mut table = Table::new("dfs", [&*title, "plain DFS files", "in an archive", "ratio"]);
    let (put, pack) = store(hpf, &source, &address)?;
    table.row("storing them all, s", [figure(put, 1.0), figure(pack, 1.0), ratio(put / pack)]);
    let race = gets(&client, files)?;
    let each = |label| figure(race.median(label), 1e6 / GETS_A_ROUND as f64);
    table.row(
        "a random get, µs",
        [each("plain"), each("archive"), ratio(race.ratio("plain", "archive"))],
    );

    let mut restarts = Table::new("dfs-restarts", ["from starting the name server", "s"]);
    drop(name_server);
    let label = format!("until safe mode ends, with those {} files", count(files as u64));
    for (label, folder, flags) in [
        (&*label, "name", &["--listen", &address][..]),
        (
            "the same on an empty folder, with `--recover`",
            "new",
            &["--listen", &address, "--recover"],
        ),
    ] {
        let seconds = time(|| {
            let restarted = start("name-server", folder, flags)?;
            client.wait_for_safe_mode(Duration::from_secs(60))?;
            Ok(restarted)
        })?;
        restarts.row(label, [figure(seconds, 1.0)]);
    }
    drop(data_servers);

    // The log is as long as it gets: two records a file, and 200,000 between snapshots.
    let (many, folder) = (10 * files as u64, scratch.join("made-up"));
    fs::create_dir(&folder)?;
    hpf_dfs::testing::make_up_files(&folder, many - many / 10 + 1, many / 10 - 1)?;
    let restart = Contestant::new("restart", |_| {
        time(|| {
            let server = start("name-server", "made-up", &["--listen", "127.0.0.1:0"])?;
            let client = Client::with_options(&server.address, ClientOptions::default())?;
            ensure!(client.metrics()?.files == many, "files are missing");
            Ok(server)
        })
    });
    let seconds = Race::run(3, vec![restart])?.median("restart");
    restarts.row(&format!("until it answers, with {} files", count(many)), [figure(seconds, 1.0)]);
    Ok(vec![table, restarts])
}

fn name(number: usize) -> String {
    format!("{}/n{:03}/img_{number:08}.jpg", number % SHARES, number % 1000)
}

fn content(number: usize) -> [u8; FILE_LEN] {
    let mut bytes = [0; FILE_LEN];
    fastrand::Rng::with_seed(number as u64).fill(&mut bytes);
    bytes
}

/// The seconds that it takes to put all of `source` as plain files, and to pack all of it.
fn store(hpf: &Path, source: &Path, address: &str) -> Result<(f64, f64)> {
    let mut all_puts = 0.0;
    let put = Contestant::new("put", |share| {
        let (from, to) = (source.join(share.to_string()), format!("dfs://{address}/plain/"));
        let seconds = time_command(Command::new(hpf).args(["-q", "dfs", "put"]).arg(from).arg(to))?;
        all_puts += seconds;
        Ok(seconds)
    });
    let pack = Contestant::new("pack", |round| {
        let archive = format!("dfs://{address}/{round}.hpf");
        time_command(Command::new(hpf).args(["-q", "pack", &archive]).arg(source))
    });
    let pack = Race::run(SHARES, vec![put, pack])?.median("pack").context("no rounds")?;
    Ok((all_puts, pack))
}

fn gets(client: &Client, files: usize) -> Result<Race> {
    let reader = Reader::open(Archive::new(client.store("0.hpf")?))?;
    let archived = getter("archive", files, |name| Ok(reader.get_bytes(name)?.into_owned()));
    let plain = getter("plain", files, |name| {
        let file = client.open(&format!("plain/{name}"))?;
        Ok(file.read_at(0..file.size())?)
    });
    Race::run(GET_ROUNDS, vec![plain, archived])
}

/// Gets random files, the same ones for each contestant, and checks them.
fn getter<'a>(
    label: &str,
    files: usize,
    get: impl Fn(&str) -> Result<Vec<u8>> + 'a,
) -> Contestant<'a> {
    Contestant::new(label, move |round| {
        let mut rng = fastrand::Rng::with_seed(round as u64);
        let numbers = std::iter::repeat_with(|| rng.usize(..files)).take(GETS_A_ROUND);
        let wanted: Vec<_> = numbers.map(|number| (name(number), content(number))).collect();
        time(|| {
            for (name, content) in &wanted {
                ensure!(get(name)? == content, "{name} is wrong");
            }
            Ok(())
        })
    })
}

/// A server's process, which is killed when it is dropped.
struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.with_extension("log");
        command.args(["--end-with-stdin", "--dir"]).arg(folder).env_remove("HPF_DFS_TOKEN");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(fs::File::create(&log)?);
        let mut process = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let line = process.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        let address = line.with_context(|| fs::read_to_string(log).unwrap_or_default())??;
        Ok(Self { process, address })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Failing that, it ends when its stdin closes.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

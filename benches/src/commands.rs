//! The command line against tar, SquashFS and zip, and gets against plain files, on real folders.

use std::fs;
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hpf_format::{Kind, Reader};

use crate::measure::{Contestant, Race, clear, size_of, time, time_command, watch_command};
use crate::page::{Table, figure, megabytes, ratio};

/// Commands run in the corpus, with `$1` the archive and `$2` a name or a folder.
struct Tool {
    label: &'static str,
    archive: &'static str,
    pack: &'static str,
    extract: &'static str,
    /// These two are short, so they run without a shell.
    list: &'static [&'static str],
    get: &'static [&'static str],
    /// Whether a pack and a get take so long that one round of each will do.
    is_slow: bool,
}

const HPF: &str = "hpf";

const TOOLS: [Tool; 4] = [
    Tool {
        label: HPF,
        archive: "a.hpf",
        pack: r#""$0" pack -q "$1" ."#,
        extract: r#""$0" extract -q "$1" -C "$2""#,
        list: &["$0", "ls", "$1"],
        get: &["$0", "get", "$1", "$2"],
        is_slow: false,
    },
    Tool {
        label: "tar + zstd",
        archive: "a.tar.zst",
        pack: r#"tar -cf - . | zstd -q -3 -T0 -o "$1" && sync "$1""#,
        extract: r#"mkdir "$2" && tar --zstd -xf "$1" -C "$2""#,
        list: &["tar", "--zstd", "-tf", "$1"],
        get: &["tar", "--zstd", "--occurrence", "-xOf", "$1", "./$2"],
        is_slow: false,
    },
    Tool {
        label: "SquashFS",
        archive: "a.sqfs",
        pack: r#"mksquashfs . "$1" -comp zstd -Xcompression-level 3 -quiet -no-progress && sync "$1""#,
        extract: r#"unsquashfs -quiet -no-progress -d "$2" "$1""#,
        list: &["unsquashfs", "-l", "$1"],
        get: &["unsquashfs", "-cat", "$1", "$2"],
        is_slow: false,
    },
    Tool {
        label: "zip",
        archive: "a.zip",
        pack: r#"zip -qry "$1" . && sync "$1""#,
        extract: r#"unzip -q "$1" -d "$2""#,
        list: &["unzip", "-Z1", "$1"],
        get: &["unzip", "-p", "$1", "$2"],
        is_slow: true,
    },
];

struct Bench<'a> {
    hpf: &'a Path,
    corpus: &'a Path,
    scratch: &'a Path,
}

pub(crate) fn run(scratch: &Path, hpf: &Path, corpora: &[PathBuf]) -> Result<Vec<Table>> {
    ensure!(!corpora.is_empty(), "the commands suite needs at least one --corpus");
    let mut commands = Table::new(
        "commands",
        ["corpus, tool", "size, MB", "pack, s", "extract, s", "list, ms", "get one, ms"],
    );
    let mut files = Table::new(
        "files",
        ["corpus", "`std::fs::read`, µs", "time / hpf's", "heap of `hpf pack`, MB"],
    );
    for corpus in corpora {
        let label = corpus.file_name().context("a corpus needs a name")?.to_string_lossy();
        let bench = Bench { hpf, corpus, scratch };
        let (_, heap) = watch_command(
            Command::new(hpf).args(["pack", "-q"]).arg(bench.fresh(TOOLS[0].archive)?).arg(corpus),
        )?;
        let names = file_names(&Reader::open(scratch.join(TOOLS[0].archive))?)?;
        bench.compare_tools(&label, &names, &mut commands)?;
        let gets = bench.compare_gets(&names)?;
        let cells =
            [figure(gets.median("read"), 1e6), ratio(gets.ratio("read", HPF)), megabytes(heap)];
        files.row(&format!("`{label}`"), cells);
    }
    Ok(vec![commands, files])
}

impl Bench<'_> {
    fn fresh(&self, name: &str) -> Result<PathBuf> {
        let path = self.scratch.join(name);
        clear(&path).map(|()| path)
    }

    fn shell(&self, script: &str, archive: &Path, other: &Path) -> Result<f64> {
        time_command(
            Command::new("sh")
                .arg("-c")
                .arg(script)
                .args([self.hpf, archive, other])
                .current_dir(self.corpus),
        )
    }

    fn direct(&self, tool: &Tool, words: &[&str], name: &Path) -> Result<f64> {
        let archive = self.scratch.join(tool.archive);
        let fill = |word: &&str| {
            let values = [("$0", self.hpf), ("$1", &archive), ("$2", name)];
            values.iter().fold((*word).to_owned(), |word, (key, value)| {
                word.replace(key, &value.to_string_lossy())
            })
        };
        let words: Vec<_> = words.iter().map(fill).collect();
        time_command(Command::new(&words[0]).args(&words[1..]))
    }

    /// A slow tool's one time stands for all of its rounds.
    fn race(
        rounds: usize,
        once: impl Fn(&Tool) -> bool,
        job: &impl Fn(&Tool, usize) -> Result<f64>,
    ) -> Result<Race> {
        let contestant = |tool: &'static Tool| {
            let (runs_once, mut known) = (once(tool), None);
            Contestant::new(tool.label, move |round| match known {
                Some(seconds) if runs_once => Ok(seconds),
                _ => Ok(*known.insert(job(tool, round)?)),
            })
        };
        Race::run(rounds, TOOLS.iter().map(contestant).collect())
    }

    fn compare_tools(&self, corpus: &str, names: &[PathBuf], table: &mut Table) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(1);
        let wanted: Vec<_> = (0..15).map(|_| &names[rng.usize(..names.len())]).collect();
        let nothing = Path::new("");
        let pack = Self::race(5, |tool| tool.is_slow, &|tool, _| {
            self.shell(tool.pack, &self.fresh(tool.archive)?, nothing)
        })?;
        // ext4 passes over inodes that were freed seconds ago, so each round gets its own folder.
        let out = |tool: &Tool, round| {
            self.scratch.join(format!("out/{corpus}-{round}-{}", tool.archive))
        };
        fs::create_dir_all(self.scratch.join("out"))?;
        let extract = Self::race(3, |tool| tool.is_slow, &|tool, round| {
            self.fresh("nothing")?;
            self.shell(tool.extract, &self.scratch.join(tool.archive), &out(tool, round))
        })?;
        self.fresh("nothing")?;
        let list =
            Self::race(5, |tool| tool.is_slow, &|tool, _| self.direct(tool, tool.list, nothing))?;
        let get = Self::race(wanted.len(), |_| false, &|tool, round| {
            self.direct(tool, tool.get, wanted[round])
        })?;

        let size = |tool: &Tool| size_of(&self.scratch.join(tool.archive));
        for tool in &TOOLS {
            let relative = |value: Option<f64>| {
                if tool.label == HPF { String::new() } else { format!(" ({})", ratio(value)) }
            };
            let cell = |(race, scale): (&Race, f64)| {
                figure(race.median(tool.label), scale) + &relative(race.ratio(tool.label, HPF))
            };
            let size = megabytes(size(tool)?)
                + &relative(Some(size(tool)? as f64 / size(&TOOLS[0])? as f64));
            let times = [(&pack, 1.0), (&extract, 1.0), (&list, 1e3), (&get, 1e3)].map(cell);
            table.row(&format!("`{corpus}`, {}", tool.label), [size].into_iter().chain(times));
        }
        Ok(())
    }

    fn compare_gets(&self, names: &[PathBuf]) -> Result<Race> {
        const GETS: usize = 10_000;
        let reader = Reader::open(self.scratch.join(TOOLS[0].archive))?;
        for name in names {
            ensure!(
                *reader.get_bytes(name.as_os_str().as_bytes())?
                    == fs::read(self.corpus.join(name))?,
                "wrong bytes"
            );
        }
        let pick = |round: usize| {
            let mut rng = fastrand::Rng::with_seed(round as u64);
            (0..GETS).map(|_| names[rng.usize(..names.len())].clone()).collect::<Vec<_>>()
        };
        let ours = |round| {
            let names = pick(round);
            time(|| {
                names.iter().try_for_each(|name| {
                    black_box(reader.get_bytes(name.as_os_str().as_bytes())?);
                    Ok(())
                })
            })
        };
        let plain = |round| {
            let paths: Vec<_> = pick(round).iter().map(|name| self.corpus.join(name)).collect();
            time(|| {
                paths.iter().try_for_each(|path| {
                    black_box(fs::read(path)?);
                    Ok(())
                })
            })
        };
        let each = |seconds: Result<f64>| Ok(seconds? / GETS as f64);
        Race::run(
            15,
            vec![
                Contestant::new(HPF, |round| each(ours(round))),
                Contestant::new("read", |round| each(plain(round))),
            ],
        )
    }
}

fn file_names(reader: &Reader) -> Result<Vec<PathBuf>> {
    let entries = reader.list("")?.collect::<Result<Vec<_>, _>>()?;
    let files = entries.iter().filter(|entry| entry.metadata().kind() == Kind::File);
    Ok(files.map(|entry| std::ffi::OsStr::from_bytes(entry.name()).into()).collect())
}

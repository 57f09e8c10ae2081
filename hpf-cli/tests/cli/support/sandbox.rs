//! A temporary folder to run `hpf` in. Its archive is always `a.hpf`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use bstr::{BString, ByteSlice};
use hpf_format::{Kind, Reader};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tempfile::TempDir;

use super::call::Call;
use super::tree::{self, Tree};

const BINARY: &str = env!("CARGO_BIN_EXE_hpf");
const NOBODY: u32 = 65534;

/// The bytes of files, by name.
pub(crate) type Contents = BTreeMap<BString, Vec<u8>>;

pub(crate) struct Sandbox {
    folder: TempDir,
    runs_as_nobody: bool,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), runs_as_nobody: false }
    }

    /// With these files in `src`, each holding its own name.
    pub(crate) fn with(names: &[&str]) -> Self {
        let sandbox = Self::new();
        sandbox.mkdir("src");
        for name in names {
            sandbox.write(format!("src/{name}"), name);
        }
        sandbox
    }

    /// [`Self::with`], and packed as generation 1.
    pub(crate) fn packed(names: &[&str]) -> Self {
        let sandbox = Self::with(names);
        sandbox.hpf("pack a.hpf src").ok();
        sandbox
    }

    /// With a `src` that has every kind of entry, under awkward names, modes and times.
    pub(crate) fn varied() -> Self {
        let long = ["long".repeat(30), "name".repeat(40)].join("/");
        let sandbox = Self::with(&["a/b/c", "a.txt", "caf\u{e9} \u{1f600}", "line\nbreak", &long]);
        sandbox.write(b"src/latin-\xe9", "");
        sandbox.write("src/large", super::noise(1, (2 << 20) + 5));
        sandbox.link("src/link", &long);
        sandbox.mkdir("src/hollow");
        sandbox.chmod("src/a.txt", 0o4711);
        sandbox.chmod("src/a", 0o550);
        sandbox.set_time("src/a", -315_619_200, 123_456_789);
        sandbox.set_time("src/large", 9_000_000_000, 0);
        sandbox
    }

    /// Makes permissions count. They do not bind root, so root hands everything to another user.
    pub(crate) fn drop_privileges(&mut self) {
        if rustix::process::geteuid().is_root() {
            // That user may not be able to reach the build folder. A copy made by this process
            // could still be open for writing in a forked child, and then would not run.
            assert!(
                Command::new("cp").arg(BINARY).arg(self.path("hpf")).status().unwrap().success()
            );
            self.sh(&format!("chown -Rh {NOBODY}:{NOBODY} . && chmod 755 hpf"));
            self.runs_as_nobody = true;
        }
    }

    pub(super) fn binary(&self) -> PathBuf {
        if self.runs_as_nobody { self.path("hpf") } else { BINARY.into() }
    }

    pub(super) fn enter(&self, command: &mut Command) {
        command.current_dir(&self.folder);
        if self.runs_as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
    }

    /// A call with these arguments, which are split at spaces.
    pub(crate) fn hpf(&self, words: &str) -> Call<'_> {
        Call::new(self, words)
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.folder).status();
        assert!(status.unwrap().success(), "{script}");
    }

    pub(crate) fn path(&self, name: impl AsRef<[u8]>) -> PathBuf {
        self.folder.path().join(OsStr::from_bytes(name.as_ref()))
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: impl AsRef<[u8]>, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub(crate) fn mkdir(&self, name: &str) {
        fs::create_dir_all(self.path(name)).unwrap();
    }

    pub(crate) fn link(&self, name: &str, target: impl AsRef<[u8]>) {
        symlink(OsStr::from_bytes(target.as_ref()), self.path(name)).unwrap();
    }

    pub(crate) fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    pub(crate) fn set_time(&self, name: &str, tv_sec: i64, tv_nsec: i64) {
        let time = Timespec { tv_sec, tv_nsec };
        let times = Timestamps { last_access: time, last_modification: time };
        rustix::fs::utimensat(CWD, self.path(name), &times, AtFlags::SYMLINK_NOFOLLOW).unwrap();
    }

    pub(crate) fn tree(&self, name: &str) -> Tree {
        tree::read(&self.path(name))
    }

    /// The files that the archive is made of, if it exists.
    pub(crate) fn archive_files(&self) -> Contents {
        let tree = if self.path("a.hpf").is_dir() { self.tree("a.hpf") } else { Tree::new() };
        tree.into_iter().filter_map(|(name, node)| Some((name, node.into_file()?))).collect()
    }

    pub(crate) fn archive_size(&self) -> usize {
        self.archive_files().values().map(Vec::len).sum()
    }

    /// Damages the data file of `archive` that has these bytes.
    pub(crate) fn flip_in(&self, archive: &str, bytes: &[u8]) {
        let paths =
            fs::read_dir(self.path(archive).join("data")).unwrap().map(|it| it.unwrap().path());
        let mut files = paths.map(|path| (fs::read(&path).unwrap(), path));
        let (mut content, path) = files.find(|(content, _)| content.contains_str(bytes)).unwrap();
        let offset = content.find(bytes).unwrap();
        content[offset] ^= 1;
        fs::write(path, content).unwrap();
    }

    /// Whether any of the archive's files has these bytes in it.
    pub(crate) fn archive_holds(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.archive_files().values().any(|file| file.contains_str(&bytes))
    }

    /// The files in the archive, read through the library for speed.
    pub(crate) fn try_contents(&self) -> hpf_format::Result<Contents> {
        let (reader, mut contents) = (Reader::open(self.path("a.hpf"))?, Contents::new());
        for entry in reader.list("")? {
            let entry = entry?;
            if entry.metadata().kind() == Kind::File {
                contents.insert(entry.name().into(), reader.get_bytes(entry.name())?.into());
            }
        }
        Ok(contents)
    }

    #[track_caller]
    pub(crate) fn contents(&self) -> Contents {
        self.try_contents().unwrap()
    }

    #[track_caller]
    pub(crate) fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.hpf("put a.hpf").arg(name).stdin(bytes).ok();
    }

    #[track_caller]
    pub(crate) fn get(&self, name: &str) -> String {
        self.hpf("get a.hpf").arg(name).ok().text()
    }

    #[track_caller]
    pub(crate) fn ls(&self) -> Vec<String> {
        self.hpf("ls a.hpf").ok().lines()
    }

    #[track_caller]
    pub(crate) fn info(&self) -> serde_json::Value {
        self.hpf("info a.hpf --json").ok().json_lines().remove(0)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // An ordinary user cannot empty a read-only folder.
        if fs::remove_dir_all(&self.folder).is_err() {
            let _ = Command::new("chmod").args(["-R", "u+rwx"]).arg(self.folder.path()).status();
        }
    }
}

//! A folder with one snapshot and the logs of all records since: the name server's own, or a data
//! server's copy of it.
//!
//! A kill at any moment loses nothing, because of the order of a checkpoint: the next log is made
//! durable, then the snapshot is replaced, and only then are the older logs deleted.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::files::{
    SNAPSHOT, damaged, exists, log_name, logs_in, read, remove, replace_file, sync_folder,
};
use super::snapshot::Head;
use super::{Namespace, Position, Record, VERSION, log, snapshot, staging};
use crate::{Error, ErrorKind, Id, Result};

pub(crate) struct StateFolder {
    folder: PathBuf,
    cluster: Id,
    /// The newest log, and its name.
    log: (File, String),
    /// The last record in it.
    pub(crate) position: Position,
    /// The number of the last record in the snapshot, or in the one that is being written.
    pub(crate) saved: u64,
    /// The bytes logged since then.
    pub(crate) logged: u64,
}

/// What a name server's start found.
pub(crate) struct Loaded {
    pub(crate) folder: StateFolder,
    pub(crate) namespace: Namespace,
    /// The bytes of each record since the snapshot.
    pub(crate) records: Vec<Box<[u8]>>,
    /// The bytes of a torn last record.
    pub(crate) dropped: usize,
}

/// A snapshot that has yet to be written.
pub(crate) struct Checkpoint {
    folder: PathBuf,
    sequence: u64,
    bytes: Vec<u8>,
}

/// Where the log that has the record after `saved` is among these.
fn first_needed(logs: &[u64], saved: u64) -> Option<usize> {
    logs.iter().rposition(|&first| first <= saved + 1)
}

/// Takes bytes that another server has sent for a snapshot.
fn head_of(snapshot: &[u8]) -> Result<Head> {
    let (head, _) = snapshot::split(snapshot)
        .map_err(|what| Error::new(ErrorKind::Damaged, format_args!("the snapshot {what}")))?;
    Ok(head)
}

impl StateFolder {
    fn has_snapshot(folder: &Path) -> Result<bool> {
        staging::resume(folder)?;
        exists(&folder.join(SNAPSHOT))
    }

    /// Loads the state in `folder`, or starts a new cluster if it has none.
    pub(crate) fn load(folder: &Path) -> Result<Loaded> {
        let path = folder.join(SNAPSHOT);
        if !Self::has_snapshot(folder)? {
            // Only a kill in `create` leaves a log without a snapshot.
            for first in logs_in(folder)? {
                if first != 1
                    || read(&folder.join(log_name(first)))?.len() > log::empty(Id(0)).len()
                {
                    return Err(damaged(&path, "is missing"));
                }
            }
            Self::create(folder, &snapshot::save(&Namespace::new(Id::random()?)))?;
        }
        let (head, mut namespace) =
            snapshot::load(&read(&path)?).map_err(|what| damaged(&path, &what))?;
        let mut records = Vec::new();
        let (mut folder, dropped) = Self::replay(folder, &head, |record, bytes| {
            namespace.replay(record);
            records.push(bytes.into());
        })?;
        // An older hpf then refuses the folder for its version, and not for its new records.
        if head.version < VERSION {
            folder.begin_checkpoint(namespace.sequence, snapshot::save(&namespace))?.finish()?;
        }
        Ok(Loaded { folder, namespace, records, dropped })
    }

    /// Checks the state in `folder`, if it has any, without building its namespace.
    pub(crate) fn open(folder: &Path) -> Result<Option<Self>> {
        if !Self::has_snapshot(folder)? {
            return Ok(None);
        }
        let path = folder.join(SNAPSHOT);
        let (head, _) = snapshot::split(&read(&path)?).map_err(|what| damaged(&path, &what))?;
        Ok(Some(Self::replay(folder, &head, |_, _| {})?.0))
    }

    /// Starts a state in an empty folder.
    pub(crate) fn create(folder: &Path, snapshot: &[u8]) -> Result<Self> {
        let head = head_of(snapshot)?;
        let (cluster, position) = (head.cluster, head.position());
        let name = log_name(position.sequence + 1);
        let log = (replace_file(folder, &name, &log::empty(cluster))?, name);
        replace_file(folder, SNAPSHOT, snapshot)?;
        let (folder, saved) = (folder.into(), position.sequence);
        Ok(Self { folder, cluster, log, position, saved, logged: 0 })
    }

    /// Shows `visit` the records after the snapshot, and returns the bytes of a torn last one.
    fn replay(
        folder: &Path,
        head: &Head,
        mut visit: impl FnMut(&Record, &[u8]),
    ) -> Result<(Self, usize)> {
        let (cluster, mut position, mut logged) = (head.cluster, head.position(), 0);
        let (saved, logs) = (position.sequence, logs_in(folder)?);
        let needed = first_needed(&logs, saved).map_or(&[][..], |start| &logs[start..]);
        let mut first = needed.first().copied().unwrap_or(saved + 1);
        let mut later = needed.iter().skip(1);
        let (name, kept, dropped) = loop {
            let (name, mut next) = (log_name(first), first);
            let path = folder.join(&name);
            let bytes = read(&path)?;
            let kept = log::read(&bytes, cluster, first, |sequence, record, bytes| {
                next = sequence + 1;
                if sequence > saved {
                    position.advance(record);
                    logged += bytes.len() as u64;
                    visit(record, bytes);
                }
            });
            let kept = kept.map_err(|what| damaged(&path, &what))?;
            match later.next() {
                None if next > saved => break (name, kept, bytes.len() - kept),
                Some(&start) if start == next => first = start,
                _ => return Err(damaged(&path, &format!("ends too early, before record {next}"))),
            }
        };
        // What the last run wrote but did not sync is about to be shown to others.
        let path = folder.join(&name);
        let file = File::options().append(true).open(&path).and_then(|file| {
            file.set_len(kept as u64)?;
            file.sync_all().map(|()| file)
        });
        let log = (file.map_err(|error| Error::io(&path, "write it", error))?, name);
        sync_folder(folder)?;
        Ok((Self { folder: folder.into(), cluster, log, position, saved, logged }, dropped))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder
    }

    /// Logs records, and returns the bytes of each. They are durable only after a [`Self::sync`].
    ///
    /// After an error here or there, the folder must be loaded again.
    pub(crate) fn append<'a>(
        &mut self,
        records: impl Iterator<Item = &'a Record>,
    ) -> Result<Vec<Box<[u8]>>> {
        let encode = |record| {
            let mut bytes = Vec::new();
            self.position.advance(record);
            log::append(self.position.sequence, record, &mut bytes);
            bytes.into()
        };
        let encoded: Vec<Box<[u8]>> = records.map(encode).collect();
        self.write(&encoded.concat()).map(|()| encoded)
    }

    /// The same, for the bytes of the next records of another folder.
    pub(crate) fn append_encoded(&mut self, bytes: &[u8]) -> Result<()> {
        let mut end = self.position;
        let read = log::read_records(bytes, 0, end.sequence + 1, |_, next, _| end.advance(next));
        if read != Ok(bytes.len()) {
            return Err(Error::new(ErrorKind::Damaged, "records of the log arrived damaged"));
        }
        self.position = end;
        self.write(bytes)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.logged += bytes.len() as u64;
        let (file, name) = &mut self.log;
        file.write_all(bytes).map_err(|error| Error::io(&self.folder.join(name), "write it", error))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        let (file, name) = &self.log;
        file.sync_data().map_err(|error| Error::io(&self.folder.join(name), "write it", error))
    }

    /// Starts a new log. `snapshot` must hold exactly the records up to `sequence`.
    pub(crate) fn begin_checkpoint(
        &mut self,
        sequence: u64,
        snapshot: Vec<u8>,
    ) -> Result<Checkpoint> {
        let name = log_name(self.position.sequence + 1);
        self.log = (replace_file(&self.folder, &name, &log::empty(self.cluster))?, name);
        (self.saved, self.logged) = (sequence, 0);
        Ok(Checkpoint { folder: self.folder.clone(), sequence, bytes: snapshot })
    }

    /// Takes another folder's snapshot of records that this one has too.
    pub(crate) fn replace_snapshot(&mut self, snapshot: Vec<u8>) -> Result<()> {
        let sequence = head_of(&snapshot)?.position().sequence;
        self.begin_checkpoint(sequence, snapshot)?.finish()
    }

    /// Keeps a copy in a subfolder, of a state that is about to be replaced and has records that
    /// its successor lacks.
    pub(crate) fn set_aside(&self) -> Result<PathBuf> {
        let Position { term, sequence } = self.position;
        staging::set_aside(
            &self.folder,
            &format!("{}{}-{sequence}", staging::SET_ASIDE, term.start),
        )
    }

    /// Moves a state that was made by [`staging::begin`] into `folder`, in place of its own.
    pub(crate) fn install(&mut self, folder: &Path) -> Result<()> {
        self.folder = folder.into();
        staging::commit(folder)
    }
}

impl Checkpoint {
    /// Writes the snapshot and deletes the logs that it replaces, while new records are logged.
    pub(crate) fn finish(self) -> Result<()> {
        replace_file(&self.folder, SNAPSHOT, &self.bytes)?;
        let logs = logs_in(&self.folder)?;
        for &first in &logs[..first_needed(&logs, self.sequence).unwrap_or(0)] {
            remove(&self.folder.join(log_name(first)))?;
        }
        Ok(())
    }
}

//! This server's copy of the name server's snapshot and log, and the thread that keeps it current.
//!
//! A copy that cannot be continued is made afresh beside the old one, which stays until the new one
//! has caught up. So no record that this server has acknowledged is ever missing from its disk.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::thread::sleep;

use super::Shared;
use super::heartbeat::RECONNECT;
use crate::server::Log;
use crate::server::following::{Cursor, Follow, POLL, Piece, Records, Stored, Supply, read_piece};
use crate::state::{StateFolder, files, staging, sync_folder};
use crate::util::lock;
use crate::{Error, Result, Server};

const BOOKMARK: &str = "bookmark";

pub(super) struct Mirror {
    folder: PathBuf,
    stored: Option<StateFolder>,
    /// A new copy that has yet to catch up.
    staged: Option<StateFolder>,
    /// The snapshot that is being fetched: its last record, and its bytes so far.
    fetched: Option<(u64, Vec<u8>)>,
    /// The number of the last record, as far as a folder of version 1 knew.
    bookmark: u64,
    /// The server's own folder.
    parent: PathBuf,
    log: Log,
}

impl Mirror {
    pub(super) fn open(parent: &Path, log: Log) -> Self {
        let bookmark = fs::read_to_string(parent.join(BOOKMARK)).ok();
        let mut mirror = Self {
            folder: parent.join("mirror"),
            stored: None,
            staged: None,
            fetched: None,
            bookmark: bookmark.and_then(|text| text.trim().parse().ok()).unwrap_or(0),
            parent: parent.into(),
            log,
        };
        mirror.check();
        mirror
    }

    /// Reads the copy from its disk again. One that is damaged is given up, and so fetched anew.
    pub(super) fn check(&mut self) {
        self.stored = StateFolder::open(&self.folder).unwrap_or_else(|error| {
            self.log.warn(format_args!("its copy of the log must be fetched again: {error}"));
            None
        });
    }

    /// The names of its files, which have just been found sound.
    pub(super) fn file_names(&mut self) -> Result<Vec<String>> {
        self.check();
        self.stored
            .as_ref()
            .ok_or_else(|| Error::invalid("it has no undamaged copy of the log"))?;
        files::names_in(&self.folder)
    }

    pub(super) fn read(&self, name: &str, offset: u64) -> Result<Vec<u8>> {
        if !files::is_state(name) {
            return Err(Error::invalid("that is not a file of the log"));
        }
        let path = self.folder.join(name);
        let piece = File::open(&path).and_then(|file| read_piece(&file, offset));
        piece.map_err(|error| Error::io(&path, "read it", error))
    }

    /// Stores what the name server has sent, and syncs it.
    fn receive(&mut self, records: Option<Records>, piece: Option<Piece>) -> Result<()> {
        let snapshot = piece.and_then(|piece| self.gather(piece));
        let Some(Records { bytes, are_all, has_diverged }) = records else {
            if let Some(snapshot) = snapshot {
                self.staged = Some(StateFolder::create(&staging::begin(&self.folder)?, &snapshot)?);
            }
            return Ok(());
        };
        let Some(copy) = self.staged.as_mut().or(self.stored.as_mut()) else { return Ok(()) };
        if !bytes.0.is_empty() {
            copy.append_encoded(&bytes.0)?;
            copy.sync()?;
        }
        snapshot.map_or(Ok(()), |snapshot| copy.replace_snapshot(snapshot))?;
        if let Some(mut new) = self.staged.take_if(|_| are_all) {
            if let Some(old) = self.stored.as_ref().filter(|_| has_diverged) {
                self.log.warn(format_args!(
                    "its copy of the log had records that the name server lacks, and is kept in {}",
                    old.set_aside()?.display()
                ));
            }
            new.install(&self.folder)?;
            sync_folder(&self.parent)?;
            self.log.info(format_args!("copied the log up to record {}", new.position.sequence));
            self.stored = Some(new);
            files::remove(&self.parent.join(BOOKMARK))?;
        }
        Ok(())
    }

    /// Adds a piece to the snapshot that is being fetched, and returns that once it is whole.
    fn gather(&mut self, piece: Piece) -> Option<Vec<u8>> {
        let mut bytes = self.fetched.take().map(|(_, bytes)| bytes).unwrap_or_default();
        bytes.truncate(piece.offset as usize);
        bytes.extend(piece.bytes.0);
        self.fetched = Some((piece.saved, bytes));
        self.fetched.take_if(|_| piece.is_last).map(|(_, bytes)| bytes)
    }
}

/// Follows the name server's log for ever.
pub(super) fn follow(shared: &Shared, name_server: &str, address: SocketAddr) -> ! {
    let mut trouble = None;
    loop {
        if let Err(error) = exchange(shared, name_server, address) {
            if trouble.replace(error.to_string()) != trouble {
                shared.log.warn(format_args!("cannot keep a copy of the log: {error}"));
            }
            sleep(POLL);
        }
    }
}

/// Asks once, and stores the reply. Only a failure of this server's is an error.
fn exchange(shared: &Shared, name_server: &str, address: SocketAddr) -> Result<()> {
    let is_obeyed = |supply: &Supply| {
        supply.claim.is_none_or(|claim| lock(&shared.identity).check_claim(claim).is_ok())
    };
    let supply = shared.link.call(name_server, &request(shared, address)?);
    let Some(supply) = supply.ok().filter(is_obeyed) else {
        // The heartbeat meets the same trouble, and logs it.
        sleep(RECONNECT);
        return Ok(());
    };
    let Some(claim) = supply.claim else { return Ok(()) };
    lock(&shared.identity).promise(claim)?;
    let mut mirror = lock(&shared.mirror);
    mirror.receive(supply.records, supply.piece).inspect_err(|_| {
        (mirror.staged, mirror.fetched) = (None, None);
        mirror.check();
    })
}

fn request(shared: &Shared, address: SocketAddr) -> Result<Follow> {
    let (mirror, mut identity) = (lock(&shared.mirror), lock(&shared.identity));
    let stored = match &mirror.stored {
        Some(copy) => identity.note_mirror().map(|()| Stored::Through(copy.position))?,
        None if identity.has_mirror => Stored::Lost,
        None => Stored::Never { bookmark: mirror.bookmark },
    };
    let newest = mirror.staged.as_ref().or(mirror.stored.as_ref());
    Ok(Follow {
        server: Server { id: shared.id, address },
        cluster: identity.cluster,
        promised: identity.promised(),
        stored,
        has_set_aside: staging::has_set_aside(&mirror.folder),
        cursor: newest.map(|copy| Cursor { position: copy.position, saved: copy.saved }),
        fetched: mirror.fetched.as_ref().map(|(saved, bytes)| (*saved, bytes.len() as u64)),
    })
}

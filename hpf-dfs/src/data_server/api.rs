//! The data server's routes, for clients and for other servers.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Extension, Path, State};
use axum::routing::{get, post, put};
use tokio::sync::OwnedSemaphorePermit;

use super::Shared;
use super::replica::Draft;
use crate::chunk::{self, SEALED_LEN};
use crate::limits::{MAX_BLOCK_LEN, MAX_READ_CHUNKS};
use crate::server::following::PIECE_LEN;
use crate::server::{Peer, Upload, blocking};
use crate::util::lock;
use crate::{BlockId, Error, ErrorKind, Id, Result};

/// Bytes of a block that are gathered before they are checked and written.
const WRITE_LEN: usize = 256 * SEALED_LEN;

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/v1/{server}/blocks/{block}", put(write))
        .route("/v1/{server}/blocks/{block}/check", post(check))
        .route("/v1/{server}/blocks/{block}/{first}/{count}", get(read))
        .route("/v1/{server}/mirror", get(list_mirror))
        .route("/v1/{server}/mirror/{name}/{offset}", get(read_mirror))
}

impl Shared {
    /// Refuses a request for another server, which may have had this address.
    fn answer_as(&self, server: Id) -> Result<()> {
        if server == self.id {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            format_args!("server {server} has left its address"),
        ))
    }

    /// Corrects the name server, which has sent somebody here for a replica that is not.
    fn missed(&self, block: BlockId, error: &Error) {
        if error.kind() == ErrorKind::NotFound {
            let mut index = lock(&self.volume.index);
            if index.changed.len() < 100_000 {
                index.changed.insert(block);
            }
        }
    }
}

async fn write(
    State(shared): State<Arc<Shared>>,
    Path((server, block)): Path<(Id, BlockId)>,
    mut upload: Upload,
) -> Result<()> {
    shared.answer_as(server)?;
    upload.refuse_over(chunk::sealed_len(MAX_BLOCK_LEN as u32))?;
    let len = upload.len;
    let _permit = upload.peer.budget.take(len.min(2 * WRITE_LEN as u64)).await?;
    let (mut draft, mut gathered) = (None, Vec::new());
    loop {
        let next = upload.next().await?;
        gathered.extend_from_slice(next.as_deref().unwrap_or_default());
        let is_last = next.is_none();
        if !is_last && gathered.len() < WRITE_LEN {
            continue;
        }
        // A small block makes one trip to a thread that may block.
        let shared = shared.clone();
        (draft, gathered) = blocking(move || {
            let mut draft = draft.map_or_else(|| Draft::new(shared, block, len), Ok)?;
            let whole = gathered.len() - if is_last { 0 } else { gathered.len() % SEALED_LEN };
            draft.append(gathered.drain(..whole).as_slice())?;
            let draft = if is_last { draft.finish().map(|()| None)? } else { Some(draft) };
            Ok((draft, gathered))
        })
        .await?;
        if is_last {
            return Ok(());
        }
    }
}

/// Bytes that count against the budget until they have been sent.
struct Budgeted {
    bytes: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Budgeted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn read(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    Path((server, block, first, count)): Path<(Id, BlockId, u32, u32)>,
) -> Result<Bytes> {
    shared.answer_as(server)?;
    if count > MAX_READ_CHUNKS {
        return Err(Error::invalid(format_args!("a read has at most {MAX_READ_CHUNKS} chunks")));
    }
    let permit = peer.budget.take(u64::from(count) * SEALED_LEN as u64).await?;
    let chunks = first..first.saturating_add(count);
    #[cfg(target_os = "linux")]
    if let Some(sealed) = shared.volume.read_cached(block, &chunks) {
        return Ok(Bytes::from_owner(Budgeted { bytes: sealed, _permit: permit }));
    }
    let read =
        move || shared.volume.read(block, &chunks).inspect_err(|it| shared.missed(block, it));
    Ok(Bytes::from_owner(Budgeted { bytes: blocking(read).await?, _permit: permit }))
}

async fn check(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    Path((server, block)): Path<(Id, BlockId)>,
) -> Result<()> {
    shared.answer_as(server)?;
    let _permit = peer.budget.take(u64::from(MAX_READ_CHUNKS) * SEALED_LEN as u64).await?;
    blocking(move || shared.volume.vouch(block).inspect_err(|it| shared.missed(block, it))).await
}

/// The names of the files of its copy of the log, one to a line.
async fn list_mirror(State(shared): State<Arc<Shared>>, Path(server): Path<Id>) -> Result<String> {
    shared.answer_as(server)?;
    blocking(move || Ok(lock(&shared.mirror).file_names()?.join("\n"))).await
}

async fn read_mirror(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    Path((server, name, offset)): Path<(Id, String, u64)>,
) -> Result<Bytes> {
    shared.answer_as(server)?;
    let permit = peer.budget.take(PIECE_LEN).await?;
    let bytes = blocking(move || lock(&shared.mirror).read(&name, offset)).await?;
    Ok(Bytes::from_owner(Budgeted { bytes, _permit: permit }))
}

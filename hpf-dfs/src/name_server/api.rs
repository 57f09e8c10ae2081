//! The name server's routes for clients and data servers.

use std::sync::Arc;

use axum::Router;
use axum::extract::State as With;
use axum::http::header;
use axum::routing::post;
use tokio::time::timeout;

use super::safe_mode::Mode;
use super::state::MAX_DISCARDED;
use super::{Shared, State};
use crate::edit::Outcome;
use crate::error::Retry;
use crate::protocol::{
    Call, Change, Changed, FindUnknown, GetMetrics, List, Locate, Page, Place, Renew, Stat,
    SwitchSafeMode,
};
use crate::server::following::{Follow, POLL, Supply};
use crate::server::reports::{Heartbeat, Register};
use crate::server::{Peer, Upload, blocking};
use crate::util::lock;
use crate::{Entry, Error, ErrorKind, FileStatus, Result};

/// Bytes in a request: enough to finish the file with the most blocks and replicas.
const MAX_CALL_LEN: u64 = 32 << 20;

/// Entries in a page of a listing.
const PAGE_LEN: usize = 1000;

type Routes = Router<Arc<Shared>>;

pub(super) fn routes() -> Routes {
    [
        route(|shared, call, _| change(shared, call)),
        route(follow),
        route(|shared, call: Register, peer| async move {
            lock(&shared.state).register(&call, peer.address)
        }),
        at_once(|state, beat: Heartbeat| state.heartbeat(beat)),
        at_once(|state, Renew { file }| Ok(state.renew(file))),
        at_once(|state, call: Place| state.place(&call)),
        at_once(|state, Stat { path }| state.refuse_if_behind().and_then(|()| state.stat(&path))),
        at_once(|state, call: List| state.refuse_if_behind().and_then(|()| state.list(&call))),
        at_once(|state, call: Locate| state.refuse_if_behind().and_then(|()| state.locate(&call))),
        at_once(|state, GetMetrics {}| Ok(state.metrics())),
        at_once(|state, FindUnknown {}| {
            if let Some(server) = state.set_aside_logs().first() {
                let message = format!("{server} has set aside a log whose files may need them");
                return Err(Error::invalid(message).with_hint(
                    "if that log is not wanted, delete its `set-aside-*` folder first",
                ));
            }
            Ok(state.unknown_blocks().map(|block| block.file).take(MAX_DISCARDED).collect())
        }),
        at_once(|state, SwitchSafeMode { on, force }| {
            on.map_or(Ok(()), |on| state.switch_safe_mode(on, force))?;
            Ok(state.safe_mode())
        }),
    ]
    .into_iter()
    .fold(Router::new(), Router::merge)
}

fn route<C, F>(answer: impl Fn(Arc<Shared>, C, Peer) -> F + Copy + Send + Sync + 'static) -> Routes
where
    C: Call + Send + 'static,
    F: Future<Output = Result<C::Reply>> + Send,
{
    let handler = move |With(shared): With<Arc<Shared>>, mut upload: Upload| async move {
        let (body, _permit) = upload.whole(MAX_CALL_LEN).await?;
        let call = serde_json::from_slice(&body).map_err(|error| {
            let error: String = error.to_string().chars().take(300).collect();
            Error::invalid(format_args!("the request is malformed: {error}"))
        })?;
        let reply = serde_json::to_vec(&answer(shared, call, upload.peer).await?);
        Result::<_>::Ok((
            [(header::CONTENT_TYPE, "application/json")],
            reply.map_err(Error::invalid)?,
        ))
    };
    Router::new().route(&format!("/v1/{}", C::NAME), post(handler))
}

/// A call that needs nothing but the state.
fn at_once<C: Call + Send + 'static>(answer: fn(&mut State, C) -> Result<C::Reply>) -> Routes {
    route(move |shared, call, _| async move { answer(&mut lock(&shared.state), call) })
}

async fn change(shared: Arc<Shared>, change: Change) -> Result<Changed> {
    let (earlier, defaults, lease_ms) = {
        let state = lock(&shared.state);
        // A retry gets its answer even in safe mode, once all of the log is known to be durable.
        let earlier =
            state.namespace.outcome_of(change.request).filter(|_| state.quorum.is_leading);
        if earlier.is_none() {
            state.admit(&change)?;
        }
        (earlier, state.options.defaults(), state.options.lease.as_millis() as u64)
    };
    let outcome = match earlier {
        Some(outcome) => outcome,
        None => commit(&shared, change).await?,
    };
    Ok(Changed { outcome, defaults, lease_ms })
}

/// Waits for a change's outcome, but tells the client what keeps it if that is not the disk.
async fn commit(shared: &Shared, change: Change) -> Result<Outcome> {
    let mut outcome = shared.journal.submit(change)?;
    let error = loop {
        match timeout(POLL, &mut outcome).await {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(_)) => {
                break Error::new(ErrorKind::Io, "the name server is no longer in charge");
            }
            Err(_) => {
                if let Err(error) = lock(&shared.state).require_quorum() {
                    break error;
                }
            }
        }
    };
    Err(error.with_retry(Retry::Undecided))
}

async fn follow(shared: Arc<Shared>, call: Follow, peer: Peer) -> Result<Supply> {
    let mut news = shared.news.subscribe();
    let mut supply = {
        let mut state = lock(&shared.state);
        state.note_follower(&call, peer.address)?;
        state.supply(&call)
    };
    shared.followed.notify_one();
    if supply.is_none() {
        // With news or without, it looks once more.
        let _ = timeout(POLL, news.changed()).await;
        supply = lock(&shared.state).supply(&call);
    }
    let (mut supply, unread) = supply.unwrap_or_default();
    if let Some(unread) = unread {
        supply.piece = Some(blocking(|| unread.read()).await?);
    }
    Ok(supply)
}

impl State {
    fn stat(&self, path: &crate::path::DfsPath) -> Result<Entry> {
        self.namespace.stat(path).ok_or_else(|| Outcome::NotFound.error(path))
    }

    fn list(&self, List { path, recursive, after }: &List) -> Result<Page> {
        // A folder that goes away during a listing only ends it.
        if after.is_none() && !self.stat(path)?.is_folder() {
            return Err(Outcome::BelowAFile.error(path));
        }
        let folder = path.as_folder();
        let mut found = self.namespace.list(&folder, *recursive, after.as_deref());
        let entries = found.by_ref().take(PAGE_LEN).collect();
        Ok(Page { entries, is_last: found.next().is_none() })
    }

    fn locate(&self, call: &Locate) -> Result<FileStatus> {
        let id = match call {
            Locate::File(id) => *id,
            Locate::Path(path) => self.namespace.file_at(path.as_str()).ok_or_else(|| {
                self.stat(path).err().unwrap_or_else(|| {
                    Error::new(ErrorKind::IsAFolder, format_args!("{path}: a folder, not a file"))
                        .with_hint("`hpf dfs ls` lists a folder")
                })
            })?,
        };
        let file = self.namespace.file(id);
        let file = file.ok_or_else(|| Outcome::NotFound.error(format_args!("file {id}")))?;
        let status = self.file_status(id, file);
        if self.mode == Mode::Starting
            && self.is_settling()
            && status
                .blocks
                .iter()
                .any(|block| block.servers.is_empty() && block.damaged.is_empty())
        {
            let message = "the data servers have not reported yet";
            return Err(Error::new(ErrorKind::Unavailable, message).with_retry(Retry::Soon));
        }
        Ok(status)
    }
}

//! The name server's web pages. They are rendered here, and have no script.
//!
//! Every name, log line and file goes through `maud`, which escapes it, and a download is never
//! shown as a page. Files are read through an ordinary [`Client`].

mod archive;
mod download;
mod files;
mod logs;
mod overview;
mod page;
mod place;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{RawQuery, State as With};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use maud::Markup;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::page::Tab;
use self::place::Place;
use crate::name_server::State;
use crate::server::blocking;
use crate::util::lock;
use crate::{Client, Error, ErrorKind, Result};

/// Pages that read files, and downloads, that may each be in the making at once, each on a thread.
const MAX_VISITS: usize = 32;

const HTML: &str = "text/html; charset=utf-8";
const STYLE: &str = include_str!("style.css");

struct Portal {
    state: Arc<Mutex<State>>,
    client: Client,
    pages: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

pub(crate) fn routes(state: Arc<Mutex<State>>, client: Client) -> Router {
    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let switch = |on: bool| {
        post(move |With(portal): With<Arc<Portal>>| async move {
            let switched = lock(&portal.state).switch_safe_mode(on, false);
            switched
                .map(|()| Redirect::to("/"))
                .map_err(|error| portal.respond(Tab::Overview, Err(error)))
        })
    };
    let dead_end = |status: StatusCode, why: &'static str| {
        move |With(portal): With<Arc<Portal>>| async move {
            let error = Error::invalid(why).with_hint("use the links above");
            (status, portal.respond(Tab::Overview, Err(error)))
        }
    };
    let visits = || Semaphore::new(MAX_VISITS).into();
    Router::new()
        .route(
            "/",
            view(Tab::Overview, |portal, _| Ok(overview::render(&lock(&portal.state).metrics()))),
        )
        .route("/files", browse(files::render))
        .route("/archive", browse(archive::render))
        .route("/logs", view(Tab::Logs, |portal, place| logs::render(&portal.state, place)))
        .route("/download", get(download::serve))
        .route("/safe-mode/on", switch(true))
        .route("/safe-mode/off", switch(false))
        .route("/style.css", asset("text/css", STYLE))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .fallback(dead_end(StatusCode::NOT_FOUND, "there is no page at this address"))
        .method_not_allowed_fallback(dead_end(
            StatusCode::METHOD_NOT_ALLOWED,
            "there is no such page to open",
        ))
        .with_state(Arc::new(Portal { state, client, pages: visits(), downloads: visits() }))
}

/// The page for a visitor who is not let in, and so cannot fetch the style sheet either.
pub(crate) fn refusal(error: &Error) -> Response {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    let headers = [(CONTENT_TYPE, HTML), (CONTENT_SECURITY_POLICY, policy)];
    (error.status(), headers, page::refusal(error, STYLE).into_string()).into_response()
}

/// A page that reads files, and so may wait for data servers.
fn browse(render: fn(&Client, &Place) -> Result<Markup>) -> MethodRouter<Arc<Portal>> {
    view(Tab::Files, move |portal, place| {
        let _permit = portal.admit(&portal.pages, "pages")?;
        render(&portal.client, place)
    })
}

fn view(
    tab: Tab,
    render: impl Fn(&Portal, &Place) -> Result<Markup> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<Portal>> {
    get(move |With(portal): With<Arc<Portal>>, RawQuery(query): RawQuery| async move {
        let visitor = portal.clone();
        let content = blocking(move || render(&visitor, &Place::parse(query.as_deref())?)).await;
        portal.respond(tab, content)
    })
}

impl Portal {
    /// Lets in a visitor who is to read files, unless that would mean a long wait.
    fn admit(&self, visits: &Arc<Semaphore>, kind: &str) -> Result<OwnedSemaphorePermit> {
        lock(&self.state).refuse_if_behind()?;
        visits.clone().try_acquire_owned().map_err(|_| {
            Error::new(ErrorKind::Unavailable, format_args!("the portal is busy with other {kind}"))
                .with_hint("try again in a moment")
        })
    }

    fn respond(&self, tab: Tab, content: Result<Markup>) -> Response {
        let status = content.as_ref().err().map(Error::status).unwrap_or_default();
        let content = content.unwrap_or_else(|error| page::failure(&error));
        let html = page::frame(tab, &lock(&self.state).safe_mode(), &content).into_string();
        (status, [(CONTENT_TYPE, HTML)], html).into_response()
    }
}

/// An archive's error, as one that a page can show.
#[allow(clippy::needless_pass_by_value)] // For `map_err`.
fn unreadable(error: hpf_format::Error) -> Error {
    use hpf_format::ErrorKind as Theirs;
    let kind = match error.kind() {
        Theirs::NotFound | Theirs::NoArchive => ErrorKind::NotFound,
        Theirs::InvalidInput | Theirs::WrongKind => ErrorKind::InvalidInput,
        _ => ErrorKind::Io,
    };
    error.hint().into_iter().fold(Error::new(kind, &error), Error::with_hint)
}

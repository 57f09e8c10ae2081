//! Streams a file, or an entry of an archive, as an attachment.
//!
//! A reply that has begun can only be cut, so all that is cheap to check is checked before.

use std::collections::HashSet;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{RawQuery, State as With};
use axum::http::header::{
    ACCEPT_RANGES, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG,
    IF_RANGE, RANGE,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use http_range_header::parse_range_header;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::page::Tab;
use super::place::Place;
use super::{Portal, archive, unreadable};
use crate::chunk::CHUNK_LEN;
use crate::server::blocking;
use crate::util::lock;
use crate::{Client, Error, ErrorKind, FileStatus, Result};

trait Content: BufRead + Seek + Send {}

impl<T: BufRead + Seek + Send> Content for T {}

struct Download {
    content: Box<dyn Content>,
    len: u64,
    /// Changes with the content, so that a download is never resumed from another file.
    tag: String,
    /// The blocks of a plain file.
    status: Option<Arc<FileStatus>>,
}

pub(super) async fn serve(
    With(portal): With<Arc<Portal>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let visitor = portal.clone();
    let started = blocking(move || start(&visitor, &Place::parse(query.as_deref())?, &headers));
    started.await.unwrap_or_else(|error| portal.respond(Tab::Files, Err(error)))
}

fn start(portal: &Portal, place: &Place, request: &HeaderMap) -> Result<Response> {
    let permit = portal.admit(&portal.downloads, "downloads")?;
    let mut download = Download::open(&portal.client, place)?;
    let (len, asked) = (download.len, download.asked_range(request));
    let range = asked.clone().unwrap_or(0..len);
    if asked.as_ref().is_some_and(Range::is_empty) {
        let error = Error::invalid(format_args!("that range is not in a file of {len} bytes"));
        let (page, length) = (portal.respond(Tab::Files, Err(error)), format!("bytes */{len}"));
        return Ok(
            (StatusCode::RANGE_NOT_SATISFIABLE, [(CONTENT_RANGE, length)], page).into_response()
        );
    }
    download.probe(&range).map_err(|error| {
        error.downcast().unwrap_or_else(|error: io::Error| {
            error.downcast().map_or_else(|other| Error::new(ErrorKind::Io, other), unreadable)
        })
    })?;

    let whole = place.entry.as_deref().unwrap_or(place.path.as_str().as_bytes());
    let name = whole.rsplit(|&byte| byte == b'/').next().unwrap_or(whole);
    let name = percent_encode(name, NON_ALPHANUMERIC);
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".into()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (CONTENT_LENGTH, (range.end - range.start).to_string()),
        (ACCEPT_RANGES, "bytes".into()),
        (ETAG, download.tag),
    ];
    let (sender, pieces) = mpsc::channel(2);
    let (content, log) =
        (download.content.take(range.end - range.start), lock(&portal.state).log.clone());
    tokio::task::spawn_blocking(move || {
        if let Err(error) = send(content, &sender) {
            log.warn(format_args!("a download was cut short: {error}"));
            // This cuts the connection, and the browser sees that the length falls short.
            let _ = sender.blocking_send(Err(error));
        }
        drop(permit);
    });
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part =
        asked.map(|it| [(CONTENT_RANGE, format!("bytes {}-{}/{len}", it.start, it.end - 1))]);
    Ok((status, part, headers, Body::from_stream(ReceiverStream::new(pieces))).into_response())
}

/// Goes on until the content ends, or the visitor has left.
fn send(mut content: impl BufRead, sender: &mpsc::Sender<io::Result<Bytes>>) -> io::Result<()> {
    while let all @ [_, ..] = content.fill_buf()? {
        let piece = Bytes::copy_from_slice(&all[..all.len().min(1 << 20)]);
        content.consume(piece.len());
        if sender.blocking_send(Ok(piece)).is_err() {
            break;
        }
    }
    Ok(())
}

impl Download {
    fn open(client: &Client, place: &Place) -> Result<Self> {
        let Some(name) = &place.entry else {
            let file = client.open(place.path.as_str())?;
            let (len, status) = (file.size(), file.status());
            let tag = format!("\"{}\"", status.id);
            return Ok(Self { content: Box::new(file), len, tag, status: Some(status) });
        };
        let entry = archive::open(client, place)?.get(name).map_err(unreadable)?;
        let (len, tag) = (entry.metadata().size(), format!("\"{:016x}\"", entry.fingerprint()));
        Ok(Self { content: Box::new(entry), len, tag, status: None })
    }

    /// The one range that is asked for, which is empty if it lies outside the file.
    ///
    /// As HTTP allows, a request for several ranges, or one that is malformed, gets the whole file.
    fn asked_range(&self, request: &HeaderMap) -> Option<Range<u64>> {
        let is_current = request.get(IF_RANGE).is_none_or(|tag| *tag == *self.tag);
        let ranges = parse_range_header(request.get(RANGE)?.to_str().ok()?).ok();
        let ranges = ranges.filter(|ranges| is_current && ranges.len() == 1)?;
        let range = ranges.validate(self.len).ok().and_then(|mut ranges| ranges.pop());
        Some(range.map_or(0..0, |range| *range.start()..*range.end() + 1))
    }

    /// Reads both ends of `range`, a block from each set of servers, and all of each block that has
    /// no sound replica. It stops at the start of the range.
    fn probe(&mut self, range: &Range<u64>) -> io::Result<()> {
        let (mut offsets, mut seen) = (Vec::new(), HashSet::new());
        for block in self.status.iter().flat_map(|status| &status.blocks) {
            let wanted = block.offset.max(range.start)..block.range().end.min(range.end);
            let servers: Vec<_> = block.servers.iter().map(|server| server.id).collect();
            if servers.is_empty() {
                offsets.extend(wanted.step_by(CHUNK_LEN));
            } else if !wanted.is_empty() && seen.insert(servers) {
                offsets.push(wanted.start);
            }
        }
        for offset in offsets.into_iter().chain(range.clone().next_back()).chain([range.start]) {
            self.content.seek(SeekFrom::Start(offset))?;
            self.content.fill_buf()?;
        }
        Ok(())
    }
}

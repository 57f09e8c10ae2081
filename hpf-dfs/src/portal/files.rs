//! The namespace: a folder's listing, or a file with its blocks.

use maud::{Markup, html};

use super::archive;
use super::page::{self, ROWS, Row, facts, listing, number, size, trail};
use super::place::{Place, just_before, link};
use crate::path::DfsPath;
use crate::protocol::List;
use crate::{BlockStatus, Client, Entry, ErrorKind, Result};

pub(super) fn render(client: &Client, place: &Place) -> Result<Markup> {
    match client.stat(place.path.as_str())?.layout {
        None => folder(client, place),
        Some(_) => file(client, &place.path),
    }
}

fn folder(client: &Client, place: &Place) -> Result<Markup> {
    let Place { path, after, from, .. } = place;
    let after = after.as_deref().map(|after| String::from_utf8_lossy(after).into_owned());
    let after = from.as_deref().map(|name| path.as_folder() + &just_before(name)).or(after);
    let entries = client.call(&List { path: path.clone(), recursive: false, after })?.entries;
    let next = entries.get(ROWS).map(|_| entries[ROWS - 1].path.as_bytes());
    let next = next.map(|last| link("files", path.as_str(), &[("after", last)]));
    let row = |entry: &Entry| Row {
        kind: if entry.is_folder() { "folder" } else { "file" },
        name: entry.name().into(),
        href: link("files", entry.path.trim_end_matches('/'), &[]),
        size: entry.layout.map(|_| entry.size),
        modified: Some(entry.modified()),
    };
    // One that fails to open for damage is offered too, since its page then says what is wrong.
    let is_an_archive = client.stat(&format!("{path}/manifests")).is_ok_and(|it| it.is_folder())
        && !archive::open(client, place).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let rows: Vec<_> = entries.iter().take(ROWS).map(row).collect();
    Ok(html! {
        div.heading {
            (trail(path, None))
            @if is_an_archive {
                a.button #look-inside href=(link("archive", path.as_str(), &[])) { "Look inside this archive" }
            }
        }
        (listing(&rows, place, &link("files", path.as_str(), &[]), next))
    })
}

fn file(client: &Client, path: &DfsPath) -> Result<Markup> {
    let reader = client.open(path.as_str())?;
    let status = reader.status();
    let (entry, blocks) = (&status.entry, &status.blocks);
    let download = link("download", path.as_str(), &[]);
    Ok(html! {
        div.heading {
            (trail(path, None))
            a.button #download href=(download) { "Download" }
        }
        @if let Some(layout) = entry.layout {
            section.card {
                (facts([
                    ("Size", size(entry.size)),
                    ("Modified (UTC)", page::time(entry.modified())),
                    ("Block size", size(layout.block_size)),
                    ("Replication", layout.replication.to_string()),
                    ("Blocks end", if layout.records { "between records" } else { "anywhere" }.into()),
                ]))
            }
        }
        (page::preview(reader, entry.size, &download))
        @if !blocks.is_empty() {
            section.card {
                h2 {
                    "Blocks"
                    @if blocks.len() > ROWS { small { "the first " (ROWS) " of " (number(blocks.len() as u64)) } }
                }
                table #blocks {
                    thead { tr { th { "Id" } th.figure { "Offset" } th.figure { "Size" } th.wide { "Servers" } } }
                    tbody { @for block in blocks.iter().take(ROWS) { (block_row(block)) } }
                }
            }
        }
    })
}

fn block_row(block: &BlockStatus) -> Markup {
    html! {
        tr {
            td { code { (block.id) } }
            td.figure { (number(block.offset)) }
            td.figure { (size(block.len.into())) }
            td.wide {
                @for server in &block.servers { code.chip { (server.address) } " " }
                @for server in &block.damaged { code.chip.bad { (server.address) " damaged" } " " }
                @if block.servers.is_empty() { span.state.bad { "lost" } }
            }
        }
    }
}

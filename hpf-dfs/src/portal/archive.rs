//! The inside of an archive, one folder or entry at a time.

use hpf_format::name::{escape, normalize, split};
use hpf_format::{Archive, Kind, Metadata, Node, Reader};
use maud::{Markup, html};

use super::page::{self, ROWS, Row, facts, listing, number, size, trail};
use super::place::{Place, just_before, link};
use super::unreadable;
use crate::{Client, Result};

pub(super) fn open(client: &Client, place: &Place) -> Result<Reader> {
    Reader::open(Archive::new(client.store(place.path.as_str())?)).map_err(unreadable)
}

pub(super) fn render(client: &Client, place: &Place) -> Result<Markup> {
    inside(&open(client, place)?, place).map_err(unreadable)
}

fn inside(reader: &Reader, place: &Place) -> hpf_format::Result<Markup> {
    let name = &*normalize(place.entry.as_deref().unwrap_or_default())?;
    if reader.tree().get(name)?.is_none_or(|node| node.kind() != Kind::Folder) {
        return entry(reader, place, name, &reader.metadata(name)?);
    }
    let (rows, next) = rows(reader, place, name)?;
    let info = name.is_empty().then(|| reader.info()).transpose()?;
    Ok(html! {
        div.heading {
            (trail(&place.path, Some(name)))
            a.button href=(link("files", place.path.as_str(), &[])) { "The archive's own files" }
        }
        @if let Some(info) = info {
            section.card {
                (facts([
                    ("Entries", number(reader.len())),
                    ("Content", size(info.content_bytes)),
                    ("Stored", size(info.stored_bytes)),
                    ("Generation", number(info.generation)),
                    ("Parts", number(info.parts)),
                ]))
            }
        }
        (listing(&rows, place, &link("archive", place.path.as_str(), &[("entry", name)]), next))
    })
}

/// A page of what is directly in `folder`, and the link to the next.
fn rows(
    reader: &Reader,
    place: &Place,
    folder: &[u8],
) -> hpf_format::Result<(Vec<Row>, Option<String>)> {
    let jump = place.from.as_deref().map(|name| just_before(name).into_bytes());
    let after = jump.as_deref().or(place.after.as_deref()).unwrap_or_default();
    let children = reader.tree().children(folder, after)?;
    let mut children = children.filter(|child| !child.as_ref().is_ok_and(Node::is_shadowed));
    let path = place.path.as_str();
    let row = |child: Node| Row {
        kind: match child.kind() {
            Kind::File => "file",
            Kind::Link => "link",
            _ => "folder",
        },
        name: split(child.name()).1.into(),
        href: link("archive", path, &[("entry", child.name())]),
        size: child.metadata().filter(|it| it.kind() == Kind::File).map(Metadata::size),
        modified: child.metadata().map(Metadata::modified),
    };
    let rows = children
        .by_ref()
        .take(ROWS)
        .map(|child| child.map(row))
        .collect::<hpf_format::Result<Vec<_>>>()?;
    let last = children.next().and(rows.last());
    let next = last.map(|last| link("archive", path, &[("entry", folder), ("after", &last.name)]));
    Ok((rows, next))
}

fn entry(
    reader: &Reader,
    place: &Place,
    name: &[u8],
    metadata: &Metadata,
) -> hpf_format::Result<Markup> {
    let target = (metadata.kind() == Kind::Link).then(|| reader.read_link(name)).transpose()?;
    let file = reader.get(name);
    let download = link("download", place.path.as_str(), &[("entry", name)]);
    Ok(html! {
        div.heading {
            (trail(&place.path, Some(name)))
            @if file.is_ok() {
                a.button #download href=(download) { "Download" }
            }
        }
        section.card {
            (facts([
                target.map_or_else(|| ("Size", size(metadata.size())), |to| ("Links to", escape(&to).to_string())),
                ("Modified (UTC)", page::time(metadata.modified())),
                ("Mode", format!("{:04o}", metadata.mode())),
            ]))
        }
        @match file {
            Ok(file) => { @let len = file.metadata().size(); (page::preview(file, len, &download)) }
            Err(error) => { (page::failure(&unreadable(error))) }
        }
    })
}

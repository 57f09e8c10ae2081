//! The frame of every page, and the pieces that several pages use.

use std::io::Read;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;
use hpf_format::name::escape;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::place::{Place, link};
use crate::path::DfsPath;
use crate::{Error, SafeMode};

/// Rows in one page of a listing.
pub(super) const ROWS: usize = 200;

/// Bytes of a file that its page shows.
const PREVIEW_LEN: u64 = 64 << 10;

/// How a PNG, a JPEG and a GIF start. An SVG can hold a script, so it is shown as text.
const PICTURES: [&[u8]; 4] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tab {
    Overview,
    Files,
    Logs,
}

const TABS: [(Tab, &str, &str); 3] = [
    (Tab::Overview, "Overview", "/"),
    (Tab::Files, "Files", "/files"),
    (Tab::Logs, "Logs", "/logs"),
];

pub(super) fn frame(tab: Tab, safe_mode: &SafeMode, content: &Markup) -> Markup {
    let is_on = *safe_mode != SafeMode::Off;
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                (titled(TABS[tab as usize].1))
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
            }
            body {
                header {
                    a.brand href="/" { img src="/icon.svg" alt=""; "hpf " span { "dfs" } }
                    nav {
                        @for (other, label, href) in TABS {
                            a href=(href) aria-current=[(other == tab).then_some("page")] { (label) }
                        }
                    }
                    form method="post" action={ "/safe-mode/" (if is_on { "off" } else { "on" }) } {
                        button #safe-mode role="switch" aria-checked=(is_on) { "Safe mode" i {} }
                    }
                }
                main {
                    @if is_on {
                        p.notice.warn #safe-mode-notice {
                            strong { "Safe mode is " (safe_mode) ". " }
                            "Files can be read, but nothing is changed, copied or deleted."
                        }
                    }
                    (content)
                }
            }
        }
    }
}

/// A whole page that shows nothing of the cluster, and fetches nothing.
pub(super) fn refusal(error: &Error, style: &'static str) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                (titled("Refused"))
                style { (PreEscaped(style)) }
            }
            body { main { a.brand href="/" { "hpf " span { "dfs" } } (failure(error)) } }
        }
    }
}

/// What every page's head starts with.
fn titled(title: &str) -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        title { (title) " · hpf dfs" }
    }
}

pub(super) fn failure(error: &Error) -> Markup {
    html! { p.notice.bad { strong { (error) } @if let Some(hint) = error.hint() { br; (hint) } } }
}

/// `1,200`.
pub(super) fn number(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// To the second, in UTC. An entry's time can be anything.
pub(super) fn time(time: SystemTime) -> String {
    let year_9999 = SystemTime::UNIX_EPOCH + Duration::from_secs(253_370_764_800);
    if !(SystemTime::UNIX_EPOCH..year_9999).contains(&time) {
        return "out of range".into();
    }
    humantime::format_rfc3339_seconds(time).to_string().replace('T', " ").replace('Z', "")
}

/// Links to each folder on the way to `path`, and on to `entry` in the archive there.
pub(super) fn trail(path: &DfsPath, entry: Option<&[u8]>) -> Markup {
    fn steps(name: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut end = 0;
        let steps = name.split(|&byte| byte == b'/').map(move |last| {
            end += last.len() + 1;
            (&name[..end - 1], last)
        });
        steps.filter(|(_, last)| !last.is_empty())
    }
    let path = path.as_str();
    html! {
        h1.trail {
            a href="/files" { "Files" }
            @for (whole, last) in steps(path.as_bytes()) {
                @let page = if entry.is_some() && whole.len() == path.len() { "archive" } else { "files" };
                a href=(link(page, &path[..whole.len()], &[])) { (escape(last)) }
            }
            @for (whole, last) in steps(entry.unwrap_or_default()) {
                a href=(link("archive", path, &[("entry", whole)])) { (escape(last)) }
            }
        }
    }
}

/// Labelled values, side by side.
pub(super) fn facts<const N: usize>(facts: [(&str, String); N]) -> Markup {
    html! { dl.facts { @for (label, value) in facts { div { dt { (label) } dd { (value) } } } } }
}

/// One line of a listing.
pub(super) struct Row {
    /// `file`, `folder` or `link`.
    pub(super) kind: &'static str,
    pub(super) name: Vec<u8>,
    pub(super) href: String,
    pub(super) size: Option<u64>,
    pub(super) modified: Option<SystemTime>,
}

/// One page of the folder at the address `here`. A folder with more gets a way to jump to a name.
pub(super) fn listing(rows: &[Row], place: &Place, here: &str, next: Option<String>) -> Markup {
    let (page, query) = here.split_once('?').unwrap_or_default();
    html! {
        @if next.is_some() || place.after.is_some() || place.from.is_some() {
            form.jump action=(page) {
                input type="hidden" name="on" value=(query);
                input #from name="from" value=[&place.from] placeholder="A name, or its beginning" aria-label="Name";
                button.button { "Jump" }
            }
        }
        section.card {
            @if rows.is_empty() {
                p.empty { "Nothing is here." }
            } @else {
                table #listing {
                    thead { tr { th.wide { "Name" } th.figure { "Size" } th.figure { "Modified (UTC)" } } }
                    tbody {
                        @for row in rows {
                            tr {
                                td.wide { a class={ "name " (row.kind) } href=(row.href) { (escape(&row.name)) } }
                                td.figure { (row.size.map(size).unwrap_or_default()) }
                                td.figure.dim { (row.modified.map(time).unwrap_or_default()) }
                            }
                        }
                    }
                }
            }
        }
        @if let Some(next) = next { a.button #next href=(next) { "Next page" } }
    }
}

/// A file of `len` bytes if it is a picture, which is fetched from `download`, or its start if it is text.
pub(super) fn preview(file: impl Read, len: u64, download: &str) -> Markup {
    let mut bytes = Vec::new();
    let read = file.take(PREVIEW_LEN).read_to_end(&mut bytes);
    let is_a_picture = PICTURES.iter().any(|start| bytes.starts_with(start));
    html! {
        section.card {
            h2 { "Contents" @if len > PREVIEW_LEN && !is_a_picture { small { "the first " (size(PREVIEW_LEN)) } } }
            @if let Err(error) = read {
                p.empty { "It cannot be read: " (error) }
            } @else if len == 0 {
                p.empty { "The file is empty." }
            } @else if is_a_picture {
                img #picture src=(download) alt="The picture in this file";
            } @else if bytes.contains(&0) {
                p.empty { "This is not text. Download it to see it." }
            } @else {
                // A browser drops a line end that comes first in `pre`.
                pre #contents { "\n" (String::from_utf8_lossy(&bytes)) }
            }
        }
    }
}

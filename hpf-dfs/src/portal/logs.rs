//! The latest lines of a server's log. Data servers send theirs along, so a dead one's is here too.

use std::sync::Mutex;

use maud::{Markup, html};

use super::page;
use super::place::Place;
use crate::name_server::State;
use crate::server::Level;
use crate::util::lock;
use crate::{Error, ErrorKind, Presence, Result};

pub(super) fn render(state: &Mutex<State>, place: &Place) -> Result<Markup> {
    let (servers, lines) = {
        let state = lock(state);
        let lines = place.server.map_or_else(|| Some(state.log.after(0)), |id| state.log_of(id));
        (state.metrics().servers, lines)
    };
    let lines = lines.ok_or_else(|| Error::new(ErrorKind::NotFound, "there is no such server"))?;
    let current = |server| (place.server == server).then_some("page");
    Ok(html! {
        h1 { "Logs" }
        nav.pills {
            a href="/logs" aria-current=[current(None)] { "Name server" }
            @for status in servers.iter().filter(|status| status.presence != Presence::Missing) {
                a href={ "/logs?server=" (status.server.id) } aria-current=[current(Some(status.server.id))] {
                    (status.server.address)
                }
            }
        }
        section.card {
            table #log {
                thead { tr { th { "Time (UTC)" } th.wide { "Newest first" } } }
                tbody {
                    @for line in lines.iter().rev() {
                        tr.warning[line.level == Level::Warning] {
                            td.dim { (page::time(line.time())) }
                            td.wide { (line.text) }
                        }
                    }
                }
            }
        }
    })
}

//! The front page: totals, and each data server's health.

use std::time::Duration;

use hpf_format::name::escape;
use maud::{Markup, html};

use super::page::{facts, number, size};
use super::place::link;
use crate::{DataServerStatus, Health, Metrics, Presence};

pub(super) fn render(metrics: &Metrics) -> Markup {
    let count = |presence| metrics.servers.iter().filter(|it| it.presence == presence).count();
    let away = [Presence::Missing, Presence::Dead, Presence::Late].map(|it| (it, count(it)));
    let (tone, verdict) = verdict(metrics.health);
    let uptime = humantime::format_duration(Duration::from_secs(metrics.uptime_seconds));
    html! {
        h1 { "Cluster " code { (metrics.cluster) } }
        div.tiles {
            section.card.tile #stored {
                h2 { "Stored" }
                p.big { (size(metrics.bytes)) }
                p.dim { (counted(metrics.files, "file")) " in " (counted(metrics.folders, "folder")) }
            }
            section.card.tile #capacity {
                h2 { "Capacity" }
                p.big { (size(metrics.capacity)) }
                p.dim { (size(metrics.used)) " used, with replicas" }
            }
            section.card.tile #blocks {
                h2 { "Blocks" }
                p.big { (number(metrics.blocks)) }
                p class={ "state " (tone) } { (verdict) }
            }
            section.card.tile #alive {
                h2 { "Data servers" }
                p.big { (count(Presence::Alive)) " alive" }
                @for (presence, count) in away.iter().filter(|(_, count)| *count > 0) {
                    p class={ "state " (tone_of(*presence)) } { (count) " " (presence) }
                }
                @if !metrics.servers.is_empty() && count(Presence::Alive) == metrics.servers.len() {
                    p.state.good { "all reporting" }
                }
            }
        }
        @if !metrics.set_aside_logs.is_empty() {
            section.card #set-aside {
                p.state.warn { "Changes may be missing" }
                p { "These servers have set aside another log: " (metrics.set_aside_logs.join(", ")) }
            }
        }
        @if metrics.lost_files > 0 { (lost_files(metrics)) }
        section.card {
            h2 { "Data servers" }
            @if metrics.servers.is_empty() {
                p.empty { "None has reported. Start one with " code { "hpf dfs data-server" } "." }
            } @else {
                table #servers {
                    thead { tr {
                        th { "Address" } th { "Health" } th.wide { "Usage" } th.figure { "Used" }
                        th.figure { "Capacity" } th.figure { "Replicas" } th.figure { "Last heard" } th {}
                    } }
                    tbody { @for server in &metrics.servers { (server_row(server)) } }
                }
            }
        }
        section.card {
            h2 { "Blocks" }
            (facts([
                ("Under-replicated", number(metrics.health.under_replicated)),
                ("Lost", number(metrics.health.missing)),
                ("With a damaged replica", number(metrics.health.damaged)),
                ("Over-replicated", number(metrics.health.over_replicated)),
                ("Unknown, and kept", number(metrics.health.unknown)),
                ("Copies ordered", number(metrics.copies_ordered)),
            ]))
        }
        section.card {
            h2 { "Name server" }
            (facts([
                ("Version", metrics.version.clone()),
                ("Running for", uptime.to_string()),
                ("Block size", size(metrics.defaults.block_size)),
                ("Replication", metrics.defaults.replication.to_string()),
                ("Copies of its log", metrics.servers.iter().filter(|it| it.has_log).count().to_string()),
                ("Files being written", number(metrics.open_writes)),
            ]))
        }
    }
}

fn lost_files(metrics: &Metrics) -> Markup {
    let shown = metrics.lost_paths.len() as u64;
    html! {
        section.card #lost {
            h2 {
                "Files that have lost a block"
                @if shown < metrics.lost_files { small { (shown) " of " (number(metrics.lost_files)) } }
            }
            table { tbody {
                @for path in &metrics.lost_paths {
                    tr { td.wide { a.name.file href=(link("files", path, &[])) { (escape(path.as_bytes())) } } }
                }
            } }
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

fn tone_of(presence: Presence) -> &'static str {
    match presence {
        Presence::Alive => "good",
        Presence::Late => "warn",
        Presence::Dead | Presence::Missing => "bad",
    }
}

fn verdict(health: Health) -> (&'static str, String) {
    match health {
        Health { missing: count @ 1.., .. } => ("bad", format!("{} lost", number(count))),
        Health { under_replicated: count @ 1.., .. } => {
            ("warn", format!("{} under-replicated", number(count)))
        }
        _ => ("good", "all fully replicated".into()),
    }
}

fn server_row(status: &DataServerStatus) -> Markup {
    let percent = (100.0 * status.used as f64 / status.capacity.max(1) as f64).min(100.0);
    let silent = humantime::format_duration(Duration::from_secs(status.silent_ms / 1000));
    html! {
        tr.dead[!status.alive] {
            td { code { (status.server.address) } }
            td { span class={ "state " (tone_of(status.presence)) } { (status.presence) } }
            @if status.presence == Presence::Missing {
                td.wide colspan="6" { "It has not called since the name server started." }
            } @else {
                td.wide {
                    div.usage {
                        // The page's policy allows no inline style, so the width is an attribute.
                        svg.bar.high[percent >= 85.0] aria-hidden="true" {
                            rect width=(format!("{percent:.1}%")) height="100%" {}
                        }
                        span { (format!("{percent:.0}%")) }
                    }
                }
                td.figure { (size(status.used)) }
                td.figure { (size(status.capacity)) }
                td.figure { (number(status.replicas)) }
                td.figure.dim { (silent) " ago" }
                td { a href={ "/logs?server=" (status.server.id) } { "Log" } }
            }
        }
    }
}

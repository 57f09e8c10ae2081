//! Gives a copy every data file that a manifest names and that it lacks, several at a time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::thread;

use super::Item;
use crate::error::IgnoreDamage;
use crate::format::{FileId, LayerRef, Manifest};
use crate::io::ReadContext;
use crate::layer::{self, Layer};
use crate::store::FileInfo;
use crate::util::{in_parallel, worker_died};
use crate::{Archive, Error, ErrorKind, Event, Result};

/// Each holds a window of its source, and what the store buffers for one upload.
const MAX_FILES_AT_ONCE: usize = 8;

pub(super) struct Sender<'a> {
    pub(super) from: &'a Archive,
    pub(super) to: &'a Archive,
    pub(super) on_event: &'a mut dyn FnMut(Event<'_>),
    /// The files that are known to be sound in the copy, provided that they are there.
    pub(super) trusted: HashSet<FileId>,
    pub(super) files_sent: u64,
    pub(super) bytes_sent: u64,
}

/// What a manifest names, and what of that is yet to be dealt with.
#[derive(Default)]
pub(super) struct Plan {
    /// By layer: all the files that it needs, as far as they could be learned.
    pub(super) files: HashMap<FileId, Vec<FileId>>,
    /// Each with whether the copy has a file of its name and length, which only needs checking.
    pub(super) wanted: Vec<(Item, bool)>,
    /// The files that the source does not have sound, perhaps because they have expired.
    pub(super) failures: HashMap<FileId, Error>,
}

impl Sender<'_> {
    /// Trusts all that the copy's own newest manifest names.
    pub(super) fn trust(&mut self, committed: &Manifest) -> Result<()> {
        let context = ReadContext::for_checking(self.to);
        let files = in_parallel(self.to.concurrency(), &distinct_layers(committed), |layer| {
            layer::files_of(&context, layer).ignore_damage()
        })?;
        self.trusted.extend(files.into_iter().flatten().flatten());
        Ok(())
    }

    /// `present` lists the copy. A layer that it has whole is not opened in the source.
    pub(super) fn plan(
        &self,
        manifest: &Manifest,
        present: &BTreeMap<FileId, FileInfo>,
    ) -> Result<Plan> {
        let (from, to, trusted) = (self.from, self.to, &self.trusted);
        let has = |id, len| present.get(&id).is_some_and(|file| file.size == len);
        let survey = |layer: &&LayerRef| {
            if trusted.contains(&layer.id) && has(layer.id, layer.len) {
                let opened = Layer::open(&ReadContext::for_checking(to), layer);
                let items = opened.and_then(|layer| Item::all_of(&layer)).ignore_damage()?;
                let is_there = |it: &Item| trusted.contains(&it.id()) && has(it.id(), it.len());
                if let Some(items) = items.filter(|items| items.iter().all(is_there)) {
                    return Ok((items.iter().map(Item::id).collect(), Ok(Vec::new())));
                }
            }
            let opened = Layer::open(&ReadContext::for_checking(from), layer);
            let items = unless_damaged(opened.and_then(|layer| Item::all_of(&layer)))?;
            let listed = || layer.parts.iter().copied().chain([layer.id]).collect();
            let files =
                items.as_ref().map_or_else(|_| listed(), |it| it.iter().map(Item::id).collect());
            Ok::<_, Error>((files, items))
        };
        let layers = distinct_layers(manifest);
        let surveys = in_parallel(from.concurrency().max(to.concurrency()), &layers, survey)?;

        let (mut plan, mut seen) = (Plan::default(), HashSet::new());
        for (layer, (files, items)) in layers.iter().zip(surveys) {
            plan.files.insert(layer.id, files);
            match items {
                Ok(items) => {
                    let new = items.into_iter().filter(|item| seen.insert(item.id()));
                    let new = new.map(|item| (has(item.id(), item.len()), item));
                    let lacking = new.filter(|(has, item)| !(*has && trusted.contains(&item.id())));
                    plan.wanted.extend(lacking.map(|(has, item)| (item, has)));
                }
                Err(error) => drop(plan.failures.insert(layer.id, error)),
            }
        }
        Ok(plan)
    }

    /// Sends what `plan` wants, and adds to its failures.
    pub(super) fn send(&mut self, plan: &mut Plan) -> Result<()> {
        let (from, to, wanted) = (self.from, self.to, &plan.wanted);
        let (progress, advances) = crossbeam_channel::unbounded();
        let send_all = move || {
            // Progress is of no use once nobody hears of it.
            let advance = |len| progress.send(len).unwrap_or(());
            let threads = from.concurrency().max(to.concurrency()).min(MAX_FILES_AT_ONCE);
            in_parallel(threads, wanted, |(item, is_present)| {
                // What an earlier sync has left, no manifest vouches for.
                if *is_present && item.check(to).ignore_damage()?.is_some() {
                    advance(item.len());
                    return Ok(Ok(false));
                }
                unless_damaged(item.copy(from, to, &advance).map(|()| true))
            })
        };
        let (mut done, total) = (0, wanted.iter().map(|(item, _)| item.len()).sum());
        let outcomes = thread::scope(|scope| {
            let worker = thread::Builder::new().name("hpf".into()).spawn_scoped(scope, send_all);
            let worker = worker.map_err(|error| Error::io(to, "start a thread", error))?;
            for len in advances {
                done += len;
                (self.on_event)(Event::progress(done, total));
            }
            worker.join().map_err(|_| worker_died())?
        })?;

        for ((item, _), outcome) in wanted.iter().zip(outcomes) {
            match outcome {
                Ok(was_sent) => {
                    self.trusted.insert(item.id());
                    self.files_sent += u64::from(was_sent);
                    self.bytes_sent += u64::from(was_sent) * item.len();
                }
                Err(error) => drop(plan.failures.insert(item.id(), error)),
            }
        }
        Ok(())
    }
}

/// The newest first, since a sync has to start again if those expire before they are sent.
fn distinct_layers(manifest: &Manifest) -> Vec<&LayerRef> {
    let mut seen = HashSet::new();
    let layers: Vec<_> = manifest.stacks().flat_map(|(_, layers)| layers).collect();
    layers.into_iter().rev().filter(|layer| seen.insert(layer.id)).collect()
}

/// Sets damage apart from the errors that end a sync at once.
fn unless_damaged<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        result => Ok(result),
    }
}

//! Commits a generation beside any number of other writers, with no lock.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};

use super::manifests::{self, Known, Listing};
use super::{creation, expiry, retention, vanished};
use crate::error::IgnoreDamage;
use crate::format::{
    FileId, FileKind, Kept, MAX_LAYERS, MAX_LAYERS_IN_HISTORY, MAX_MANIFEST_LEN, Manifest,
    ManifestCopy, RECENT_COMMITS, VERSION, millis,
};
use crate::io::Uploads;
use crate::store::Published;
use crate::util::{in_parallel, random_u64};
use crate::{Archive, Cause, Changes, Error, ErrorKind, Operation, Result, Settings};

/// Each lost race means that another writer got in, so this is reached only by bad luck for long.
const MAX_ATTEMPTS: usize = 1000;
const MAX_SENDS: usize = 3;
/// The pauses after lost races, as multiples of an attempt's time, over and over. Writers that have
/// lost little stand back, which leaves few in each race, and those that have waited go at once.
const PAUSES: [u32; 8] = [8, 32, 16, 0, 0, 0, 0, 0];
/// A slow attempt counts as no longer than this.
const MAX_PAUSE_UNIT: Duration = Duration::from_millis(400);
/// How often a pause looks for an interrupt.
const TICK: Duration = Duration::from_millis(50);

/// The result of a call that changes an archive. Whatever it reports is durable.
#[derive(Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The generation that has the change.
    pub generation: u64,
    /// `false` if there was nothing to change, so that no generation was made.
    pub is_new: bool,
    /// The files and links that changed.
    pub changes: Changes,
    /// What failed without harming the commit, such as merging layers or deleting expired files.
    pub warnings: Vec<Error>,
}

impl Commit {
    pub(crate) fn unchanged(generation: u64) -> Self {
        Self { generation, is_new: false, changes: Changes::default(), warnings: Vec::new() }
    }
}

/// A manifest to publish, and at least those of the writer's own files that it names.
pub(crate) struct Proposal {
    pub(crate) manifest: Manifest,
    pub(crate) files: Vec<FileId>,
}

impl From<Manifest> for Proposal {
    fn from(manifest: Manifest) -> Self {
        Self { manifest, files: Vec::new() }
    }
}

impl Manifest {
    /// Generation 0 of a new archive.
    pub(crate) fn first(settings: Settings) -> Result<Self> {
        Ok(Self {
            version: VERSION,
            archive_id: random_u64()?,
            seed: random_u64()?,
            commit: random_u64()?,
            time: millis(SystemTime::now()),
            settings,
            ..Self::default()
        })
    }

    /// The next generation, with nothing changed yet.
    pub(crate) fn successor(&self, operation: Operation) -> Result<Self> {
        let ancestors = [self.commit].into_iter().chain(self.ancestors.iter().copied());
        let mut next = Self {
            version: VERSION,
            generation: self.generation + 1,
            time: millis(SystemTime::now()),
            operation,
            changes: Changes::default(),
            commit: random_u64()?,
            ancestors: ancestors.take(RECENT_COMMITS - 1).collect(),
            kept: self.history().collect(),
            message: String::new(),
            ..self.clone()
        };
        if self.is_copy() {
            next.lineage.fork(next.generation, next.commit);
        }
        Ok(next)
    }

    pub(crate) fn check_writable(&self, archive: &Archive) -> Result<()> {
        archive.refuse_bundle()?;
        self.check_features(archive)
    }

    /// Fails if a manifest that this version wrote in place of this one could lack something.
    pub(crate) fn check_features(&self, archive: &Archive) -> Result<()> {
        if self.write_features == 0 {
            return Ok(());
        }
        Err(Cause::UnknownFeatures {
            archive: archive.to_string(),
            features: self.write_features,
            to_write: true,
        }
        .into())
    }
}

/// Returns the newest manifest for a change to build on, or `None` if an archive can be made here.
pub(crate) fn open_or_vacant(archive: &Archive) -> Result<Option<Manifest>> {
    let (Some(newest), listing) = manifests::find_newest(archive)? else {
        let occupant = creation::occupant(archive)?;
        archive.refuse_bundle()?;
        return match occupant {
            creation::Occupant::Nothing => Ok(None),
            occupant => Err(occupant.error(archive)),
        };
    };
    archive.refuse_bundle()?;
    vanished::check(archive, &newest, &listing)?;
    // Without the second copy, a crash in the next commit would look like a lost manifest.
    if !listing.has_second_copies() || vanished::lacks_second_copy(&newest, &listing) {
        make_durable(archive, &newest)?;
    }
    Ok(Some(newest))
}

/// Returns the newest manifest, for a change to build on.
pub(crate) fn open(archive: &Archive) -> Result<Manifest> {
    open_or_vacant(archive)?.ok_or_else(|| creation::Occupant::Nothing.error(archive))
}

/// Commits what `propose` makes of the newest manifest, asking again after each lost race.
///
/// Returns the manifest that then stands. Whatever `uploads` holds that it does not name is deleted.
pub(crate) fn commit(
    uploads: &mut Uploads,
    mut base: Manifest,
    mut propose: impl FnMut(&Manifest, &mut Uploads) -> Result<Option<Proposal>>,
) -> Result<(Manifest, Commit)> {
    let archive = uploads.archive().clone();
    let mut rng = fastrand::Rng::with_seed(random_u64()?);
    for units in PAUSES.into_iter().cycle().take(MAX_ATTEMPTS) {
        let mut winner = None;
        let started = Instant::now();
        base.check_writable(&archive)?;
        archive.check_interrupt()?;
        uploads.observe(&base)?;
        let proposal = propose(&base, uploads).and_then(|mut proposal| {
            if let Some(Proposal { manifest, .. }) = &mut proposal {
                describe_history(&archive, &base, manifest)?;
                forget_deleted_stagings(&archive, &base, manifest)?;
            }
            Ok(proposal)
        });
        match proposal {
            Ok(Some(proposal)) => match try_commit(uploads, &base, proposal)? {
                Race::Won(committed) => return Ok(committed),
                Race::Lost(newest) => winner = Some(newest),
            },
            Ok(None) => {
                uploads.discard_after(0);
                make_durable(&archive, &base)?;
                let unchanged = Commit::unchanged(base.generation);
                return Ok((base, unchanged));
            }
            Err(error) if error.kind() == ErrorKind::Expired => {}
            // The next attempt makes those files again, or says what became of them.
            Err(error) if error.kind() == ErrorKind::Damaged && was_swept(uploads) => {}
            Err(error) => return Err(error),
        }
        base = match winner {
            Some((newest, listing)) if units == 0 => {
                vanished::check(&archive, &newest, &listing).map(|()| newest)?
            }
            _ => {
                let longest = started.elapsed().min(MAX_PAUSE_UNIT) * units;
                pause(&archive, longest.mul_f64(0.5 + rng.f64() / 2.0))?;
                manifests::newest(&archive)?
            }
        };
    }
    Err(Error::conflict(archive, "other writers committed first at every attempt")
        .with_hint("run it again when fewer writers are at work"))
}

/// Brings into `next` what format 1 leaves in the manifests of older generations. One that is
/// damaged stays where it is, in case it is put back.
pub(crate) fn describe_history(
    archive: &Archive,
    base: &Manifest,
    next: &mut Manifest,
) -> Result<()> {
    let undescribed = next.kept.iter().enumerate().filter(|(_, kept)| kept.state().is_none());
    let undescribed: Vec<_> = undescribed.map(|(place, kept)| (place, kept.clone())).collect();
    let read =
        |(_, kept): &(usize, Kept)| manifests::read_kept(archive, base, kept).ignore_damage();
    let manifests = in_parallel(archive.concurrency(), &undescribed, read)?;
    for ((place, _), manifest) in undescribed.into_iter().zip(manifests) {
        let ended = next.kept.get(place + 1).map_or(next.time, |later| later.time);
        let line = &mut next.kept[place];
        if base.version == 1 {
            retention::end_at(line, ended);
        }
        if let Some(manifest) = manifest {
            line.description = manifest.as_kept().description;
        }
    }
    Ok(())
}

/// Only a rows file that is still there could be committed again.
fn forget_deleted_stagings(archive: &Archive, base: &Manifest, next: &mut Manifest) -> Result<()> {
    if !base.staged.is_empty() {
        let files = archive.data_files()?.into_keys().filter(|file| file.kind == FileKind::Staged);
        let present: HashSet<_> = files.map(FileId::salt).collect();
        next.staged.retain(|salt| present.contains(salt));
    }
    Ok(())
}

/// Whether a compaction may have deleted files that this writer has yet to commit (rule 5).
fn was_swept(uploads: &Uploads) -> bool {
    manifests::newest(uploads.archive()).is_ok_and(|newest| uploads.check_floor(&newest).is_err())
}

#[cfg(feature = "testing")]
thread_local! {
    /// Set under a scheduler, where a sleeping thread would only hold up all the others.
    pub(crate) static SKIPS_PAUSES: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

fn pause(archive: &Archive, length: Duration) -> Result<()> {
    #[cfg(feature = "testing")]
    if SKIPS_PAUSES.get() {
        return Ok(());
    }
    let end = Instant::now() + length;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        archive.check_interrupt()?;
        std::thread::sleep(left.min(TICK));
    }
    Ok(())
}

#[allow(clippy::large_enum_variant, reason = "there is one for each attempt")]
enum Race<T> {
    Won(T),
    /// Another writer took the generation. With the newest manifest, and the listing that has it.
    Lost((Manifest, Listing)),
}

fn try_commit(
    uploads: &mut Uploads,
    base: &Manifest,
    proposal: Proposal,
) -> Result<Race<(Manifest, Commit)>> {
    let archive = uploads.archive().clone();
    let Proposal { manifest: mut next, files } = proposal;
    uploads.check_floor(base)?;
    let destroys_nothing = next.operation == Operation::Repair;
    // The base has been the newest for all the time that the proposal took.
    next.time = millis(SystemTime::now());
    if next.message.is_empty() {
        next.message = archive.message().into();
    }
    retention::end(base, &mut next);
    if !destroys_nothing {
        retention::apply(&mut next);
    }
    let bytes = next.encode();
    if bytes.len() as u64 > MAX_MANIFEST_LEN
        || next.layers.len() as u64 > MAX_LAYERS
        || next.stacks().map(|(_, layers)| layers.len()).sum::<usize>() > MAX_LAYERS_IN_HISTORY
    {
        return Err(Cause::HistoryFull { archive: archive.to_string() }.into());
    }

    archive.check_interrupt()?;
    let outcome = publish(&archive, &next, &bytes);
    let may_be_named = match &outcome {
        Ok(race) => matches!(race, Race::Won(_)),
        Err(error) => error.kind() == ErrorKind::OutcomeUnknown,
    };
    if may_be_named {
        uploads.release(&files);
    }
    let Won { listing, is_durable } = match outcome? {
        Race::Won(won) => won,
        Race::Lost(newest) => return Ok(Race::Lost(newest)),
    };

    let mut warnings = Vec::new();
    match write_second_copy(&archive, next.generation, &bytes) {
        Ok(()) if destroys_nothing => {}
        Ok(()) => warnings.extend(expiry::expire(&archive, &next, Some(base), &listing).err()),
        Err(error) if !is_durable => return Err(outcome_unknown(&archive, &next, error)),
        // A later commit may have cleared the draft away, and has then made a copy of its own.
        Err(_)
            if manifests::newest(&archive)
                .is_ok_and(|newest| newest.generation > next.generation) => {}
        Err(error) => warnings.push(error),
    }
    uploads.discard_after(0);
    let commit =
        Commit { generation: next.generation, is_new: true, changes: next.changes, warnings };
    Ok(Race::Won((next, commit)))
}

struct Won {
    listing: Listing,
    /// Whether the store confirmed the write, as opposed to merely showing it.
    is_durable: bool,
}

/// Sends the manifest, and lets the archive rather than the reply say who won (rule 2).
fn publish(archive: &Archive, next: &Manifest, bytes: &[u8]) -> Result<Race<Won>> {
    let path = ManifestCopy::First.path(next.generation);
    let (mut may_have_landed, mut is_durable) = (false, false);
    let mut cause = archive.damaged(&path, "vanished just after it was written");
    for _ in 0..MAX_SENDS {
        let reply = archive.store().publish(&path, bytes);
        may_have_landed |= reply.is_ok();
        let mut known = Known::Nothing;
        match reply {
            Ok(Published::Created) => (is_durable, known) = (true, Known::Created(next)),
            Ok(Published::Exists) => {}
            Ok(Published::Unconfirmed(error)) | Err(error) => {
                cause = archive.io(&path, "create", error);
            }
        }
        match manifests::find_newest_with(archive, known) {
            Ok((Some(newest), listing)) if newest.generation >= next.generation => {
                return match newest.known_commit(next.generation) {
                    Some(commit) if commit == next.commit => {
                        Ok(Race::Won(Won { listing, is_durable }))
                    }
                    // It took a number that had expired, where it could hide a lost manifest.
                    Some(_) if is_durable => {
                        archive.delete(&path).map(|()| Race::Lost((newest, listing)))
                    }
                    Some(_) => Ok(Race::Lost((newest, listing))),
                    None if !may_have_landed => Ok(Race::Lost((newest, listing))),
                    None => {
                        let cause = Error::conflict(
                            "the writer stalled",
                            "too many other commits followed",
                        );
                        Err(outcome_unknown(archive, next, cause))
                    }
                };
            }
            Ok(_) => {}
            Err(error) => cause = error,
        }
        if !may_have_landed {
            return Err(cause);
        }
    }
    Err(outcome_unknown(archive, next, cause))
}

/// Rule 6: with two copies, losing one file cannot roll the archive back.
pub(crate) fn write_second_copy(archive: &Archive, generation: u64, bytes: &[u8]) -> Result<()> {
    let (path, mut sends) = (ManifestCopy::Second.path(generation), 1);
    loop {
        match archive.store().publish(&path, bytes) {
            Ok(Published::Created | Published::Exists) => return Ok(()),
            // A reply was lost, or a later commit's expiry cleared the draft away.
            Ok(Published::Unconfirmed(_)) if sends < MAX_SENDS => sends += 1,
            Ok(Published::Unconfirmed(error)) | Err(error) => {
                return Err(archive.io(&path, "create", error));
            }
        }
    }
}

/// Lets a caller rely on a manifest that it has only read. Its writer may have been killed when
/// it was visible but not yet synced, and a power cut would then take it back.
pub(crate) fn make_durable(archive: &Archive, manifest: &Manifest) -> Result<()> {
    write_second_copy(archive, manifest.generation, &bytes_of(archive, manifest))
}

/// Only a commit moves an archive to the present format, so an older manifest is copied as it is.
pub(crate) fn bytes_of(archive: &Archive, manifest: &Manifest) -> Vec<u8> {
    let stored = |copy: ManifestCopy| {
        let bytes = archive.store().read(&copy.path(manifest.generation), MAX_MANIFEST_LEN).ok()?;
        (Manifest::decode(&bytes).as_ref() == Ok(manifest)).then_some(bytes)
    };
    let older =
        (manifest.version < VERSION).then(|| ManifestCopy::BOTH.into_iter().find_map(stored));
    older.flatten().unwrap_or_else(|| manifest.encode())
}

fn outcome_unknown(archive: &Archive, next: &Manifest, source: Error) -> Error {
    Cause::OutcomeUnknown { archive: archive.to_string(), generation: next.generation, source }
        .into()
}

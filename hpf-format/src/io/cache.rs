//! Keeps the pieces of files that were used last, in bounded memory.
//!
//! Files never change, so no piece goes stale.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::pieces::{Piece, Pieces};
use crate::format::FileId;

/// The bound on each half of a cache. Tests see pieces dropped after only a few.
const HALF: usize = if cfg!(test) { 4 << 10 } else { 32 << 20 };

#[derive(Default)]
pub(crate) struct Cache(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// When this half is full it becomes the other, and what was there is dropped.
    recent: Pieces,
    older: Pieces,
    held: Vec<Weak<Pieces>>,
}

/// Keeps some pieces in a cache, however busy that is, until it is dropped.
#[derive(Default)]
#[must_use]
pub(crate) struct FetchGuard {
    _pieces: Option<Arc<Pieces>>,
}

impl Cache {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A piece that has all of `range`.
    pub(crate) fn get(&self, file: FileId, range: &Range<u64>) -> Option<Piece> {
        let within = |pieces: &Pieces| {
            pieces.before(file, range.start).filter(|piece| piece.end() >= range.end)
        };
        let mut contents = self.contents();
        let held = contents.held.iter().find_map(|held| within(&*held.upgrade()?));
        held.or_else(|| within(&contents.recent)).or_else(|| {
            let piece = within(&contents.older)?;
            contents.insert(file, piece.clone());
            Some(piece)
        })
    }

    /// Of the pieces that start by `offset`, the one that reaches furthest.
    pub(crate) fn before(&self, file: FileId, offset: u64) -> Option<Piece> {
        let contents = self.contents();
        let halves = [&contents.older, &contents.recent];
        halves.into_iter().filter_map(|half| half.before(file, offset)).max_by_key(Piece::end)
    }

    pub(crate) fn insert(&self, file: FileId, piece: Piece) {
        self.contents().insert(file, piece);
    }

    pub(crate) fn clear(&self) {
        let mut contents = self.contents();
        (contents.recent, contents.older) = Default::default();
    }

    pub(crate) fn extend(&self, pieces: Pieces) {
        let mut contents = self.contents();
        pieces.into_each().for_each(|(file, piece)| contents.insert(file, piece));
    }

    /// Lends `pieces` to all readers. They count against the caller's memory, not the cache's.
    pub(crate) fn hold(&self, pieces: Pieces) -> FetchGuard {
        if pieces.memory() == 0 {
            return FetchGuard::default();
        }
        let (pieces, mut contents) = (Arc::new(pieces), self.contents());
        contents.held.retain(|held| held.strong_count() > 0);
        contents.held.push(Arc::downgrade(&pieces));
        FetchGuard { _pieces: Some(pieces) }
    }
}

impl Contents {
    fn insert(&mut self, file: FileId, piece: Piece) {
        if self.recent.memory() + piece.bytes.len() > HALF {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(file, piece.start, piece.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::FileKind;

    const FILE: FileId = FileId { kind: FileKind::Layer, stamp: 0, writer: 0, sequence: 0 };

    fn piece(range: Range<u64>) -> Piece {
        Piece { start: range.start, bytes: range.map(|at| (at % 251) as u8).collect() }
    }

    #[test]
    fn a_cache_gives_the_right_bytes_and_stays_within_its_bound() {
        let (cache, mut rng) = (Cache::default(), fastrand::Rng::with_seed(1));
        let mut range = |len| {
            let start = rng.u64(..20_000);
            start..start + rng.u64(1..len)
        };
        let mut hits = 0;
        for _ in 0..5000 {
            let (new, wanted) = (range(1000), range(100));
            cache.insert(FILE, piece(new.clone()));
            assert!(cache.get(FILE, &new).is_some());
            assert!(cache.get(FileId { sequence: 1, ..FILE }, &new).is_none());
            if let Some(found) = cache.get(FILE, &wanted) {
                assert_eq!(found.get(&wanted).unwrap(), piece(wanted).bytes);
                hits += 1;
            }
            let contents = cache.contents();
            assert!(contents.recent.memory() + contents.older.memory() <= 2 * (HALF + 128));
        }
        assert!(hits > 500, "{hits}");
    }

    #[test]
    fn held_pieces_outlast_any_number_of_others() {
        let (cache, mut pieces) = (Cache::default(), Pieces::default());
        pieces.insert(FILE, 0, piece(0..10).bytes);
        let held = cache.hold(pieces);
        (1..100).for_each(|at| cache.insert(FILE, piece(1000 * at..1000 * at + 900)));
        assert!(cache.get(FILE, &(0..10)).is_some());
        drop(held);
        assert!(cache.get(FILE, &(0..10)).is_none());
    }
}

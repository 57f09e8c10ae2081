//! What a repair reports.

use std::fmt;

use crate::name::escape;

/// Something that [`Archive::repair`](crate::Archive::repair) did or could not do. Its `Display` is one line for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RepairNote {
    /// A damaged file is no longer needed. It stays on disk until a later compaction.
    #[non_exhaustive]
    Replaced {
        /// Its path within the archive.
        path: String,
    },
    /// A damaged or missing file has been put back as it was written.
    #[non_exhaustive]
    Restored {
        /// Its path within the archive.
        path: String,
    },
    /// A damaged entry has been taken from the copy.
    #[non_exhaustive]
    RestoredEntry {
        /// Its name.
        name: Vec<u8>,
    },
    /// No manifest is left, so the copy's is used. Whatever was committed after the last sync is undone.
    #[non_exhaustive]
    AsOfCopy {
        /// The copy's generation.
        generation: u64,
    },
    /// An entry's bytes are gone, and it is now marked as removed.
    #[non_exhaustive]
    LostEntry {
        /// Its name.
        name: Vec<u8>,
        /// `false` if this is a version that only the history had.
        is_current: bool,
    },
    /// Some of the losses already reported are from a tagged generation.
    #[non_exhaustive]
    IncompleteTag {
        /// The tag.
        tag: String,
        /// How many files and links it now lacks.
        lost: u64,
    },
    /// No copy of an older generation's manifest is left, so it has been dropped from the history.
    #[non_exhaustive]
    LostGeneration {
        /// Its number.
        generation: u64,
        /// The tags that went with it.
        tags: Vec<String>,
    },
    /// Both a layer and some of its parts were damaged, so what it held is not fully known.
    ///
    /// Entries may be missing, and removed names or older versions may be back.
    #[non_exhaustive]
    Inexact {
        /// The layer's path within the archive.
        path: String,
    },
    /// No copy of the newest manifest is left, so the newest state that the data files show is
    /// used. Later changes are lost, and names that they removed are back.
    #[non_exhaustive]
    Recovered {
        /// The generation of that state; `None` if it was pieced together from every part.
        as_of: Option<u64>,
        /// How many parts with no layer left had their entries put on top of that state.
        replayed_parts: u64,
        /// `false` if the history and the tags are gone too, and the settings are the defaults.
        has_history: bool,
    },
}

impl RepairNote {
    /// Whether this tells of something more that is, or may be, lost.
    pub fn is_loss(&self) -> bool {
        !matches!(
            self,
            Self::Replaced { .. }
                | Self::Restored { .. }
                | Self::RestoredEntry { .. }
                | Self::IncompleteTag { .. }
        )
    }
}

impl fmt::Display for RepairNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DOUBT: &str =
            "entries may be missing, and removed names or older versions may be back";
        match self {
            Self::Replaced { path } => write!(f, "replaced damaged file: {path}"),
            Self::Restored { path } => write!(f, "put back damaged file: {path}"),
            Self::RestoredEntry { name } => write!(f, "put back damaged entry: {}", escape(name)),
            Self::AsOfCopy { generation } => write!(
                f,
                "lost every manifest; went back to the copy's generation {generation}: if any commit \
                 followed that, {DOUBT}, erased ones too"
            ),
            Self::LostEntry { name, is_current: true } => write!(f, "lost entry: {}", escape(name)),
            Self::LostEntry { name, is_current: false } => {
                write!(f, "lost older version: {}", escape(name))
            }
            Self::IncompleteTag { tag, lost } => {
                write!(f, "tag `{}` now lacks {lost} of its entries", escape(tag.as_bytes()))
            }
            Self::LostGeneration { generation, tags } => {
                write!(f, "lost generation: {generation}")?;
                tags.iter()
                    .try_for_each(|tag| write!(f, ", with its tag `{}`", escape(tag.as_bytes())))
            }
            Self::Inexact { path } => write!(f, "rebuilt {path} from damaged parts: {DOUBT}"),
            Self::Recovered { as_of, replayed_parts, has_history } => {
                f.write_str(if *has_history {
                    "lost the newest manifest"
                } else {
                    "lost every manifest, and so the history, the tags and the settings"
                })?;
                let Some(generation) = as_of else {
                    return write!(
                        f,
                        "; no layer is left, so the archive was rebuilt from its parts: {DOUBT}"
                    );
                };
                write!(f, "; the archive was rebuilt from the files of generation {generation}")?;
                if *replayed_parts > 0 {
                    return write!(f, ", and from the parts written later: {DOUBT}");
                }
                write!(f, ": if that was not the last successful commit, {DOUBT}")
            }
        }
    }
}

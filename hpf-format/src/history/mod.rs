//! Generations: finding the newest, committing the next, and letting old ones go.
//!
//! `spec/commits.md` states the protocol, and the code here names its rules by number.

mod at;
pub(crate) mod commit;
pub(crate) mod creation;
pub(crate) mod expiry;
mod log;
pub(crate) mod manifests;
pub(crate) mod retention;
mod tags;
pub(crate) mod vanished;

pub use at::At;
pub use commit::Commit;
pub(crate) use commit::Proposal;
pub(crate) use creation::{Creation, Occupant};
pub use log::Generation;
pub(crate) use manifests::Listing;
pub(crate) use vanished::lacks_second_copy;

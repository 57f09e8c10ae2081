//! Whole jobs, each built from the layers below.

pub(crate) mod compact;
pub(crate) mod copy;
pub(crate) mod erase;
pub(crate) mod event;
pub(crate) mod extract;
pub(crate) mod pack;
mod rename;
pub(crate) mod repair;
pub(crate) mod repair_note;
mod restore;
mod sweep;
pub(crate) mod verify;

//! Gets at the bytes of inputs: files, folders and streams, here or in a store, compressed or not.

mod ahead;
mod blob;
mod codec;
mod exact;
mod input;
mod nested;
mod pieces;

pub(crate) use ahead::{ReadAhead, fill};
pub(crate) use blob::{Blob, Progress, Window};
pub(crate) use codec::{Codec, Decoder, Frames};
pub(crate) use exact::Exact;
pub use input::Input;
pub(crate) use input::{Folder, Opened};

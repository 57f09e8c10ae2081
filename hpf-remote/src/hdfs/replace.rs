//! Writes a file under a temporary name, and renames it over its path once it is whole.

use std::io;
use std::sync::Arc;

use hpf_format::store::{Audience, NewFile};

use super::folders::{Folders, Readers};
use super::write::Output;
use crate::blocking::{self, ProcessBound, block_on};
use crate::config::Interrupt;

pub(super) struct Replacement {
    output: ProcessBound<Output>,
    folders: Arc<Folders>,
    draft: String,
    path: String,
    is_private: bool,
}

impl Replacement {
    pub(super) fn start(
        folders: &Arc<Folders>,
        path: String,
        audience: &Audience,
        interrupt: Interrupt,
    ) -> io::Result<Self> {
        let draft = blocking::draft_of(&path)?;
        let output = ProcessBound::new(Output::create(
            folders.clone(),
            draft.clone(),
            Readers::Owner,
            interrupt,
        )?);
        Ok(Self {
            output,
            folders: folders.clone(),
            draft,
            path,
            is_private: *audience != Audience::Everyone,
        })
    }
}

impl NewFile for Replacement {
    fn write_record(&mut self, record: &[u8]) -> io::Result<()> {
        self.output.get_mut()?.write(record)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let (output, cluster) = (self.output.get_mut()?, &self.folders.cluster);
        // Only finishing opens it to those who may read the folder.
        if self.is_private { output.close() } else { output.finish() }?;
        let client = block_on(cluster.client())?;
        block_on(cluster.call(client.rename(&self.draft, &self.path, true)))
    }
}

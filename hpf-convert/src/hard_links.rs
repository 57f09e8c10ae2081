//! Remembers the name under which each file that has several was first given out.

use hpf_format::{Archive, Node, Result, SpillLog, SpillMap};

pub(crate) struct FirstNames {
    positions: SpillMap<1>,
    names: SpillLog,
}

impl FirstNames {
    pub(crate) fn new(archive: &Archive) -> Self {
        Self { positions: archive.spill_map(), names: archive.spill_log() }
    }

    pub(crate) fn get(&self, node: &Node) -> Result<Option<Vec<u8>>> {
        let Some(id) = node.file_id() else { return Ok(None) };
        let Some([position]) = self.positions.get(&id.to_le_bytes())? else { return Ok(None) };
        let mut name = Vec::new();
        self.names.read(position, &mut name).map(|_| Some(name))
    }

    pub(crate) fn insert(&mut self, node: &Node) -> Result<()> {
        let Some(id) = node.file_id() else { return Ok(()) };
        self.positions.insert(&id.to_le_bytes(), [self.names.push(node.name())?])
    }
}

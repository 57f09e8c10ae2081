//! The base of `hpf.Reader`. Gets are defined here, so that no Python code lies in their way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hpf_format::{ErrorKind, Kind, Node, Result};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::contents;
use crate::errors::{is_missing, raise, raise_for};
use crate::file::File;
use crate::location::Location;
use crate::metadata::{Stat, stat};
use crate::names::{self, Name};
use crate::opened::{Opened, Ticket};
use crate::shared::{Shared, State};

/// Names that `get_many` takes at once.
const BATCH: usize = 2048;

/// A batch of `items()` also ends at this size.
const BATCH_BYTES: u64 = 16 << 20;

/// Where files are smaller than this on average, copying each costs less than planning not to.
const TINY: u64 = 256;

#[pyclass(module = "hpf._native", frozen, subclass, mapping)]
pub(crate) struct Reader {
    opened: Shared<Opened>,
    /// How many loops over the reader are under way. It does not move on by itself during one.
    loops: AtomicUsize,
}

impl Reader {
    /// Runs `job`, and again on the newest generation if the reader follows and its own expired.
    fn attempt<T>(
        &self,
        py: Python<'_>,
        mut job: impl FnMut(&Arc<Opened>) -> PyResult<Result<T>>,
    ) -> PyResult<Result<T>> {
        loop {
            let opened = self.opened.get(py)?;
            match job(&opened)? {
                Err(error)
                    if error.kind() == ErrorKind::Expired && self.loops.load(Relaxed) == 0 =>
                {
                    let recover = if opened.follows {
                        hpf_format::Reader::recover
                    } else {
                        hpf_format::Reader::reopen
                    };
                    match py.detach(|| opened.moved(|reader| recover(reader, error))) {
                        Ok((newest, ())) => self.opened.replace(py, newest),
                        Err(error) => return Ok(Err(error)),
                    }
                    py.check_signals()?;
                }
                result => return Ok(result),
            }
        }
    }

    /// [`Self::attempt`], for a job that needs no GIL.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: impl Fn(&hpf_format::Reader) -> Result<T> + Sync,
    ) -> PyResult<Result<T>> {
        self.attempt(py, |opened| Ok(py.detach(|| job(&opened.reader))))
    }

    #[inline]
    fn content<'py>(&self, py: Python<'py>, name: &[u8]) -> PyResult<Result<Bound<'py, PyBytes>>> {
        self.attempt(py, |opened| {
            let located = opened.reader.locate(name);
            match if located.is_at_hand() { located.fetch() } else { py.detach(|| located.fetch()) }
            {
                Ok(file) => contents::read(py, &file),
                Err(error) => Ok(Err(error)),
            }
        })
    }
}

/// Appends the contents of `batch` to `found`, up to the first that fails.
fn get_batch<'py>(
    py: Python<'py>,
    reader: &hpf_format::Reader,
    batch: &[Bound<'py, PyAny>],
    found: &mut Vec<Bound<'py, PyBytes>>,
) -> PyResult<Result<()>> {
    let mut names = Vec::with_capacity(batch.len());
    for name in batch {
        names.push(Name::of(name)?);
    }
    if reader.content_bytes() < TINY * reader.len() {
        let mut all = Vec::with_capacity(batch.len());
        let result = py
            .detach(|| reader.get_many(&names).try_for_each(|bytes| bytes.map(|it| all.push(it))));
        for bytes in all {
            found.push(contents::copy(py, &bytes)?);
        }
        return Ok(result);
    }
    contents::read_all(py, reader.fetch_many(&names), |_, bytes| {
        found.push(bytes);
        Ok(())
    })
}

/// As many names from `start` on as make one batch.
fn page_of_files(reader: &hpf_format::Reader, start: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (tree, mut names, mut size) = (reader.tree(), Vec::new(), 0);
    for file in tree.resolve_links(tree.files(b"", None, start)?.take(BATCH)) {
        let (node, metadata) = file?;
        names.push(node.name().to_vec());
        size += metadata.map_or(0, |it| it.size());
        if size >= BATCH_BYTES {
            break;
        }
    }
    Ok(names)
}

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self { opened: Shared::new(State::Closed), loops: 0.into() }
    }

    fn __getitem__<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        self.content(name.py(), Name::of(name)?.as_ref())?.map_err(|error| raise_for(name, error))
    }

    /// The bytes of a file, as `reader[name]` gives them.
    fn get_bytes<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        self.__getitem__(name)
    }

    /// The bytes of a file, or `default` if there is none. Damage still raises.
    #[pyo3(signature = (name, default = None))]
    fn get<'py>(
        &self,
        name: &Bound<'py, PyAny>,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, name) = (name.py(), Name::of(name)?);
        match self.content(py, name.as_ref())? {
            Ok(content) => Ok(Some(content.into_any())),
            Err(error) if is_missing(&error, name.as_ref()) => Ok(default),
            Err(error) => Err(raise(error)),
        }
    }

    /// The bytes of each file in turn. This is much faster than one get after another.
    fn get_many<'py>(&self, names: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        names::refuse_single(names)?;
        let py = names.py();
        let (mut rest, mut taken, mut found) = (names.try_iter()?.fuse(), Vec::new(), Vec::new());
        let result = self.attempt(py, |opened| {
            // After an expiry it starts over, so that all the files are of one generation.
            found.clear();
            loop {
                for name in rest.by_ref().take(BATCH) {
                    taken.push(name?);
                }
                let batch = &taken[found.len()..taken.len().min(found.len() + BATCH)];
                let result = get_batch(py, &opened.reader, batch, &mut found)?;
                if result.is_err() || batch.len() < BATCH {
                    return Ok(result);
                }
                py.check_signals()?;
            }
        });
        result?.map_err(|error| raise_for(&taken[found.len()], error))?;
        PyList::new(py, found)
    }

    fn __contains__(&self, name: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, name) = (name.py(), Name::of(name)?);
        let file = self.run(py, |reader| reader.tree().resolve(&name))?;
        Ok(file.map_err(raise)?.is_some())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let count = |opened: &Arc<Opened>| match opened.len.get() {
            Some(&len) => Ok(len),
            None => {
                let len = py.detach(|| opened.reader.tree().count_files())?;
                Ok(*opened.len.get_or_init(|| len))
            }
        };
        Ok(self.attempt(py, |opened| Ok(count(opened)))?.map_err(raise)? as usize)
    }

    /// Keeps a table of all names in memory, so that a get from a remote store is one request.
    fn preload(&self, py: Python<'_>) -> PyResult<()> {
        self.run(py, hpf_format::Reader::preload)?.map_err(raise)
    }

    /// Moves to the newest generation, and says whether that is another one.
    fn refresh(&self, py: Python<'_>) -> PyResult<bool> {
        let opened = self.opened.get(py)?;
        let (newest, has_moved) =
            py.detach(|| opened.moved(hpf_format::Reader::refresh)).map_err(raise)?;
        if has_moved {
            self.opened.replace(py, newest);
        }
        Ok(has_moved)
    }

    /// The number of the generation being read.
    #[getter]
    fn generation(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.opened.get(py)?.reader.generation())
    }

    /// Lets go of the archive. Files that are open stay readable.
    fn close(&self, py: Python<'_>) {
        self.opened.set(py, State::Closed);
    }

    fn _start(&self, py: Python<'_>, location: Location, at: Option<&str>) -> PyResult<()> {
        self.opened.set(py, State::open(py.detach(|| Opened::new(location, at)).map_err(raise)?));
        Ok(())
    }

    fn _begin_loop(&self) {
        self.loops.fetch_add(1, Relaxed);
    }

    fn _end_loop(&self) {
        self.loops.fetch_sub(1, Relaxed);
    }

    fn _ticket(&self, py: Python<'_>) -> PyResult<(Vec<u8>, bool)> {
        self.opened.ticket(py).map(|(_, ticket, follows)| (ticket, follows))
    }

    fn _resume(&self, py: Python<'_>, ticket: Ticket) {
        self.opened.set(py, State::Pending(ticket));
    }

    fn _file(&self, name: &Bound<'_, PyAny>) -> PyResult<File> {
        let (py, bytes) = (name.py(), Name::of(name)?);
        let open = |opened: &Arc<Opened>| {
            Ok(File::new(py.detach(|| opened.reader.get(&bytes))?, opened.clone()))
        };
        self.attempt(py, |opened| Ok(open(opened)))?.map_err(|error| raise_for(name, error))
    }

    /// An entry's own metadata, with the target if it is a link.
    fn _entry<'py>(
        &self,
        name: &Bound<'py, PyAny>,
    ) -> PyResult<(Stat, Option<Bound<'py, PyString>>)> {
        let (py, bytes) = (name.py(), Name::of(name)?);
        let entry = self.run(py, |reader| {
            let metadata = reader.metadata(&bytes)?;
            let target = (metadata.kind() == Kind::Link).then(|| reader.read_link(&bytes));
            let node = reader.tree().walk(&bytes, Some(0))?.next().transpose()?;
            Ok((stat(Some(&metadata), node.as_ref()), target.transpose()?))
        });
        let (stat, target) = entry?.map_err(|error| raise_for(name, error))?;
        Ok((stat, target.map(|target| names::decode(py, &target)).transpose()?))
    }

    /// The next names of files from `start` on, with their bytes.
    fn _items<'py>(
        &self,
        start: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<(Bound<'py, PyString>, Bound<'py, PyBytes>)>> {
        let (py, start, mut found) = (start.py(), Name::of(start)?, Vec::new());
        let read = self.attempt(py, |opened| {
            found.clear();
            let page = match py.detach(|| page_of_files(&opened.reader, start.as_ref())) {
                Ok(page) => page,
                Err(error) => return Ok(Err(error)),
            };
            contents::read_all(py, opened.reader.fetch_many(&page), |file, bytes| {
                names::decode(py, file.name()).map(|name| found.push((name, bytes)))
            })
        })?;
        // What came before a damaged file is given first. The next page then starts with that.
        read.or_else(|error| if found.is_empty() { Err(raise(error)) } else { Ok(()) })?;
        Ok(found)
    }

    /// The next names of files under `prefix`, from `start` on.
    fn _names<'py>(
        &self,
        prefix: &Bound<'py, PyAny>,
        start: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyString>>> {
        let (py, prefix, start) = (prefix.py(), Name::of(prefix)?, Name::of(start)?);
        let page = self.run(py, |reader| {
            reader
                .tree()
                .files(prefix.as_ref(), None, start.as_ref())?
                .take(BATCH)
                .collect::<Result<Vec<_>>>()
        });
        page?.map_err(raise)?.iter().map(|file| names::decode(py, file.name())).collect()
    }

    /// The folder at `path`, or else the file that it leads to.
    fn _stat(&self, path: &Bound<'_, PyAny>) -> PyResult<Option<Stat>> {
        let (py, path) = (path.py(), Name::of(path)?);
        let find = |reader: &hpf_format::Reader| match reader.tree().get(&path)? {
            Some(node) if node.kind() == Kind::Folder => {
                Ok(Some(stat(node.metadata(), Some(&node))))
            }
            node => Ok(reader.tree().resolve(&path)?.map(|file| stat(Some(&file), node.as_ref()))),
        };
        self.run(py, find)?.map_err(raise)
    }

    fn _children<'py>(
        &self,
        folder: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<(Bound<'py, PyString>, Stat)>> {
        let (py, folder) = (folder.py(), Name::of(folder)?);
        let children = self.run(py, |reader| {
            let children = reader.tree().children(&folder, "")?;
            let children = children.filter(|child| !child.as_ref().is_ok_and(Node::is_shadowed));
            reader.tree().resolve_links(children).collect::<Result<Vec<_>>>()
        });
        let mut children = children?.map_err(raise)?;
        children.sort_by(|(a, _), (b, _)| a.name().cmp(b.name()));
        children
            .iter()
            .map(|(child, it)| {
                Ok((names::decode(py, child.name())?, stat(it.as_ref(), Some(child))))
            })
            .collect()
    }
}

//! What the name server and the data server have in common: a locked folder, a guarded socket,
//! a log, and threads of which any one's failure ends the server.

mod caller;
pub(crate) mod following;
mod guard;
mod http;
mod log;
pub(crate) mod reports;

use std::fs::{self, File, TryLockError};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use backon::{BlockingRetryable, ConstantBuilder};
pub(crate) use http::{Peer, Upload, blocking};
pub(crate) use log::{Level, Line, Lines, Log};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::client::{check_address, check_time};
use crate::state::sync_folder;
use crate::{Error, ErrorKind, Result, Token};

/// Where a server keeps its state, and whom it listens to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The server's own folder, which is made if it is missing.
    pub folder: PathBuf,
    /// `HOST:PORT`, where port 0 takes any free one. All but loopback need a token.
    pub listen: String,
    /// The secret that every request must then carry. Without one, only this user and root are served.
    pub token: Option<Token>,
    /// How long a client may stall within a request, or idle between two; 30 s by default.
    pub request_timeout: Duration,
}

impl ServerOptions {
    /// The options for a server with no token.
    pub fn new(folder: impl Into<PathBuf>, listen: impl Into<String>) -> Self {
        let (folder, listen) = (folder.into(), listen.into());
        Self { folder, listen, token: None, request_timeout: Duration::from_secs(30) }
    }
}

/// A server that has its folder and its socket.
pub(crate) struct Base {
    pub(crate) options: ServerOptions,
    pub(crate) address: SocketAddr,
    pub(crate) log: Log,
    listener: TcpListener,
    _lock: File,
    failures: (mpsc::Sender<Error>, mpsc::Receiver<Error>),
}

impl Base {
    /// `role` is the server's kind, such as `name server`.
    pub(crate) fn claim(options: ServerOptions, role: &'static str) -> Result<Self> {
        check_time("the request timeout", options.request_timeout)?;
        let listen = check_address(&options.listen)?;
        let failed = |error| {
            Error::new(ErrorKind::Io, format_args!("cannot listen on {listen}: {error}"))
                .with_hint("give another address with --listen")
        };
        let addresses: Vec<_> = listen.to_socket_addrs().map_err(failed)?.collect();
        guard::check_exposure(&addresses, options.token.as_ref())?;
        let lock = lock_folder(&options.folder)?;
        let listener = TcpListener::bind(&*addresses).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;

        // Left at a low limit, the server still works, with fewer connections at once.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

        let log = Log::new(format!("{role} {address}"));
        Ok(Self { options, address, log, listener, _lock: lock, failures: mpsc::channel() })
    }

    /// Runs a job that goes on until it fails, which ends [`Self::serve`].
    pub(crate) fn spawn(&self, job: impl FnOnce() -> Error + Send + 'static) {
        let failures = self.failures.0.clone();
        thread::spawn(move || {
            let panicked = |_| Error::new(ErrorKind::Io, "one of the server's threads crashed");
            failures.send(catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(panicked))
        });
    }

    pub(crate) fn serve(self, routes: axum::Router) -> Error {
        let (options, log) = (self.options.clone(), self.log.clone());
        let listener = self.listener.try_clone();
        self.spawn(move || {
            let Err(error) = listener.and_then(|socket| http::serve(socket, routes, &options, log));
            Error::new(ErrorKind::Io, format_args!("cannot serve requests: {error}"))
        });
        self.failures.1.recv().unwrap_or_else(Error::invalid)
    }
}

fn lock_folder(folder: &Path) -> Result<File> {
    let folder =
        &std::path::absolute(folder).map_err(|error| Error::io(folder, "use it", error))?;
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder).map_err(|error| Error::io(folder, "make the folder", error))?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)?;

    let path = folder.join("lock");
    let file = File::create(&path).map_err(|error| Error::io(&path, "write it", error))?;
    // A server that was stopped a moment ago may not have gone yet.
    let briefly = ConstantBuilder::new().with_delay(Duration::from_millis(50)).with_max_times(40);
    match (|| file.try_lock()).retry(briefly).call() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(Error::io(&path, "lock it", error)),
        Err(TryLockError::WouldBlock) => {
            Err(Error::invalid(format_args!("{}: another server is using it", folder.display()))
                .with_hint("give each server a folder of its own"))
        }
    }
}

/// Milliseconds since 1970.
pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

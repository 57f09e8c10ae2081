//! Finds the name node, keeps a client for it, and puts a deadline on every call.
//!
//! The client moves on from a name node that refuses it, but waits for ever on one that is silent.
//! So a name service gets a client for each of its nodes to start with, and the first to answer stays.

use std::collections::{BTreeMap, HashMap};
use std::future::Future;
use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::select_all;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError};

use super::failure::explain;
use super::site;
use crate::Config;
use crate::blocking::{self, PerProcess, quote};
use crate::url::{Url, invalid};

const DEFAULT_PORT: u16 = 8020;
const UMASK: &str = "fs.permissions.umask-mode";

/// With one name node there is nothing to fail over to, and Hadoop's default is to try for minutes.
const FEW_RETRIES: [(&str, &str); 2] =
    [("dfs.client.failover.max.attempts", "3"), ("dfs.client.failover.sleep.base.millis", "150")];

/// An observer's listing can be stale, and a commit must see every other. This provider sends no
/// state id, for lack of which an observer refers it to the active node.
const ACTIVE_ONLY: &str =
    "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";

/// How long a name node has to answer before the next is asked as well.
const HEAD_START: Duration = Duration::from_secs(1);
/// A standby takes a while to notice that it must take over.
const FAILOVERS: usize = 3;

/// All that a client is made from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Cluster {
    /// `host:port`, a host alone, or a name service.
    pub(super) authority: String,
    conf_dir: Option<String>,
    user: Option<String>,
    properties: BTreeMap<String, String>,
    pub(super) timeout: Duration,
}

impl Cluster {
    pub(super) fn new(url: &Url, config: &Config) -> io::Result<Self> {
        let conf_dir = config.get("HADOOP_CONF_DIR").map(String::from);
        let conf_dir =
            conf_dir.or_else(|| Some(format!("{}/etc/hadoop", config.get("HADOOP_HOME")?)));
        let authority = match url.authority.as_str() {
            "" => {
                default_authority(config, conf_dir.as_deref()).map_err(|why| invalid(url, why))?
            }
            given => given.into(),
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
        if !authority.bytes().all(is_plain) {
            return Err(invalid(url, "after `://` comes a name node's host or a name service"));
        }
        let timeout = blocking::timeout(config)?;
        let socket_timeout = timeout.as_millis().to_string();
        let properties = [("dfs.client.socket-timeout", socket_timeout.as_str())]
            .into_iter()
            .chain(config.iter().filter(|(name, _)| name.contains('.')))
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let user = config.get("HADOOP_USER_NAME").map(String::from);
        Ok(Self { authority, conf_dir, user, properties, timeout })
    }

    /// The value that the settings or the configuration give a property.
    pub(super) fn property(&self, name: &str) -> io::Result<Option<String>> {
        match (self.properties.get(name), &self.conf_dir) {
            (None, Some(folder)) => site::property(folder, name),
            (given, _) => Ok(given.cloned()),
        }
    }

    /// The ids of the name nodes, if this is a name service.
    fn name_nodes(&self) -> io::Result<Vec<String>> {
        let ids = self.property(&format!("dfs.ha.namenodes.{}", self.authority))?;
        let ids = ids.iter().flat_map(|ids| ids.split(',')).map(str::trim);
        Ok(ids.filter(|id| !id.is_empty()).map(Into::into).collect())
    }

    pub(super) async fn client(&self) -> io::Result<Client> {
        if let Some(client) = clients()?.get(self) {
            return Ok(client.clone());
        }
        let name_nodes = self.name_nodes()?;
        let client = match name_nodes.len() {
            0 | 1 => self.build(&[])?,
            _ => self.first_to_answer(name_nodes).await?,
        };
        Ok(clients()?.entry(self.clone()).or_insert(client).clone())
    }

    async fn first_to_answer(&self, mut ids: Vec<String>) -> io::Result<Client> {
        let order = format!("dfs.ha.namenodes.{}", self.authority);
        let shuffle = format!("dfs.client.failover.random.order.{}", self.authority);
        if self.property(&shuffle)?.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            let first = getrandom::u32()? as usize % ids.len();
            ids.rotate_left(first);
        }
        let mut tries = Vec::new();
        for place in 0..ids.len() as u32 {
            let client = self.build(&[(&order, &ids.join(",")), (&shuffle, "false")])?;
            ids.rotate_left(1);
            tries.push(Box::pin(async move {
                tokio::time::sleep(HEAD_START.min(self.timeout / 4) * place).await;
                // A refusal is an answer too, and the next call reports it.
                let _ = client.get_file_info("/").await;
                Ok(client)
            }));
        }
        self.call(async { select_all(tries).await.0 }).await
    }

    /// `fixed` are properties that override all others.
    fn build(&self, fixed: &[(&str, &str)]) -> io::Result<Client> {
        let (authority, runtime) = (&self.authority, blocking::handle()?);
        let has_port = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let host = has_port.map_or(authority.as_str(), |(host, _)| host);
        let (provider, has_port) =
            (format!("dfs.client.failover.proxy.provider.{host}"), has_port.is_some());
        let build = |authority: &str, retries: &[(&str, &str)]| {
            let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            let own = own.chain(fixed.iter().copied()).chain([(&*provider, ACTIVE_ONLY)]);
            let builder = ClientBuilder::new()
                .with_url(format!("hdfs://{authority}"))
                .with_config(retries.iter().copied().chain(own))
                // Given no folder, the client would look in the environment.
                .with_config_dir(self.conf_dir.as_deref().unwrap_or("/dev/null"))
                .with_io_runtime(runtime.clone());
            self.user.iter().fold(builder, ClientBuilder::with_user).build()
        };
        let client = match build(authority, if has_port { &FEW_RETRIES } else { &[] }) {
            // It is not a name service of the configuration, so it is a host.
            Err(HdfsError::InvalidArgument(_)) if !has_port => {
                build(&format!("{authority}:{DEFAULT_PORT}"), &FEW_RETRIES)
            }
            built => built,
        };
        client.map_err(|error| {
            invalid("bad address or Hadoop configuration", quote(&error.to_string()))
        })
    }

    /// The mode that the configuration gives a new folder.
    pub(super) fn folder_mode(&self) -> io::Result<u32> {
        let umask = self.property(UMASK)?;
        let umask = umask.as_deref().unwrap_or("022");
        site::allowed_by(umask).ok_or_else(|| {
            invalid(UMASK, format_args!("`{}` is not a umask, such as 027", quote(umask)))
        })
    }

    pub(super) async fn status(&self, path: &str) -> io::Result<FileStatus> {
        self.ask(async |client| client.get_file_info(path).await).await
    }

    pub(super) async fn delete(&self, path: &str) -> io::Result<()> {
        self.ask(async |client| client.delete(path, false).await).await.map(drop)
    }

    /// Makes a call that does no harm if it is repeated, as it is after a name node's silence.
    pub(super) async fn ask<T>(
        &self,
        call: impl AsyncFn(Client) -> hdfs_native::Result<T>,
    ) -> io::Result<T> {
        self.with_failover(async || self.call(call(self.client().await?)).await).await
    }

    /// Runs `step` again if it times out and there is another name node.
    pub(super) async fn with_failover<T>(
        &self,
        mut step: impl AsyncFnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        for _ in 0..FAILOVERS {
            match step().await {
                Err(error)
                    if error.kind() == ErrorKind::TimedOut && self.name_nodes()?.len() > 1 =>
                {
                    log::warn!("{error}; looking for another name node");
                }
                result => return result,
            }
        }
        step().await
    }

    /// Allows two timeouts, so that the client can give up on one data node and try another.
    pub(super) async fn call<T>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        self.within(self.timeout * 2, call).await
    }

    /// Allows four, since the client takes a minute to replace a silent data node in a pipeline.
    pub(super) async fn call_to_write<T>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        self.within(self.timeout * 4, call).await
    }

    async fn within<T>(
        &self,
        allowed: Duration,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        let Ok(reply) = tokio::time::timeout(allowed, call).await else {
            // A client never gives up a connection that has gone silent.
            clients()?.remove(self);
            return Err(blocking::timed_out(&format!("HDFS at {}", self.authority), allowed));
        };
        reply.map_err(|error| explain(&self.authority, error))
    }
}

/// Stores share their clients, since one that has written keeps a task running for good.
fn clients() -> io::Result<MutexGuard<'static, HashMap<Cluster, Client>>> {
    static CLIENTS: PerProcess<Mutex<HashMap<Cluster, Client>>> = PerProcess::new();
    let clients = CLIENTS.get_or_try_init(|| Ok(Mutex::default()))?;
    Ok(clients.lock().unwrap_or_else(PoisonError::into_inner))
}

/// What `hdfs:///` stands for. The client could look it up, but would not say what it found.
fn default_authority(config: &Config, conf_dir: Option<&str>) -> Result<String, String> {
    let default = match (config.get("fs.defaultFS"), conf_dir) {
        (Some(given), _) => Some(given.into()),
        (None, Some(folder)) => {
            site::property(folder, "fs.defaultFS").map_err(|why| why.to_string())?
        }
        (None, None) => None,
    };
    let url = default.and_then(|default| Url::parse(default.as_ref()).ok());
    let url = url.filter(|url| url.scheme == "hdfs" && !url.authority.is_empty());
    url.map(|url| url.authority).ok_or_else(|| {
        "give the name node as in hdfs://host:8020/path, or set HADOOP_CONF_DIR to a folder \
         whose core-site.xml has an hdfs:// URL for fs.defaultFS"
            .into()
    })
}

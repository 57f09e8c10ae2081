//! Single requests to a bucket, by whole key, each tried again until it is clearly hopeless.
//!
//! `object_store` repeats a request that met a broken connection or a fault. What needs a long
//! wait, new keys or another region comes back here, and is signed afresh for each try.

use std::future::Future;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hpf_format::store::{Bytes, Published};
use http::Method;
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode, PutOptions};

use super::raw::{RawReply, RawRequest, Signer, Target};
use super::refusal::{Failure, Remedy};
use super::service::{Client, Service};
use super::throttle::Throttle;
use super::transport::MayHaveLanded;
use crate::Config;
use crate::blocking::{self, PerProcess};
use crate::config::Interrupt;

const MAX_KEY_LEN: usize = 1024;
/// One for the region and one for the keys.
const MAX_RECONNECTS: usize = 2;

pub(super) struct Bucket {
    pub(super) service: Box<dyn Service>,
    timeout: Duration,
    interrupt: Interrupt,
    session: PerProcess<Session>,
}

struct Session {
    client: Mutex<Arc<dyn Client>>,
    throttle: Throttle,
}

impl Session {
    fn client(&self) -> MutexGuard<'_, Arc<dyn Client>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Bucket {
    pub(super) fn new(service: Box<dyn Service>, config: &Config) -> io::Result<Self> {
        let (timeout, interrupt) = (blocking::timeout(config)?, config.interrupt());
        Ok(Self { service, timeout, interrupt, session: PerProcess::new() })
    }

    /// Makes the request of `call`, as often as it takes.
    pub(super) async fn send<T, F>(&self, call: impl Fn(Arc<dyn Client>) -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        self.send_signed(|client, _| call(client)).await
    }

    async fn send_signed<T, F>(&self, call: impl Fn(Arc<dyn Client>, Signer) -> F) -> io::Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let session = self.session.get_or_try_init(|| {
            let throttle = Throttle::new(self.timeout, self.interrupt.clone());
            Ok(Session { client: Mutex::new(self.service.connect(None)?), throttle })
        })?;
        let (throttle, mut wait, mut reconnects) = (&session.throttle, None, 0);
        loop {
            let turn = throttle.turn().await?;
            let client = session.client().clone();
            // Asking for keys first tells a failure to get them from one of the bucket's.
            let result = match client.signer().await {
                Ok(signer) => call(client.clone(), signer).await.map_err(Failure::from),
                Err(failure) => Err(failure),
            };
            let failure = match result {
                Ok(reply) => {
                    throttle.speed_up();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            if failure.remedy == Remedy::Wait {
                throttle.slow_down(turn);
                let wait = wait.get_or_insert_with(|| throttle.begin_wait());
                throttle.pause(wait, &failure.message).await?;
                reconnects = 0;
                continue;
            }
            let moved_to = failure.region.as_deref();
            let moved_to = moved_to.filter(|&to| client.region().is_some_and(|ours| ours != to));
            if (moved_to.is_some() || failure.remedy == Remedy::NewKeys)
                && reconnects < MAX_RECONNECTS
            {
                reconnects += 1;
                let mut current = session.client();
                // Of the requests that failed together, the first has seen to it.
                if Arc::ptr_eq(&current, &client) {
                    *current = self.service.connect(moved_to.or(client.region()))?;
                }
                continue;
            }
            match failure.kind {
                ErrorKind::TimedOut => throttle.lift(),
                _ => throttle.speed_up(),
            }
            return Err(failure.into());
        }
    }

    /// Returns as much of a range as exists, and the object's entity tag.
    ///
    /// The range is not empty. One that starts past the last byte is [`ErrorKind::UnexpectedEof`].
    pub(super) async fn get(
        &self,
        key: &str,
        range: Range<u64>,
    ) -> io::Result<(Vec<u8>, Option<String>)> {
        let (path, options) = (&path(key)?, &GetOptions::new().with_range(Some(range)));
        let get = |client: Arc<dyn Client>| async move {
            let reply = client.objects().get_opts(path, options.clone()).await?;
            let version = reply.meta.e_tag.clone();
            Ok((reply.bytes().await?.into(), version))
        };
        self.send(get).await
    }

    pub(super) async fn head(&self, key: &str) -> io::Result<ObjectMeta> {
        let path = &path(key)?;
        self.send(|client| async move { client.objects().head(path).await }).await
    }

    pub(super) async fn put(&self, key: &str, bytes: &Bytes) -> io::Result<()> {
        let path = &path(key)?;
        let put = |client: Arc<dyn Client>| async move {
            client.objects().put(path, bytes.clone().into()).await.map(drop)
        };
        self.send(put).await
    }

    pub(super) async fn put_if_absent(&self, key: &str, bytes: &[u8]) -> io::Result<Published> {
        let (mut options, may_have_landed) =
            (PutOptions::from(PutMode::Create), MayHaveLanded::default());
        options.extensions.insert(may_have_landed.clone());
        let (path, options) = (&path(key)?, &options);
        let put = |client: Arc<dyn Client>| async move {
            client.objects().put_opts(path, bytes.to_vec().into(), options.clone()).await
        };
        match self.send(put).await {
            Ok(_) => Ok(Published::Created),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Published::Exists),
            Err(error) if may_have_landed.is_raised() => Ok(Published::Unconfirmed(error)),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn delete(&self, key: &str) -> io::Result<()> {
        self.service.delete(self, key).await
    }

    /// Deletes in `object_store`'s own way.
    pub(super) async fn delete_object(&self, key: &str) -> io::Result<()> {
        let path = &path(key)?;
        match self.send(|client| async move { client.objects().delete(path).await }).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// One page of a listing, as the server sent it.
    pub(super) async fn list(
        &self,
        prefix: &str,
        options: &PaginatedListOptions,
    ) -> io::Result<RawReply> {
        self.send(|client| raw_listing(client, prefix, options.clone())).await
    }

    /// Sends any request that has no body. An empty `key` is the bucket itself, and a 404 is no error.
    pub(super) async fn request(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
    ) -> io::Result<RawReply> {
        self.request_to(&Target::in_bucket(method, &path(key)?, query)).await
    }

    pub(super) async fn request_to(&self, target: &Target) -> io::Result<RawReply> {
        let request = |client, signer| {
            let mut options = PaginatedListOptions::default();
            options.extensions.insert(RawRequest { target: target.clone(), signer });
            raw_listing(client, "", options)
        };
        self.send_signed(request).await
    }
}

async fn raw_listing(
    client: Arc<dyn Client>,
    prefix: &str,
    mut options: PaginatedListOptions,
) -> object_store::Result<RawReply> {
    options.extensions.insert(RawReply::default());
    let mut reply = client.objects().list_paginated(Some(prefix), options).await?;
    Ok(reply.result.extensions.remove().unwrap_or_default())
}

/// The client's form of exactly this key. `Path::from` would escape `%` and so name another.
pub(super) fn path(key: &str) -> io::Result<Path> {
    check_len(key)?;
    Path::parse(key).ok().filter(|path| path.as_ref() == key).ok_or_else(|| {
        let why = "hpf cannot reach a key with a control character or with an empty, `.` or `..` \
                   component; copy the object to another key";
        io::Error::new(ErrorKind::InvalidInput, why)
    })
}

pub(super) fn check_len(key: &str) -> io::Result<()> {
    if key.len() <= MAX_KEY_LEN {
        return Ok(());
    }
    let why = format!("a key has at most {MAX_KEY_LEN} bytes, and this has {}", key.len());
    Err(io::Error::new(ErrorKind::InvalidInput, why))
}

//! Google Cloud Storage, through its XML interface, which is much like S3's.

mod erase;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use http::header::AUTHORIZATION;
use object_store::ClientOptions;
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::bucket::Bucket;
use super::raw::{self, Signer};
use super::refusal::Failure;
use super::service::{Client, Objects, Service};
use super::settings::{Form, RETRIES, is_name, is_on, is_plain_http};
use super::transport::Connector;
use crate::{Config, blocking};

const KEYS: &str = "GOOGLE_BEARER_TOKEN or GOOGLE_APPLICATION_CREDENTIALS, \
                    or run `gcloud auth application-default login`";

pub(super) struct Google {
    builder: GoogleCloudStorageBuilder,
    bucket: String,
    is_anonymous: bool,
}

impl Google {
    pub(super) fn new(bucket: &str, config: &Config) -> io::Result<Self> {
        if !is_name(bucket) {
            return Err(io::Error::other(
                "after `://` comes a bucket's name; a server's address goes in GOOGLE_BASE_URL",
            ));
        }
        let connector =
            Connector { timeout: blocking::timeout(config)?, keys: KEYS, server_decodes: true };
        let mut builder = GoogleCloudStorageBuilder::new()
            .with_client_options(ClientOptions::new().with_timeout_disabled())
            .with_http_connector(connector)
            .with_retry(RETRIES);
        for (name, value) in config.iter().filter(|(name, _)| name.starts_with("GOOGLE_")) {
            let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
            let value = match key {
                Key::BaseUrl => Form::Endpoint.check(name, value)?,
                Key::BearerToken => Form::Token.check(name, value)?,
                Key::ApplicationCredentials | Key::ServiceAccount => key_file(name, value)?,
                _ => value.into(),
            };
            builder = builder.with_config(key, value);
        }

        let get = |key| builder.get_config_value(&key);
        let is_anonymous = get(Key::SkipSignature).is_some_and(|value| is_on(&value));
        let is_plain = is_plain_http(get(Key::BaseUrl).as_deref(), config, "GOOGLE_ALLOW_HTTP")?;
        let ways = [
            Key::ServiceAccount,
            Key::ServiceAccountKey,
            Key::ApplicationCredentials,
            Key::BearerToken,
        ];
        if is_anonymous {
            // It is never sent, but keeps the client from looking for any other.
            builder = builder.with_bearer_token("");
        } else if ways.into_iter().all(|key| get(key).is_none()) {
            if let Some(login) = gcloud_login(config) {
                builder = builder.with_application_credentials(login.to_string_lossy());
            } else if config.get("NO_GCE_CHECK").is_some_and(is_on) {
                return Err(io::Error::other(format!(
                    "found no keys; set {KEYS}, or set GOOGLE_SKIP_SIGNATURE=true for a public bucket"
                )));
            }
        }
        if is_plain {
            builder =
                builder.with_config(Key::Client(object_store::ClientConfigKey::AllowHttp), "true");
        }
        Ok(Self { builder: builder.with_bucket_name(bucket), bucket: bucket.into(), is_anonymous })
    }
}

/// The client would repeat a wrong path or content, which may be a token in the wrong place.
fn key_file(variable: &str, path: &str) -> io::Result<String> {
    let why = match std::fs::read(path) {
        Ok(content) if content.trim_ascii_start().starts_with(b"{") => return Ok(path.into()),
        Ok(_) => "that holds a JSON object, in UTF-8 with no byte-order mark".into(),
        Err(error) => format!("that can be read: {error}"),
    };
    Err(io::Error::other(format!("{variable} must be the path of a file {why}")))
}

/// The file that `gcloud auth application-default login` has written.
fn gcloud_login(config: &Config) -> Option<PathBuf> {
    let at_home = || Some(Path::new(config.get("HOME")?).join(".config/gcloud"));
    let folder = config.get("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(at_home)?;
    Some(folder.join("application_default_credentials.json")).filter(|path| path.is_file())
}

#[async_trait]
impl Service for Google {
    fn connect(&self, _: Option<&str>) -> io::Result<Arc<dyn Client>> {
        let objects = self.builder.clone().build().map_err(Failure::from)?;
        Ok(Arc::new(GoogleClient { objects, is_anonymous: self.is_anonymous }))
    }

    async fn erase(&self, bucket: &Bucket, prefix: &str) -> io::Result<()> {
        erase::erase(bucket, &self.bucket, prefix).await
    }

    fn condition(&self) -> &'static str {
        "x-goog-if-generation-match: 0"
    }
}

struct GoogleClient {
    objects: GoogleCloudStorage,
    is_anonymous: bool,
}

#[async_trait]
impl Client for GoogleClient {
    fn objects(&self) -> &dyn Objects {
        &self.objects
    }

    async fn signer(&self) -> Result<Signer, Failure> {
        if self.is_anonymous {
            return Ok(raw::anonymous());
        }
        let keys = self.objects.credentials().get_credential().await.map_err(|error| {
            Failure::from(error).of_keys(&format!("cannot get a token for Google (set {KEYS})"))
        })?;
        let bearer = format!("Bearer {}", Form::Token.check("a token", &keys.bearer)?);
        let bearer = http::HeaderValue::try_from(bearer).map_err(io::Error::other)?;
        Ok(Arc::new(move |request| {
            request.headers_mut().insert(AUTHORIZATION, bearer.clone());
            Ok(())
        }))
    }
}

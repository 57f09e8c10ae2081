//! Azure Blob Storage, with or without the folders of Data Lake. Its word for a bucket is container.

mod account;
mod erase;
mod listing;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use object_store::ClientOptions;
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as Key, MicrosoftAzure, MicrosoftAzureBuilder,
};

use self::account::Account;
use super::bucket::Bucket;
use super::listing::Page;
use super::raw::{self, Signer};
use super::refusal::Failure;
use super::service::{Client, Objects, Service};
use super::settings::{Form, RETRIES, is_name, is_on, is_plain_http};
use super::transport::Connector;
use crate::{Config, blocking};

const KEYS: &str = "AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, \
                    or run `az login`";

/// Each gives the client keys, or a way to get them other than from the machine.
const WAYS_IN: [Key; 6] = [
    Key::AccessKey,
    Key::SasKey,
    Key::Token,
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::FabricSessionToken,
];

pub(super) struct Azure {
    builder: MicrosoftAzureBuilder,
    /// The container, and its account unless that is the one in the settings.
    pub(super) authority: String,
    account: String,
    is_anonymous: bool,
}

impl Azure {
    /// `authority` is `CONTAINER` or `CONTAINER@ACCOUNT.dfs.core.windows.net`.
    pub(super) fn new(authority: &str, config: &Config) -> io::Result<Self> {
        let (container, host) = authority.split_once('@').unzip();
        let container = container.unwrap_or(authority);
        if !(is_name(container) || container == "$web") || container.contains('.') {
            return Err(io::Error::other(
                "after `://` comes a container's name, or CONTAINER@ACCOUNT.dfs.core.windows.net",
            ));
        }
        let account = Account::find(config, host)?;
        let connector =
            Connector { timeout: blocking::timeout(config)?, keys: KEYS, server_decodes: false };
        let mut builder = MicrosoftAzureBuilder::new()
            .with_client_options(ClientOptions::new().with_timeout_disabled())
            .with_http_connector(connector)
            .with_retry(RETRIES);
        let is_ours = |name: &str| name.starts_with("AZURE_") || name == "IDENTITY_ENDPOINT";
        for (name, value) in config.iter().filter(|(name, _)| is_ours(name)) {
            let Ok(key) = name.to_ascii_lowercase().parse() else { continue };
            let value = match key {
                Key::AccountName | Key::AccessKey | Key::SasKey | Key::Endpoint => continue,
                Key::MsiEndpoint | Key::AuthorityHost => Form::Endpoint.check(name, value)?,
                Key::AuthorityId => Form::Name.check(name, value)?,
                Key::Token => Form::Token.check(name, value)?,
                _ => value.into(),
            };
            builder = builder.with_config(key, value);
        }
        for (key, value) in [(Key::AccessKey, &account.key), (Key::SasKey, &account.signature)] {
            builder = value.iter().fold(builder, |builder, value| builder.with_config(key, value));
        }
        if is_plain_http(Some(&account.endpoint), config, "AZURE_ALLOW_HTTP")? {
            builder = builder.with_allow_http(true);
        }

        let get = |key| builder.get_config_value(&key);
        let is_set = |key| get(key).is_some_and(|value| is_on(&value));
        let is_anonymous = is_set(Key::SkipSignature);
        let has_way_in =
            is_set(Key::UseAzureCli) || WAYS_IN.into_iter().any(|key| get(key).is_some());
        if !is_anonymous && !has_way_in {
            if has_logged_in(config) && get(Key::ClientId).is_none() {
                builder = builder.with_use_azure_cli(true);
            } else if config.get("AZURE_METADATA_DISABLED").is_some_and(is_on) {
                return Err(io::Error::other(format!(
                    "found no keys; set {KEYS}, or set AZURE_SKIP_SIGNATURE=true for a public container"
                )));
            }
        }
        let authority = match host.filter(|_| !account.is_configured) {
            Some(host) => format!("{container}@{}", host.replacen(".dfs.", ".blob.", 1)),
            None => container.into(),
        };
        let builder = builder
            .with_account(&account.name)
            .with_endpoint(account.endpoint)
            .with_container_name(container);
        Ok(Self { builder, authority, account: account.name, is_anonymous })
    }
}

/// Whether `az login` has left a token.
fn has_logged_in(config: &Config) -> bool {
    let at_home = || Some(Path::new(config.get("HOME")?).join(".azure"));
    let folder = config.get("AZURE_CONFIG_DIR").map(PathBuf::from).or_else(at_home);
    folder.is_some_and(|folder| folder.join("msal_token_cache.json").is_file())
}

#[async_trait]
impl Service for Azure {
    fn connect(&self, _: Option<&str>) -> io::Result<Arc<dyn Client>> {
        let objects = self.builder.clone().build().map_err(Failure::from)?;
        let account = (!self.is_anonymous).then(|| self.account.clone());
        Ok(Arc::new(AzureClient { objects, account }))
    }

    async fn erase(&self, bucket: &Bucket, prefix: &str) -> io::Result<()> {
        erase::erase(bucket, prefix).await
    }

    /// `object_store` would send a batch of one, whose reply hides a busy server inside a success.
    async fn delete(&self, bucket: &Bucket, key: &str) -> io::Result<()> {
        bucket.request(Method::DELETE, key, &[]).await.map(drop)
    }

    fn parse_page(&self, body: &[u8]) -> Result<Page, String> {
        listing::Blobs::parse(body)?.into_page()
    }
}

struct AzureClient {
    objects: MicrosoftAzure,
    /// Whose requests are signed; `None` for a public container.
    account: Option<String>,
}

#[async_trait]
impl Client for AzureClient {
    fn objects(&self) -> &dyn Objects {
        &self.objects
    }

    async fn signer(&self) -> Result<Signer, Failure> {
        let Some(account) = self.account.clone() else { return Ok(raw::anonymous()) };
        let keys = self.objects.credentials().get_credential().await.map_err(|error| {
            Failure::from(error).of_keys(&format!("cannot get a token for Azure (set {KEYS})"))
        })?;
        Ok(Arc::new(move |request| AzureAuthorizer::new(&keys, &account).try_authorize(request)))
    }
}

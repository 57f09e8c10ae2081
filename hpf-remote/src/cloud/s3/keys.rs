//! Gets keys from the providers of AWS's library, and new ones before they expire.
//!
//! The library's ready-made chain reads only the process's environment. So it is put together here,
//! of those links that a [`Config`] allows.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::{self, credentials::ImdsCredentialsProvider};
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use itertools::Itertools;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::key_requests::KeyRequests;
use super::profile::Profile;
use crate::Config;
use crate::blocking::{self, quote};
use crate::cloud::settings::{Form, is_on};

pub(super) const NONE_FOUND: &str = "found no keys; set AWS_ACCESS_KEY_ID and \
    AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket";

/// Keys are renewed this long before they expire, or halfway there if that is later.
const MARGIN: Duration = Duration::from_secs(5 * 60);

/// A `credential_process` may ask its user for a code, so it gets longer than a server does.
const PATIENCE_IN_TIMEOUTS: u32 = 6;

/// Whether there is anything but a profile to ask for keys.
pub(super) fn has_service(config: &Config) -> bool {
    web_identity(config).is_some() || is_in_container(config) || may_ask_machine(config)
}

fn web_identity(config: &Config) -> Option<StaticConfiguration> {
    Some(StaticConfiguration {
        web_identity_token_file: config.get("AWS_WEB_IDENTITY_TOKEN_FILE")?.into(),
        role_arn: config.get("AWS_ROLE_ARN")?.into(),
        session_name: config.get("AWS_ROLE_SESSION_NAME").unwrap_or("hpf").into(),
    })
}

fn is_in_container(config: &Config) -> bool {
    let names = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
    names.iter().any(|name| config.get(name).is_some())
}

fn may_ask_machine(config: &Config) -> bool {
    !config.get("AWS_EC2_METADATA_DISABLED").is_some_and(is_on)
}

#[derive(derive_more::Debug)]
#[debug("Keys")]
pub(super) struct Keys {
    chain: CredentialsProviderChain,
    /// What to add to the report of a failure.
    advice: &'static str,
    patience: Duration,
    held: Mutex<Option<Held>>,
}

struct Held {
    keys: Arc<AwsCredential>,
    /// `None` for keys that last.
    expiry: Option<SystemTime>,
    renewal: Option<SystemTime>,
}

impl Held {
    fn new(keys: Arc<AwsCredential>, expiry: Option<SystemTime>) -> Self {
        let margin = |expiry: SystemTime| {
            MARGIN.min(expiry.duration_since(SystemTime::now()).unwrap_or_default() / 2)
        };
        Self { keys, expiry, renewal: expiry.map(|expiry| expiry - margin(expiry)) }
    }
}

impl Keys {
    /// Reads the profile again, since another program may have put new keys there.
    pub(super) fn new(config: &Config, region: &str, http: KeyRequests) -> io::Result<Self> {
        let region = Some(Region::new(region.to_owned()));
        let common = ProviderConfig::without_region().with_region(region).with_http_client(http);
        let machine = machine(config, &common)?;
        let mut chain = CredentialsProviderChain::first_try("None", Absent);
        if let Some(identity) = web_identity(config) {
            let provider = WebIdentityTokenCredentialsProvider::builder().configure(&common);
            chain = chain.or_else("WebIdentity", provider.static_configuration(identity).build());
        }
        let mut advice = "";
        if let Some(profile) = Profile::load(config)? {
            if profile.get("sso_account_id").is_some() {
                advice = "; try `aws sso login`";
            }
            let provider = ProfileFileCredentialsProvider::builder()
                .configure(&common)
                .profile_files(profile.files)
                .profile_name(profile.name)
                .with_custom_provider("Ec2InstanceMetadata", machine.clone());
            chain = chain.or_else("Profile", provider.build());
        }
        if is_in_container(config) {
            let provider = EcsCredentialsProvider::builder().configure(&common);
            chain = chain.or_else("Container", provider.build());
        }
        let patience = blocking::timeout(config)? * PATIENCE_IN_TIMEOUTS;
        let chain = chain.or_else("Machine", machine);
        Ok(Self { chain, advice, patience, held: Mutex::default() })
    }

    pub(super) async fn get(&self) -> io::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        let is_ahead = |time: Option<SystemTime>| time.is_none_or(|time| SystemTime::now() < time);
        if let Some(held) = held.as_ref().filter(|held| is_ahead(held.renewal)) {
            return Ok(held.keys.clone());
        }
        let renewed = match (self.fetch().await, held.as_ref().filter(|old| is_ahead(old.expiry))) {
            (Ok(fetched), _) => fetched,
            (Err(error), Some(old)) => {
                log::warn!("{error}; using the current keys until they expire");
                Held::new(old.keys.clone(), old.expiry)
            }
            (Err(error), None) => return Err(error),
        };
        Ok(held.insert(renewed).keys.clone())
    }

    async fn fetch(&self) -> io::Result<Held> {
        let found = tokio::time::timeout(self.patience, self.chain.provide_credentials()).await;
        let found = found.map_err(|_| {
            io::Error::other(format!(
                "got no keys for AWS within {:?}; check the profile's `credential_process` or its \
                 role, or raise HPF_TIMEOUT",
                self.patience
            ))
        })?;
        let found = found.map_err(|error| match error {
            CredentialsError::CredentialsNotLoaded(_) => io::Error::other(NONE_FOUND),
            error => {
                let cause = causes(error.source().unwrap_or(&error));
                io::Error::other(format!("cannot get keys for AWS: {cause}{}", self.advice))
            }
        })?;
        let token = found.session_token().map(|token| Form::Token.check("a session token", token));
        let keys = AwsCredential {
            key_id: Form::Token.check("an access key's id", found.access_key_id())?,
            secret_key: found.secret_access_key().into(),
            token: token.transpose()?,
        };
        Ok(Held::new(Arc::new(keys), found.expiry()))
    }
}

#[async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed =
            |error: io::Error| object_store::Error::Generic { store: "S3", source: error.into() };
        self.get().await.map_err(failed)
    }
}

/// The metadata service of a virtual machine.
fn machine(config: &Config, common: &ProviderConfig) -> io::Result<SharedCredentialsProvider> {
    if !may_ask_machine(config) {
        return Ok(SharedCredentialsProvider::new(Absent));
    }
    let mut client = imds::Client::builder().configure(common);
    for name in ["AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"] {
        if let Some(endpoint) = config.get(name) {
            client =
                client.endpoint(Form::Endpoint.check(name, endpoint)?).map_err(io::Error::other)?;
        }
    }
    let provider = ImdsCredentialsProvider::builder().configure(common);
    Ok(SharedCredentialsProvider::new(provider.imds_client(client.build()).build()))
}

/// A link of the chain that has no keys.
#[derive(Debug)]
struct Absent;

impl ProvideCredentials for Absent {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        let why = "AWS_EC2_METADATA_DISABLED forbids asking the machine";
        future::ProvideCredentials::ready(Err(CredentialsError::not_loaded(why)))
    }
}

/// An error and its causes in one line. The library's own report would hold whole replies.
pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let telling = chain.filter(|error| !error.is::<CredentialsError>() || error.source().is_none());
    quote(&telling.map(|error| error.to_string().split_whitespace().join(" ")).dedup().join(": "))
}

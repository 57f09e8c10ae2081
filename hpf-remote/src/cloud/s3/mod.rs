//! Amazon S3, and the servers that speak its protocol.
//!
//! Settings that cannot work are refused before any request. As with the `aws` command, a variable
//! that is set wins over the profile.

mod erase;
mod key_requests;
mod keys;
mod profile;

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer};
use object_store::{Certificate, ClientConfigKey, ClientOptions};

use self::key_requests::KeyRequests;
use self::keys::Keys;
use self::profile::Profile;
use super::bucket::Bucket;
use super::raw::{self, Signer};
use super::refusal::Failure;
use super::service::{Client, Objects, Service};
use super::settings::{Form, RETRIES, is_name, is_on, is_plain_http};
use super::transport::Connector;
use crate::{Config, blocking};

const KEYS: &str = "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or the profile";

pub(super) struct S3 {
    builder: AmazonS3Builder,
    options: ClientOptions,
    timeout: Duration,
    /// What says where to ask for keys, if they have to be asked for.
    key_settings: Option<Config>,
    /// Whether requests go unsigned.
    is_anonymous: bool,
    /// Whether they agree to pay, in a bucket that charges the requester.
    is_payer: bool,
    is_r2: bool,
    /// Where the bucket is first looked for.
    region: String,
}

impl S3 {
    pub(super) fn new(bucket: &str, config: &Config) -> io::Result<Self> {
        if !is_name(bucket) {
            return Err(io::Error::other(
                "after `://` comes a bucket's name; a server's address goes in AWS_ENDPOINT_URL",
            ));
        }
        let profile = Profile::load(config)?;
        let in_profile = |setting| profile.as_ref()?.get(setting);
        let mut options = client_options(config.get("AWS_CA_BUNDLE").or(in_profile("ca_bundle")))?;
        let mut builder = AmazonS3Builder::new();
        for (name, value) in config.iter().filter(|(name, _)| name.starts_with("AWS_")) {
            match name.to_ascii_lowercase().parse() {
                Ok(Key::Client(key)) => options = options.with_config(key, value),
                Ok(key) => builder = builder.with_config(key, checked(name, key, value)?),
                Err(_) => {}
            }
        }

        let get = |key| builder.get_config_value(&key);
        let is_anonymous = get(Key::SkipSignature).is_some_and(|value| is_on(&value));
        let is_payer = get(Key::RequestPayer)
            .is_some_and(|value| is_on(&value) || value.eq_ignore_ascii_case("requester"));
        let has_keys = get(Key::AccessKeyId).is_some();
        if has_keys != get(Key::SecretAccessKey).is_some() {
            return Err(io::Error::other("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
        }
        let key_settings = (!has_keys && !is_anonymous).then(|| config.clone());
        if key_settings.is_some() && profile.is_none() && !keys::has_service(config) {
            return Err(io::Error::other(keys::NONE_FOUND));
        }
        let region = get(Key::Region).or_else(|| in_profile("region").map(Into::into));
        let region = Form::Name.check("the region", region.as_deref().unwrap_or("us-east-1"))?;

        let endpoint = get(Key::S3Endpoint).or_else(|| get(Key::Endpoint));
        let endpoint = endpoint.or_else(|| profile.as_ref()?.endpoint());
        let endpoint = endpoint.map(|it| Form::Endpoint.check("endpoint_url", &it)).transpose()?;
        let is_r2 = endpoint.as_ref().is_some_and(|it| it.contains(".r2.cloudflarestorage.com"));
        if is_plain_http(endpoint.as_deref(), config, "AWS_ALLOW_HTTP")? {
            options = options.with_allow_http(true);
        }
        let timeout = blocking::timeout(config)?;
        let builder = endpoint
            .into_iter()
            .fold(builder, AmazonS3Builder::with_endpoint)
            .with_bucket_name(bucket)
            .with_client_options(options.clone())
            .with_http_connector(Connector { timeout, keys: KEYS, server_decodes: false })
            .with_retry(RETRIES)
            // A plain DELETE is the one that every server has.
            .with_disable_bulk_delete(true);
        Ok(Self { builder, options, timeout, key_settings, is_anonymous, is_payer, is_r2, region })
    }
}

#[async_trait]
impl Service for S3 {
    fn connect(&self, region: Option<&str>) -> io::Result<Arc<dyn Client>> {
        let region = region.unwrap_or(&self.region).to_owned();
        let (mut builder, mut keys) = (self.builder.clone().with_region(&region), None);
        if let Some(config) = &self.key_settings {
            let http = KeyRequests::new(self.options.clone(), self.timeout);
            let fetched = keys.insert(Arc::new(Keys::new(config, &self.region, http)?));
            builder = builder.with_credentials(fetched.clone());
        }
        let objects = builder.build().map_err(Failure::from)?;
        let Self { is_anonymous, is_payer, .. } = *self;
        Ok(Arc::new(S3Client { objects, keys, region, is_anonymous, is_payer }))
    }

    async fn erase(&self, bucket: &Bucket, prefix: &str) -> io::Result<()> {
        erase::erase(bucket, prefix).await
    }

    fn needs_equal_parts(&self) -> bool {
        self.is_r2
    }
}

struct S3Client {
    objects: AmazonS3,
    /// `None` if the settings hold the keys.
    keys: Option<Arc<Keys>>,
    region: String,
    is_anonymous: bool,
    is_payer: bool,
}

#[async_trait]
impl Client for S3Client {
    fn objects(&self) -> &dyn Objects {
        &self.objects
    }

    async fn signer(&self) -> Result<Signer, Failure> {
        let keys = match &self.keys {
            _ if self.is_anonymous => return Ok(raw::anonymous()),
            Some(keys) => keys.get().await?,
            None => self.objects.credentials().get_credential().await?,
        };
        let (region, is_payer) = (self.region.clone(), self.is_payer);
        Ok(Arc::new(move |request| {
            let authorizer = AwsAuthorizer::new(&keys, "s3", &region).with_request_payer(is_payer);
            authorizer.try_authorize(request, None)
        }))
    }

    fn region(&self) -> Option<&str> {
        Some(&self.region)
    }
}

/// As for the `aws` command, a bundle of certificates is trusted in place of the system's.
fn client_options(bundle: Option<&str>) -> io::Result<ClientOptions> {
    let options = ClientOptions::new().with_timeout_disabled();
    let Some(path) = bundle else { return Ok(options) };
    let unusable = |why: String| io::Error::other(format!("cannot use AWS_CA_BUNDLE: {why}"));
    let text = fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let bundle = Certificate::from_pem_bundle(text).ok().filter(|bundle| !bundle.is_empty());
    let bundle = bundle.ok_or_else(|| unusable("it is not a file of PEM certificates".into()))?;
    let options = options.with_config(ClientConfigKey::NoSystemCertificates, "true");
    Ok(bundle.into_iter().fold(options, ClientOptions::with_root_certificate))
}

fn checked(name: &str, key: Key, value: &str) -> io::Result<String> {
    match key {
        Key::Endpoint | Key::S3Endpoint => Form::Endpoint.check(name, value),
        Key::Region | Key::DefaultRegion => Form::Name.check(name, value),
        Key::AccessKeyId | Key::Token => Form::Token.check(name, value),
        _ => Ok(value.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_keys() -> Config {
        let config = Config::new().set("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
        config.set("AWS_ACCESS_KEY_ID", "key").set("AWS_SECRET_ACCESS_KEY", "hush")
    }

    fn refusal(bucket: &str, config: &Config) -> String {
        S3::new(bucket, config).err().unwrap().to_string()
    }

    #[test]
    fn without_keys_the_metadata_service_is_asked_only_if_it_is_allowed() {
        assert!(refusal("bucket", &Config::new()).contains("found no keys"));
        let allowed = Config::new().set("AWS_EC2_METADATA_DISABLED", "");
        let public = Config::new().set("AWS_SKIP_SIGNATURE", "True");
        let fetches = [allowed, public, with_keys()]
            .map(|config| S3::new("bucket", &config).unwrap().key_settings.is_some());
        assert_eq!(fetches, [true, false, false]);
    }

    #[test]
    fn only_r2_needs_equal_parts() {
        let r2 = with_keys().set("AWS_ENDPOINT_URL", "https://1234.eu.r2.cloudflarestorage.com");
        let needs = [r2, with_keys()].map(|it| S3::new("b", &it).unwrap().needs_equal_parts());
        assert_eq!(needs, [true, false]);
    }

    #[test]
    fn a_bad_setting_is_named_and_its_value_is_not() {
        for (name, value) in [
            ("AWS_ENDPOINT_URL", "hush:9000"),
            ("AWS_ENDPOINT_URL", "http://key:hush@127.0.0.1"),
            ("AWS_ENDPOINT_URL_S3", "http://hu sh"),
            ("AWS_REGION", "hush/1"),
            ("AWS_SESSION_TOKEN", "hush\nhush"),
            ("AWS_SECRET_ACCESS_KEY", ""),
            ("AWS_CA_BUNDLE", "hush.pem"),
            ("AWS_CA_BUNDLE", "Cargo.toml"),
            ("HPF_TIMEOUT", "0s"),
        ] {
            let message = refusal("bucket", &with_keys().set(name, value));
            assert!(message.contains(name) && !message.contains("hush"), "{message}");
        }
    }

    #[test]
    fn an_address_is_not_a_bucket() {
        for bucket in ["", "..", "localhost:9000", "a b"] {
            assert!(refusal(bucket, &with_keys()).contains("AWS_ENDPOINT_URL"));
        }
    }
}

//! Takes settings under the names that other libraries' `storage_options` have for them.

use std::ffi::OsStr;
use std::io;

use hpf_format::name::escape;
use hpf_format::store::url_scheme;

use crate::Config;
use crate::url::invalid;

/// Each variable, and its names in s3fs, gcsfs, adlfs, boto3 and `object_store`.
const ALIASES: [(&str, &[&str]); 23] = [
    ("AWS_ACCESS_KEY_ID", &["key", "access_key", "access_key_id"]),
    ("AWS_SECRET_ACCESS_KEY", &["secret", "secret_key", "secret_access_key"]),
    ("AWS_SESSION_TOKEN", &["token", "session_token", "aws_token"]),
    ("AWS_ENDPOINT_URL", &["endpoint", "endpoint_url", "aws_endpoint"]),
    ("AWS_REGION", &["region", "region_name"]),
    ("AWS_PROFILE", &["profile", "profile_name"]),
    ("AWS_SKIP_SIGNATURE", &["anon", "anonymous", "skip_signature"]),
    ("AWS_REQUEST_PAYER", &["requester_pays", "request_payer"]),
    ("GOOGLE_APPLICATION_CREDENTIALS", &["token", "application_credentials", "service_account"]),
    ("GOOGLE_SERVICE_ACCOUNT_KEY", &["service_account_key"]),
    ("GOOGLE_BEARER_TOKEN", &["bearer_token"]),
    ("GOOGLE_BASE_URL", &["endpoint", "endpoint_url", "base_url"]),
    ("GOOGLE_SKIP_SIGNATURE", &["anon", "anonymous", "skip_signature"]),
    ("AZURE_STORAGE_ACCOUNT", &["account_name", "azure_storage_account_name"]),
    ("AZURE_STORAGE_KEY", &["key", "access_key", "account_key", "azure_storage_account_key"]),
    ("AZURE_STORAGE_SAS_TOKEN", &["sas_token", "sas_key"]),
    ("AZURE_STORAGE_TOKEN", &["token", "bearer_token"]),
    ("AZURE_STORAGE_CONNECTION_STRING", &["connection_string"]),
    ("AZURE_STORAGE_ENDPOINT", &["endpoint", "endpoint_url"]),
    ("AZURE_TENANT_ID", &["tenant_id"]),
    ("AZURE_CLIENT_ID", &["client_id"]),
    ("AZURE_CLIENT_SECRET", &["client_secret"]),
    ("AZURE_SKIP_SIGNATURE", &["anon", "anonymous", "skip_signature"]),
];

/// Variables that are taken as they are: by a start that ends in `_`, or else by the whole name.
const VARIABLES: [&str; 9] = [
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "NO_GCE_CHECK",
    "HADOOP_",
    "HPF_CACHE",
    "HPF_CACHE_SIZE",
    "HPF_DFS_TOKEN",
    "HPF_TIMEOUT",
];

const GOOGLE_KEYS: &[&str] = &[
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_BEARER_TOKEN",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
    "GOOGLE_SKIP_SIGNATURE",
];

const AZURE_KEYS: &[&str] = &[
    "AZURE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_SKIP_SIGNATURE",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_TOKEN",
];

/// An option that sets one of the first puts aside what the environment has for all of the second,
/// so that one account's token never goes with another's key.
const DISPLACING: [(&[&str], &[&str]); 6] = [
    (
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"],
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SKIP_SIGNATURE"],
    ),
    (&["AWS_PROFILE"], &["AWS_WEB_IDENTITY_TOKEN_FILE"]),
    (&["AWS_ENDPOINT_URL"], &["AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"]),
    (GOOGLE_KEYS, GOOGLE_KEYS),
    (AZURE_KEYS, AZURE_KEYS),
    (&["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ENDPOINT"], &["AZURE_STORAGE_CONNECTION_STRING"]),
];

impl Config {
    /// [Sets](Self::set) each option, which may also have a usual short name such as `key`, `secret`,
    /// `endpoint_url` or `region`. A name that means nothing here is refused.
    ///
    /// A name that several clouds have is taken for that of the first of `locations` that is in one.
    pub fn with_options<'a>(
        self,
        locations: &[&OsStr],
        options: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> io::Result<Self> {
        let cloud = locations.iter().find_map(|location| prefix_of(location)).unwrap_or("AWS_");
        let options = options.into_iter().map(|(name, value)| Ok((variable(name, cloud)?, value)));
        let options = options.collect::<io::Result<Vec<_>>>()?;
        // `anon=False` only states the default.
        let is_given = |name: &&str| options.iter().any(|it| it.0 == *name && it.1 != "false");
        let displaced = DISPLACING.iter().filter(|(names, _)| names.iter().any(is_given));
        let config = displaced.flat_map(|it| it.1).fold(self, |config, &name| config.set(name, ""));
        Ok(options.into_iter().fold(config, |config, (name, value)| config.set(name, value)))
    }
}

/// What the variables of the cloud of `location` start with.
fn prefix_of(location: &OsStr) -> Option<&'static str> {
    match &*url_scheme(location)?.to_ascii_lowercase() {
        "s3" | "s3a" | "s3n" => Some("AWS_"),
        "gs" => Some("GOOGLE_"),
        "az" | "abfs" | "abfss" => Some("AZURE_"),
        _ => None,
    }
}

fn variable(option: &str, cloud: &str) -> io::Result<String> {
    let (option, upper) = (option.trim(), option.trim().to_ascii_uppercase());
    let is_it = |alias: &&str| alias.eq_ignore_ascii_case(option);
    let is_known =
        |known: &&str| upper == *known || known.ends_with('_') && upper.starts_with(known);
    let meanings = ALIASES.iter().filter(|(_, aliases)| aliases.iter().any(is_it));
    match meanings.min_by_key(|(variable, _)| !variable.starts_with(cloud)) {
        Some((variable, _)) => Ok((*variable).into()),
        None if option.contains('.') => Ok(option.into()),
        None if VARIABLES.iter().any(is_known) => Ok(upper),
        None => Err(invalid(
            format_args!("the storage option `{}`", escape(option.as_bytes())),
            "there is no such option; use `key`, `secret`, `token`, `endpoint_url`, `region`, `profile`, \
             `anon`, `account_name`, `sas_token`, or the name of an environment variable",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn given_keys_displace_all_of_the_environments() {
        let before = Config::new().set("AWS_SESSION_TOKEN", "old").set("AWS_REGION", "kept");
        let config =
            before.with_options(&[], [("Key", "a"), ("aws_secret_access_key", "b")]).unwrap();
        let names =
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"];
        assert_eq!(names.map(|name| config.get(name)), [Some("a"), Some("b"), None, Some("kept")]);
    }

    #[test]
    fn a_shared_name_is_for_one_cloud_alone() {
        let names = ["AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT"];
        for (url, meant) in ["s3://a", "gs://a", "abfss://a"].into_iter().zip(names) {
            let locations = ["a.hpf", url, "s3://source"].map(OsStr::new);
            let config = Config::new().with_options(&locations, [("endpoint_url", "x")]).unwrap();
            assert!(names.iter().all(|&name| config.get(name).is_some() == (name == meant)));
        }
    }

    #[test]
    fn an_unknown_option_is_named_and_its_value_is_not() {
        let message =
            Config::new().with_options(&[], [("secert", "hush")]).unwrap_err().to_string();
        assert!(message.contains("`secert`") && !message.contains("hush"), "{message}");
    }
}

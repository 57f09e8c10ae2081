//! Takes settings under the names that other libraries' `storage_options` have for them.

use std::io;

use hpf_format::name::escape;

use crate::Config;
use crate::url::invalid;

/// Each variable, and its names in s3fs, boto3 and `object_store`.
const ALIASES: [(&str, &[&str]); 8] = [
    ("AWS_ACCESS_KEY_ID", &["key", "access_key", "access_key_id"]),
    ("AWS_SECRET_ACCESS_KEY", &["secret", "secret_key", "secret_access_key"]),
    ("AWS_SESSION_TOKEN", &["token", "session_token", "aws_token"]),
    ("AWS_ENDPOINT_URL", &["endpoint", "endpoint_url", "aws_endpoint"]),
    ("AWS_REGION", &["region", "region_name"]),
    ("AWS_PROFILE", &["profile", "profile_name"]),
    ("AWS_SKIP_SIGNATURE", &["anon", "anonymous", "skip_signature"]),
    ("AWS_REQUEST_PAYER", &["requester_pays", "request_payer"]),
];

/// Variables that are taken as they are: by a start that ends in `_`, or else by the whole name.
const VARIABLES: [&str; 6] =
    ["AWS_", "HADOOP_", "HPF_CACHE", "HPF_CACHE_SIZE", "HPF_DFS_TOKEN", "HPF_TIMEOUT"];

/// An option that sets one of the first puts aside what the environment has for all of the second,
/// so that one account's token never goes with another's key.
const DISPLACING: [(&[&str], &[&str]); 2] = [
    (
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"],
        &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SKIP_SIGNATURE"],
    ),
    (&["AWS_ENDPOINT_URL"], &["AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3"]),
];

impl Config {
    /// [Sets](Self::set) each option, which may also have a usual short name such as `key`, `secret`,
    /// `endpoint_url` or `region`. A name that means nothing here is refused.
    pub fn with_options<'a>(
        self,
        options: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> io::Result<Self> {
        let options = options.into_iter().map(|(name, value)| Ok((variable(name)?, value)));
        let options = options.collect::<io::Result<Vec<_>>>()?;
        let is_given = |name: &&str| options.iter().any(|(given, _)| given == name);
        let displaced = DISPLACING.iter().filter(|(names, _)| names.iter().any(is_given));
        let config = displaced.flat_map(|it| it.1).fold(self, |config, &name| config.set(name, ""));
        Ok(options.into_iter().fold(config, |config, (name, value)| config.set(name, value)))
    }
}

fn variable(option: &str) -> io::Result<String> {
    let (option, upper) = (option.trim(), option.trim().to_ascii_uppercase());
    let is_it = |alias: &&str| alias.eq_ignore_ascii_case(option);
    let is_known =
        |known: &&str| upper == *known || known.ends_with('_') && upper.starts_with(known);
    match ALIASES.iter().find(|(_, aliases)| aliases.iter().any(is_it)) {
        Some((variable, _)) => Ok((*variable).into()),
        None if option.contains('.') => Ok(option.into()),
        None if VARIABLES.iter().any(is_known) => Ok(upper),
        None => Err(invalid(
            format_args!("the storage option `{}`", escape(option.as_bytes())),
            "hpf has none such; use `key`, `secret`, `token`, `endpoint_url`, `region`, `profile`, \
             `anon`, or the name of an environment variable",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn given_keys_displace_all_of_the_environments() {
        let before = Config::new().set("AWS_SESSION_TOKEN", "old").set("AWS_REGION", "kept");
        let config = before.with_options([("Key", "a"), ("aws_secret_access_key", "b")]).unwrap();
        let names =
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"];
        assert_eq!(names.map(|name| config.get(name)), [Some("a"), Some("b"), None, Some("kept")]);
    }

    #[test]
    fn an_unknown_option_is_named_and_its_value_is_not() {
        let message = Config::new().with_options([("secert", "hush")]).unwrap_err().to_string();
        assert!(message.contains("`secert`") && !message.contains("hush"), "{message}");
    }
}

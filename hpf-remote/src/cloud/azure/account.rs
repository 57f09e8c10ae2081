//! Finds the storage account of a URL, and those settings that belong to that account alone.

use std::io;

use crate::Config;
use crate::cloud::settings::{Form, is_name};

const USUAL_SUFFIX: &str = "core.windows.net";
/// A token is sent to the host in a URL, so that must be one of Microsoft's.
const SUFFIXES: [&str; 4] =
    [USUAL_SUFFIX, "core.usgovcloudapi.net", "core.chinacloudapi.cn", "fabric.microsoft.com"];

pub(super) struct Account {
    pub(super) name: String,
    pub(super) endpoint: String,
    pub(super) key: Option<String>,
    /// A shared access signature.
    pub(super) signature: Option<String>,
    /// Whether it is the one that the settings name.
    pub(super) is_configured: bool,
}

impl Account {
    /// `host` is what follows the `@` in the URL, if it has one.
    pub(super) fn find(config: &Config, host: Option<&str>) -> io::Result<Self> {
        let in_string = |field: &str| {
            let pairs = config.get("AZURE_STORAGE_CONNECTION_STRING")?.split(';');
            let mut pairs = pairs.filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(field))?.1.trim())
        };
        // As for the `az` command, a connection string stands for all the single variables.
        let has_string = config.get("AZURE_STORAGE_CONNECTION_STRING").is_some();
        let get = |field, names: &[&str]| {
            let variable = |name| config.get(&format!("AZURE_{name}"));
            if has_string { in_string(field) } else { names.iter().find_map(variable) }
        };
        let endpoint = get("BlobEndpoint", &["STORAGE_ENDPOINT", "ENDPOINT"]);
        let endpoint = endpoint.map(|it| Form::Endpoint.check("AZURE_STORAGE_ENDPOINT", it));
        let endpoint = endpoint.transpose()?;
        let in_endpoint = || {
            let (_, server) = endpoint.as_ref()?.split_once("://")?;
            // An emulator has the account in its path.
            let in_path = || Some(server.split_once('/')?.1).filter(|path| is_name(path));
            split_host(server).map(|(account, _)| account).or_else(in_path)
        };
        let configured = get("AccountName", &["STORAGE_ACCOUNT", "STORAGE_ACCOUNT_NAME"]);
        let configured = configured.or_else(in_endpoint);

        let (name, suffix) = match (host, configured) {
            (Some(host), _) => split_host(host).ok_or_else(|| {
                io::Error::other("after the `@` comes a host such as ACCOUNT.dfs.core.windows.net")
            })?,
            (None, Some(name)) => (name, in_string("EndpointSuffix").unwrap_or(USUAL_SUFFIX)),
            (None, None) => {
                return Err(io::Error::other(
                    "name the account in AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING, \
                     or as in az://CONTAINER@ACCOUNT.blob.core.windows.net/PATH",
                ));
            }
        };
        let name = Form::Name.check("AZURE_STORAGE_ACCOUNT", name)?;
        let usual =
            Form::Endpoint.check("EndpointSuffix", &format!("https://{name}.blob.{suffix}"))?;
        // Another account's endpoint would lead to its container of the same name.
        let applies = configured.is_none_or(|configured| configured == name);
        let own = |field, names| get(field, names).filter(|_| applies).map(String::from);
        Ok(Self {
            key: own("AccountKey", &["STORAGE_KEY", "STORAGE_ACCOUNT_KEY", "STORAGE_ACCESS_KEY"]),
            signature: own("SharedAccessSignature", &["STORAGE_SAS_TOKEN", "STORAGE_SAS_KEY"]),
            is_configured: configured == Some(&name),
            endpoint: endpoint.clone().filter(|_| applies).unwrap_or(usual),
            name,
        })
    }
}

/// The account in a host's name, and the suffix of its cloud.
fn split_host(host: &str) -> Option<(&str, &str)> {
    let (account, rest) = host.split_once('.')?;
    let suffix = rest.strip_prefix("dfs.").or_else(|| rest.strip_prefix("blob."))?;
    (is_name(account) && SUFFIXES.contains(&suffix)).then_some((account, suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(settings: &[(&str, &str)], host: Option<&str>) -> io::Result<String> {
        let config = settings.iter().fold(Config::new(), |it, &(name, value)| it.set(name, value));
        let Account { name, endpoint, key, signature, .. } = Account::find(&config, host)?;
        Ok(format!("{name} {endpoint} {}", key.or(signature).unwrap_or("-".into())))
    }

    #[test]
    fn a_connection_string_gives_the_account_its_endpoint_and_its_key() {
        for (string, expected) in [
            (
                "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=k==;EndpointSuffix=core.chinacloudapi.cn;",
                "a https://a.blob.core.chinacloudapi.cn k==",
            ),
            (
                "BlobEndpoint=https://a.blob.core.windows.net/; sharedaccesssignature=sv=1&sig=s",
                "a https://a.blob.core.windows.net sv=1&sig=s",
            ),
        ] {
            let settings =
                [("AZURE_STORAGE_CONNECTION_STRING", string), ("AZURE_STORAGE_KEY", "x")];
            assert_eq!(found(&settings, None).unwrap(), expected);
        }
    }

    #[test]
    fn a_url_with_another_account_gets_neither_the_key_nor_the_endpoint() {
        let settings = [
            ("AZURE_STORAGE_ACCOUNT", "a"),
            ("AZURE_STORAGE_KEY", "k"),
            ("AZURE_STORAGE_ENDPOINT", "http://127.0.0.1:1/a"),
        ];
        let at = |host| found(&settings, Some(host));
        assert_eq!(at("a.dfs.core.windows.net").unwrap(), "a http://127.0.0.1:1/a k");
        assert_eq!(at("b.dfs.core.windows.net").unwrap(), "b https://b.blob.core.windows.net -");
        assert!(at("a.dfs.example.com").is_err());
        let unnamed = found(&settings[1..], Some("b.dfs.core.windows.net"));
        assert_eq!(unnamed.unwrap(), "b https://b.blob.core.windows.net -");
    }
}

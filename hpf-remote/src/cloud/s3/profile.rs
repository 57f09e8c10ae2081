//! Finds the files of the `aws` command that a [`Config`] points to, and has AWS's library read them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::{EnvConfigFileKind as Kind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};
use hpf_format::name::escape;

use super::keys::causes;
use crate::Config;

/// The profile that the settings name, or else the default one.
pub(super) struct Profile {
    pub(super) name: String,
    pub(super) files: EnvConfigFiles,
    sections: ProfileSet,
}

impl Profile {
    /// `None` if no profile is named and there is no default.
    pub(super) fn load(config: &Config) -> io::Result<Option<Self>> {
        let named = config.get("AWS_PROFILE").or(config.get("AWS_DEFAULT_PROFILE"));
        let name = named.unwrap_or("default").to_owned();
        let mut files = EnvConfigFiles::builder();
        for (kind, variable, usual) in [
            (Kind::Config, "AWS_CONFIG_FILE", "~/.aws/config"),
            (Kind::Credentials, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
        ] {
            let path = config.get(variable).unwrap_or(usual);
            let path = match path.strip_prefix("~/") {
                Some(rest) => config.get("HOME").map(|home| Path::new(home).join(rest)),
                None => Some(PathBuf::from(path)),
            };
            let text = path.filter(|path| path.is_file()).map(|path| read(&path)).transpose()?;
            files = files.with_contents(kind, text.unwrap_or_default());
        }
        let (files, fs, env) = (files.build(), Fs::from_slice(&[]), Env::from_slice(&[]));
        let sections = aws_config::profile::load(&fs, &env, &files, Some(name.clone().into()));
        let sections = pollster::block_on(sections).map_err(|error| {
            io::Error::other(format!(
                "cannot read AWS's config and credentials: {}",
                causes(&error)
            ))
        })?;
        match (sections.get_profile(&name), named) {
            (Some(_), _) => Ok(Some(Self { name, files, sections })),
            (None, None) => Ok(None),
            (None, Some(_)) => {
                let name = escape(name.as_bytes());
                Err(io::Error::other(format!("there is no AWS profile called `{name}`")))
            }
        }
    }

    pub(super) fn get(&self, setting: &str) -> Option<&str> {
        self.sections.get(setting).filter(|value| !value.is_empty())
    }

    /// That for S3 in the profile's `services` section, or else the profile's own.
    pub(super) fn endpoint(&self) -> Option<String> {
        let setting = EnvConfigValue::new().profile("endpoint_url").service_id("S3");
        let no_variables = Env::from_slice(&[]);
        let found = setting.load(&no_variables, Some(&self.sections));
        found.map(|(value, _)| value.into_owned()).filter(|value| !value.is_empty())
    }
}

fn read(path: &Path) -> io::Result<String> {
    let text = fs::read_to_string(path).map_err(|error| {
        let path = escape(path.as_os_str().as_encoded_bytes());
        io::Error::other(format!("cannot read {path}: {error}"))
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

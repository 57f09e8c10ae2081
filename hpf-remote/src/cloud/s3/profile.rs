//! Finds the files of the `aws` command that a [`Config`] points to, and has AWS's library read them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::EnvConfigValue;
use aws_runtime::env_config::file::{EnvConfigFileKind as Kind, EnvConfigFiles};
use aws_types::os_shim_internal::{Env, Fs};
use hpf_format::name::escape;
use itertools::Itertools;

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
            let text = path.filter(|path| path.is_file()).map(|path| read(kind, &path));
            files = files.with_contents(kind, text.transpose()?.unwrap_or_default());
        }
        let files = files.build();
        let sections = parse(&files, &name)?;
        match (sections.get_profile(&name), named) {
            (Some(_), _) => Ok(Some(Self { name, files, sections })),
            (None, None) => Ok(None),
            (None, Some(_)) => {
                let hint = if name.contains(' ') { "; its name cannot have a space" } else { "" };
                let name = escape(name.as_bytes());
                Err(io::Error::other(format!("there is no AWS profile called `{name}`{hint}")))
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

fn parse(files: &EnvConfigFiles, name: &str) -> io::Result<ProfileSet> {
    let (fs, env) = (Fs::from_slice(&[]), Env::from_slice(&[]));
    let sections = aws_config::profile::load(&fs, &env, files, Some(name.to_owned().into()));
    pollster::block_on(sections).map_err(|error| io::Error::other(causes(&error)))
}

/// Parses the file by itself too, so that a fault is reported with its path.
fn read(kind: Kind, path: &Path) -> io::Result<String> {
    let checked = fs::read_to_string(path).and_then(|text| {
        let text = in_strict_form(&text);
        parse(&EnvConfigFiles::builder().with_contents(kind, &text).build(), "default")?;
        Ok(text)
    });
    checked.map_err(|error| {
        let path = escape(path.as_os_str().as_encoded_bytes());
        io::Error::other(format!("cannot read {path}: {error}"))
    })
}

/// Respells what the `aws` command takes and the library does not: indented settings, a colon in
/// place of `=`, and quotes around a profile's name. Lines keep their numbers.
fn in_strict_form(text: &str) -> String {
    let mut depth_of_setting = None;
    let respell = |line: &str| {
        let text = line.trim_start();
        let depth = line.len() - text.len();
        if text.is_empty() || text.starts_with(['#', ';']) {
            String::new()
        } else if depth_of_setting.is_some_and(|outer| depth > outer) {
            line.into()
        } else if text.starts_with('[') {
            depth_of_setting = None;
            text.replace(['"', '\''], "")
        } else {
            depth_of_setting = Some(depth);
            text.split_once(['=', ':']).map_or(text.into(), |(key, value)| format!("{key}={value}"))
        }
    };
    text.trim_start_matches('\u{feff}').lines().map(respell).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_in_every_spelling_that_the_aws_command_takes() {
        for text in [
            "[profile a]\nregion = r\ns3 =\n  region = nested\nrole_arn = arn:x",
            "  [profile \"a\"]\r\n\t# why\r\n\tregion: r\r\n\r\n\trole_arn=arn:x\r\n",
            "\u{feff}[profile a]\n  region = r\n  s3 =\n    region = nested\n  role_arn: arn:x",
        ] {
            let files = EnvConfigFiles::builder().with_contents(Kind::Config, in_strict_form(text));
            let profile = parse(&files.build(), "a").unwrap();
            let found = ["region", "role_arn"].map(|it| profile.get(it));
            assert_eq!(found, [Some("r"), Some("arn:x")], "{text}");
        }
    }
}

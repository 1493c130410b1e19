//! [`Profile`]: one profile of the shared AWS files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ini::{Ini, ParseOption, Properties};

use super::{GIVE_KEYS, Settings};
use crate::{Error, Result};

pub(super) struct Profile {
    pub(super) name: String,
    /// Those of the credentials file over those of the config file.
    pub(super) settings: Settings,
}

impl Profile {
    /// The default profile need not exist, and is then empty.
    pub(super) fn load(variables: &Settings) -> Result<Self> {
        let name = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE"));
        let name = name.unwrap_or("default");
        let config_path = locate(variables, "AWS_CONFIG_FILE", "config");
        let credentials_path = locate(variables, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
        let (config, credentials) = (read(&config_path)?, read(&credentials_path)?);
        let sections = [
            config.section(Some("default")).filter(|_| name == "default"),
            config.section(Some(format!("profile {name}"))),
            credentials.section(Some(name)),
        ];
        if name != "default" && sections.iter().all(Option::is_none) {
            return Err(Error::refused(format!(
                "there is no AWS profile `{name}` in {} or {}; correct or unset AWS_PROFILE",
                config_path.display(),
                credentials_path.display()
            )));
        }
        let mut settings = Settings::default();
        for (key, value) in sections.into_iter().flatten().flat_map(Properties::iter) {
            settings.set(&key.to_ascii_lowercase(), value);
        }
        let services = settings.get("services").map(|name| format!("services {name}"));
        if let Some(endpoint) = services.and_then(|it| s3_endpoint(config.section(Some(it))?)) {
            settings.set("endpoint_url", endpoint);
        }
        Ok(Self { name: name.to_owned(), settings })
    }

    /// Such a profile may hold keys as well, but those are of another identity.
    pub(super) fn check_needs_no_sign_in(&self) -> Result<()> {
        let has = |key| self.settings.get(key).is_some();
        let method = if has("role_arn") {
            "assumes a role"
        } else if has("sso_session") || has("sso_start_url") || has("login_session") {
            "signs in through SSO or a browser"
        } else {
            return Ok(());
        };
        let name = &self.name;
        Err(Error::refused(format!(
            "the AWS profile `{name}` {method}, which Neap cannot do itself; {GIVE_KEYS}, or use a \
             profile with `credential_process = aws configure export-credentials --profile {name}`"
        )))
    }
}

fn locate(variables: &Settings, variable: &str, file: &str) -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_else(|| "/".into());
    match variables.get(variable) {
        Some(path) => path.strip_prefix("~/").map_or(path.into(), |below| home().join(below)),
        None => home().join(".aws").join(file),
    }
}

fn read(path: &Path) -> Result<Ini> {
    let refuse = |cause: String| {
        Error::refused(format!("cannot read {} ({cause}); repair or remove it", path.display()))
    };
    let text = match std::fs::read_to_string(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            String::new()
        }
        text => text.map_err(|cause| refuse(cause.to_string()))?,
    };
    // The parser takes an indented comment for a key.
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let literal =
        ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() };
    Ini::load_from_str_opt(&lines.join("\n"), literal)
        .map_err(|cause| refuse(format!("line {} is not valid", cause.line)))
}

/// In a `services` section, a key with no value names the service that the next keys are for.
fn s3_endpoint(services: &Properties) -> Option<&str> {
    let keys = services.iter().skip_while(|&(key, _)| key != "s3").skip(1);
    let mut keys = keys.take_while(|(_, value)| !value.is_empty());
    keys.find(|&(key, _)| key == "endpoint_url").map(|(_, value)| value)
}

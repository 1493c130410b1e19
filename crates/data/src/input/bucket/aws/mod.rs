//! A client for S3, set up as the AWS tools would: from variables first, and then from a profile.

mod process;
mod profile;

use std::collections::BTreeMap;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::{RetryConfig, StaticCredentialProvider};
use url::Url;

use super::transport::Connector;
use super::{Client, without_log_in};
use crate::{Error, Result};
use process::CredentialProcess;
use profile::Profile;

const GIVE_KEYS: &str = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";

/// Values by name. An empty one counts as unset.
#[derive(Default)]
struct Settings(BTreeMap<String, String>);

impl Settings {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn set(&mut self, name: &str, value: &str) {
        if !value.trim().is_empty() {
            self.0.insert(name.to_owned(), value.trim().to_owned());
        }
    }

    fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

pub(super) fn connect(bucket: &str, retry: RetryConfig) -> Result<Client> {
    let variables = variables();
    let profile = Profile::load(&variables)?;
    // This passes on the settings that only `object_store` knows, such as those for encryption.
    let mut builder = AmazonS3Builder::new();
    for (name, value) in variables.0.iter().filter(|(name, _)| name.starts_with("AWS_")) {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    let region = region(&variables, &profile)?;
    let endpoint = endpoint(&variables, &profile)?;
    if let Some(endpoint) = &endpoint {
        builder = builder
            .with_config(object_store::aws::AmazonS3ConfigKey::S3Endpoint, endpoint)
            .with_allow_http(endpoint.starts_with("http://"));
    }
    let (builder, credentials) = with_credentials(builder, &variables, &profile)?;
    let builder = builder
        .with_bucket_name(bucket)
        .with_region(region)
        .with_retry(retry)
        .with_http_connector(Connector::new()?);
    let endpoint = endpoint.unwrap_or_else(|| format!("S3 in {region}"));
    Client::of(builder.build(), &endpoint, &credentials)
}

fn variables() -> Settings {
    let mut variables = Settings::default();
    for (name, value) in std::env::vars_os() {
        if let Some((name, value)) = name.to_str().zip(value.to_str()) {
            variables.set(name, value);
        }
    }
    variables
}

fn region<'a>(variables: &'a Settings, profile: &'a Profile) -> Result<&'a str> {
    let region = variables.get("AWS_REGION").or(variables.get("AWS_DEFAULT_REGION"));
    let region = region.or(profile.settings.get("region")).unwrap_or("us-east-1");
    if region.chars().all(|next| next.is_ascii_alphanumeric() || "-_".contains(next)) {
        return Ok(region);
    }
    Err(Error::refused(format!("{region:?} is not a region; set AWS_REGION to one like eu-west-1")))
}

/// `object_store` would panic on one that is not a URL.
fn endpoint(variables: &Settings, profile: &Profile) -> Result<Option<String>> {
    let names = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
    let given = names.iter().find_map(|name| variables.get(name));
    let Some(given) = given.or(profile.settings.get("endpoint_url")) else { return Ok(None) };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.query().or(url.fragment()).is_none()
            && url.as_str().chars().all(|it| it.is_ascii_alphanumeric() || "-._~:/[]%".contains(it))
    };
    let url = Url::parse(given).ok().filter(is_plain).ok_or_else(|| {
        let given = without_log_in(given);
        Error::refused(format!(
            "the endpoint {given:?} is not valid; set AWS_ENDPOINT_URL to a URL like \
             http://localhost:9000"
        ))
    })?;
    Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
}

/// Also says where they come from. Those of roles are left to `object_store`, which renews them.
fn with_credentials(
    builder: AmazonS3Builder,
    variables: &Settings,
    profile: &Profile,
) -> Result<(AmazonS3Builder, String)> {
    let has = |names: &[&str]| names.iter().all(|name| variables.get(name).is_some());
    let fixed = |keys| Arc::new(StaticCredentialProvider::new(keys));
    let (in_profile, names) = (
        format!("the AWS profile `{}`", profile.name),
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
    );
    if variables.is_true("AWS_SKIP_SIGNATURE") {
        return Ok((builder, "nowhere, as AWS_SKIP_SIGNATURE is set".into()));
    }
    if let Some(keys) = keys(variables, names)? {
        let source = format!("{} and {}", names[0], names[1]);
        return Ok((builder.with_credentials(fixed(keys)), source));
    }
    if has(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"]) {
        return Ok((builder, "AWS_WEB_IDENTITY_TOKEN_FILE".into()));
    }
    profile.check_needs_no_sign_in()?;
    let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
    if let Some(keys) = keys(&profile.settings, names).map_err(|error| error.at(&in_profile))? {
        return Ok((builder.with_credentials(fixed(keys)), in_profile));
    }
    if let Some(command) = profile.settings.get("credential_process") {
        let process = CredentialProcess::new(command, &profile.name);
        return Ok((builder.with_credentials(Arc::new(process)), in_profile));
    }
    if has(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
        || has(&["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"])
    {
        return Ok((builder, "the container's role".into()));
    }
    if variables.is_true("AWS_EC2_METADATA_DISABLED") {
        return Err(Error::refused(format!(
            "there are no credentials; {GIVE_KEYS}, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for \
             a public bucket"
        )));
    }
    Ok((builder, "the machine's role".into()))
}

fn keys(settings: &Settings, names: [&str; 3]) -> Result<Option<AwsCredential>> {
    // They go into headers, and `object_store` would panic on what no header can hold.
    let is_damaged =
        |name: &&&str| settings.get(name).is_some_and(|it| it.contains(char::is_control));
    if let Some(name) = names.iter().find(is_damaged) {
        return Err(Error::refused(format!("{name} holds a control character; copy it again")));
    }
    match names.map(|name| settings.get(name).map(str::to_owned)) {
        [Some(key_id), Some(secret_key), token] => {
            Ok(Some(AwsCredential { key_id, secret_key, token }))
        }
        [None, None, _] => Ok(None),
        _ => Err(Error::refused(format!(
            "only one of {} and {} is set; set both",
            names[0], names[1]
        ))),
    }
}

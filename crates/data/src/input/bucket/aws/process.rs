//! [`CredentialProcess`]: credentials from the command that a profile names.

use std::fmt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::compute::kernels::cast_utils::string_to_timestamp_nanos;
use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

const RUN_TIME_MAX: Duration = Duration::from_secs(10);
/// So that no request is signed with credentials that expire on its way.
const RENEW_BEFORE: Duration = Duration::from_secs(300);
/// A command may keep giving credentials that are about to expire, or keep failing.
const KEEP_MIN: Duration = Duration::from_secs(10);

pub(super) struct CredentialProcess {
    command: String,
    profile: String,
    last: Mutex<Option<Run>>,
}

struct Run {
    outcome: Result<Arc<AwsCredential>, String>,
    /// `None` if the credentials never expire.
    renew_at: Option<SystemTime>,
    expires_at: Option<SystemTime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl CredentialProcess {
    pub(super) fn new(command: &str, profile: &str) -> Self {
        Self { command: command.to_owned(), profile: profile.to_owned(), last: Mutex::new(None) }
    }

    /// Keeps the credentials of `last` while they hold and no others are to be had.
    async fn run(&self, last: Option<Run>) -> Run {
        let answer = self.ask().await;
        let soonest = SystemTime::now() + KEEP_MIN;
        let Answer { access_key_id, secret_access_key, session_token, expiration } = match answer {
            Ok(answer) => answer,
            Err(cause) => {
                let failed = Run { outcome: Err(cause), renew_at: None, expires_at: None };
                let kept = last.filter(|run| run.expires_at.is_some_and(|time| soonest < time));
                return Run { renew_at: Some(soonest), ..kept.unwrap_or(failed) };
            }
        };
        let expires_at = expiration.map(|text| {
            let nanos = string_to_timestamp_nanos(&text).unwrap_or(0).max(0).unsigned_abs();
            UNIX_EPOCH + Duration::from_nanos(nanos)
        });
        let renew_at = expires_at.map(|time| soonest.max(time - RENEW_BEFORE));
        let keys = AwsCredential {
            key_id: access_key_id,
            secret_key: secret_access_key,
            token: session_token,
        };
        Run { outcome: Ok(Arc::new(keys)), renew_at, expires_at }
    }

    /// What it prints is secret, and so is in no error.
    async fn ask(&self) -> Result<Answer, String> {
        let mut command = Command::new("sh");
        command.args(["-c", &self.command]).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(RUN_TIME_MAX, command.output())
            .await
            .map_err(|_| format!("has not ended after {RUN_TIME_MAX:?}"))?
            .map_err(|cause| format!("cannot run ({cause})"))?;
        if !output.status.success() {
            return Err(format!("failed ({})", output.status));
        }
        let is_sendable = |answer: &Answer| {
            let mut sent = answer.session_token.iter().chain([&answer.access_key_id]);
            sent.all(|text| !text.contains(char::is_control))
        };
        let answer = serde_json::from_slice(&output.stdout).ok().filter(is_sendable);
        answer.ok_or_else(|| "printed no JSON with AccessKeyId and SecretAccessKey".to_owned())
    }
}

#[async_trait]
impl CredentialProvider for CredentialProcess {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        let is_fresh = |run: &Run| run.renew_at.is_none_or(|time| SystemTime::now() < time);
        let run = match last.take() {
            Some(run) if is_fresh(&run) => run,
            stale => self.run(stale).await,
        };
        last.insert(run).outcome.clone().map_err(|cause| {
            let message = format!(
                "the `credential_process` of the AWS profile `{}` {cause}; run it yourself to see why",
                self.profile
            );
            object_store::Error::Unauthenticated { path: String::new(), source: message.into() }
        })
    }
}

impl fmt::Debug for CredentialProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CredentialProcess").field("profile", &self.profile).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failed_renewal_leaves_the_keys_until_they_expire() {
        for (seconds_left, is_kept) in [(200, true), (0, false)] {
            let keys = AwsCredential { key_id: "id".into(), secret_key: "key".into(), token: None };
            let (process, now) = (CredentialProcess::new("false", "p"), SystemTime::now());
            *process.last.lock().await = Some(Run {
                outcome: Ok(keys.into()),
                renew_at: Some(UNIX_EPOCH),
                expires_at: Some(now + Duration::from_secs(seconds_left)),
            });
            assert_eq!(process.get_credential().await.is_ok(), is_kept);
        }
    }
}

//! The connection to EC2 in one region. The main type is [`Api`].

use std::{error::Error, time::Duration};

use aws_config::{BehaviorVersion, Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_ec2::{
    Client,
    config::{Credentials, ProvideCredentials},
    error::{ProvideErrorMetadata, SdkError},
    types::Filter,
};
use backon::{BackoffBuilder, ExponentialBuilder};
use neap_types::{ClusterName, describe};
use tokio::time::sleep;

use crate::{
    error::Problem,
    failure::{Failure, Kind},
    pool::Access,
    rate::{Bucket, Rates},
    region, tags,
};

const NO_MACHINE: &str = "i-00000000000000000";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Half of a fleet's deadline for a provider, which leaves time to wait for the rate limits.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Api {
    pub(crate) client: Client,
    pub(crate) quotas: aws_sdk_servicequotas::Client,
    pub(crate) region: String,
    pub(crate) rates: Rates,
}

impl Api {
    /// Finds the region and the credentials, and proves them with one call.
    pub(crate) async fn open(cluster: &ClusterName, access: &Access) -> Result<Self, Problem> {
        let config = Box::pin(load_config(access)).await?;
        let region = config.region().map(Region::to_string).ok_or_else(|| {
            let remedy = "set `region`, or `AWS_REGION`, or a region in the AWS profile";
            Problem::new("region", "no region is set", remedy)
        })?;
        region::check_form(&region)?;
        find_credentials(&config).await?;

        let quotas = aws_sdk_servicequotas::Client::new(&config);
        let api = Self { client: Client::new(&config), quotas, region, rates: Rates::new() };
        // It matches no machine, so it is as quick beside a large fleet as beside none.
        let probe = api.client.describe_instances().filters(filter("instance-id", [NO_MACHINE]));
        let probe = probe.filters(tags::cluster_filter(cluster));
        match api.read("DescribeInstances", || probe.clone().send()).await {
            Ok(_) => Ok(api),
            Err(failure) => {
                let own = access.own_endpoint();
                Err(blame_probe(&failure, &api.region, own.as_deref().or(config.endpoint_url())))
            }
        }
    }

    /// Makes a call that changes nothing.
    pub(crate) async fn read<T, E, F>(
        &self,
        action: &'static str,
        call: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        send(action, &self.rates.reads, Kind::is_transient, call).await
    }

    /// Reads every page. `call` takes the token that `next` finds in the page before.
    pub(crate) async fn read_pages<T, E, F>(
        &self,
        action: &'static str,
        call: impl Fn(Option<String>) -> F,
        next: fn(&T) -> Option<&str>,
    ) -> Result<Vec<T>, Failure>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        let (mut pages, mut token) = (Vec::new(), None::<String>);
        loop {
            let page = self.read(action, || call(token.clone())).await?;
            let following = next(&page).filter(|it| !it.is_empty()).map(str::to_owned);
            pages.push(page);
            if following.is_none() || following == token {
                return Ok(pages);
            }
            token = following;
        }
    }
}

/// Makes a call at the rate of `bucket`, and a few times more while `is_worth_retrying`.
pub(crate) async fn send<T, E, F>(
    action: &'static str,
    bucket: &Bucket,
    is_worth_retrying: fn(Kind) -> bool,
    call: impl Fn() -> F,
) -> Result<T, Failure>
where
    E: ProvideErrorMetadata + Error + 'static,
    F: Future<Output = Result<T, SdkError<E>>>,
{
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(300));
    let mut pauses = backoff.with_max_times(2).with_jitter().build();
    loop {
        bucket.take_one().await;
        // The SDK's futures take tens of kilobytes each.
        let failure = match Box::pin(call()).await {
            Ok(reply) => return Ok(reply),
            Err(error) => Failure::of(action, &error),
        };
        tracing::debug!("{failure}");
        match pauses.next().filter(|_| is_worth_retrying(failure.kind)) {
            Some(pause) => sleep(pause).await,
            None => return Err(failure),
        }
    }
}

pub(crate) fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    let values = values.into_iter().map(Into::into).collect();
    Filter::builder().name(name).set_values(Some(values)).build()
}

async fn load_config(access: &Access) -> Result<SdkConfig, Problem> {
    let timeouts =
        TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(CALL_TIMEOUT);
    // The SDK's retries would skip the rate limits, and take "sold out" for a passing server error.
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build());
    if let Some(region) = &access.region {
        region::check_form(region)?;
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(url) = &access.endpoint {
        if !url.starts_with("https://") && !url.starts_with("http://") {
            let remedy = "give a URL that starts with https:// or http://";
            return Err(Problem::new("endpoint", format!("{url:?} is not a URL"), remedy));
        }
        loader = loader.endpoint_url(url);
    }
    if let Some(key) = &access.key {
        loader =
            loader.credentials_provider(Credentials::new(&key.id, &key.secret, None, None, "pool"));
    }
    Ok(loader.load().await)
}

async fn find_credentials(config: &SdkConfig) -> Result<(), Problem> {
    let problem = |cause: String| {
        let remedy = "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or `AWS_PROFILE`, or run \
                      `aws configure` or `aws sso login`";
        Problem::new("credentials", cause, remedy)
    };
    let not_found = "no AWS credentials were found";
    let provider = config.credentials_provider().ok_or_else(|| problem(not_found.to_owned()))?;
    let found = provider.provide_credentials().await;
    found.map(drop).map_err(|error| match describe(&error) {
        // The rest lists every place that had none.
        why if why.starts_with("the credential provider was not enabled") => {
            problem(not_found.into())
        }
        why => problem(format!("{not_found} ({why})")),
    })
}

fn blame_probe(failure: &Failure, region: &str, endpoint: Option<&str>) -> Problem {
    let is_ec2_answering =
        matches!(failure.kind, Kind::Throttled | Kind::Denied) && !failure.code.is_empty();
    let is_endpoint_down = endpoint.is_some() && failure.kind == Kind::NotSent;
    if !is_ec2_answering && !is_endpoint_down && !region::is_known(region) {
        return region::unknown(region, format!("`{region}` is not a known region, and {failure}"));
    }
    match endpoint {
        Some(url) if failure.code.is_empty() => {
            let cause = format!("{url} does not answer as EC2 does: {failure}");
            let problem =
                Problem::new("endpoint", cause, "check the URL, and that its server runs");
            Problem { is_transient: failure.kind.is_transient(), ..problem }
        }
        _ => failure.blame("region", "check the region and the endpoint"),
    }
}

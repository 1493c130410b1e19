//! What tests of the provider as a library share.

use neap_cloud::{CloudError, CloudProvider, Grant, Shape};
use neap_ec2::{Ec2Pool, Ec2Provider, Ec2Type};
use neap_tests::{ec2::Ec2, minio};

/// The pool `cpu`. With its region, endpoint and keys given, the SDK looks for none elsewhere.
pub(crate) fn pool(ec2: &Ec2, types: &[&str]) -> Ec2Pool {
    let keys = minio::credential();
    let pool = Ec2Pool::new("cpu").region("us-east-1").endpoint(ec2.url());
    pool.access_key(keys.key_id, keys.secret_key).types(types.iter().copied().map(Ec2Type::new))
}

pub(crate) async fn connect(cluster: &str, pool: Ec2Pool) -> Ec2Provider {
    Ec2Provider::connect(&cluster.into(), vec![pool]).await.unwrap()
}

/// Asks for spot machines of one type in the first zone.
pub(crate) async fn launch(
    provider: &Ec2Provider,
    request: &str,
    machine_type: &str,
    count: u32,
) -> Result<Grant, CloudError> {
    let shape = Shape::from([(format!("cpu/{machine_type}/us-east-1a/spot").into(), count)]);
    Ok(provider.launch(&request.into(), &shape).await?.into_values().next().unwrap())
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

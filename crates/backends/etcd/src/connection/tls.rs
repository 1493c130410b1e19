//! Reads the certificates and the key that the options name.

use std::path::Path;

use etcd_client::{Certificate, Identity, TlsOptions};

use crate::{ConnectError, EtcdOptions};

/// `None` if TLS is off.
pub(super) async fn settings(options: &EtcdOptions) -> Result<Option<TlsOptions>, ConnectError> {
    let Some(authority) = &options.ca_certificate else {
        return match options.client_certificate {
            None => Ok(None),
            Some(_) => Err(ConnectError::Settings(
                "a client certificate needs TLS; set ETCDCTL_CACERT to the certificate that \
                 signed etcd's"
                    .into(),
            )),
        };
    };
    let authority = read_pem(authority, "ETCDCTL_CACERT", "CERTIFICATE").await?;
    let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(authority));
    if let Some((certificate, key)) = &options.client_certificate {
        let certificate = read_pem(certificate, "ETCDCTL_CERT", "CERTIFICATE").await?;
        let key = read_pem(key, "ETCDCTL_KEY", "PRIVATE KEY").await?;
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    Ok(Some(tls))
}

async fn read_pem(path: &Path, variable: &str, label: &str) -> Result<Vec<u8>, ConnectError> {
    let unusable = |problem: String| {
        let (path, label) = (path.display(), label.to_lowercase());
        ConnectError::Settings(format!(
            "cannot use `{path}`: {problem}; set {variable} to a PEM file with a {label}"
        ))
    };
    let metadata = tokio::fs::metadata(path).await.map_err(|it| unusable(it.to_string()))?;
    // A pipe or a device might never end.
    if !metadata.is_file() {
        return Err(unusable("it is not a file".into()));
    }
    let pem = tokio::fs::read(path).await.map_err(|it| unusable(it.to_string()))?;
    if !String::from_utf8_lossy(&pem).contains(&format!("{label}-----")) {
        return Err(unusable("it holds something else".into()));
    }
    Ok(pem)
}

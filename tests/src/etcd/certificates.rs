//! A new authority, and a certificate from it. The main type is [`Certificates`].

use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// Paths of PEM files. The certificate is for 127.0.0.1, and serves as a client's too.
#[derive(Clone, Debug)]
pub(super) struct Certificates {
    pub(super) authority: String,
    pub(super) certificate: String,
    pub(super) key: String,
}

impl Certificates {
    pub(super) fn write(folder: &Path) -> Self {
        let [authority, certificate, key] = generate().expect("cannot make certificates");
        let write = |name: &str, pem: String| {
            let path = folder.join(name);
            fs::write(&path, pem).expect("cannot write a certificate");
            path.display().to_string()
        };
        Self {
            authority: write("ca.pem", authority),
            certificate: write("certificate.pem", certificate),
            key: write("key.pem", key),
        }
    }
}

fn generate() -> Result<[String; 3], rcgen::Error> {
    let (authority_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Neap's tests");
    let authority = params.self_signed(&authority_key)?;
    let issuer = Issuer::new(params, authority_key);
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &issuer)?;
    Ok([authority.pem(), certificate.pem(), key.serialize_pem()])
}

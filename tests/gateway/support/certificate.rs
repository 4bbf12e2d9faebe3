//! A server's certificate for `localhost`, in files.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub struct Certificate(TempDir);

impl Certificate {
    /// From an authority of its own.
    pub fn issued() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = localhost().signed_by(&key, &authority).unwrap();
        Self::save(&authority.pem(), &certificate.pem(), &key)
    }

    /// As `openssl req -x509` makes it.
    pub fn self_signed(last_year: i32) -> Self {
        let (mut params, key) = (localhost(), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let certificate = params.self_signed(&key).unwrap().pem();
        Self::save(&certificate, &certificate, &key)
    }

    fn save(authority: &str, certificate: &str, key: &KeyPair) -> Self {
        let directory = TempDir::new().unwrap();
        for (name, pem) in [("ca", authority), ("cert", certificate), ("key", &key.serialize_pem())] {
            fs::write(directory.path().join(name), pem).unwrap();
        }
        Self(directory)
    }

    /// The path of `ca`, `cert` or `key`.
    pub fn file(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }
}

fn localhost() -> CertificateParams {
    CertificateParams::new(["localhost".to_owned()]).unwrap()
}

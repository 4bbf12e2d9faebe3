//! The certificate authorities that a TLS client trusts, whatever it connects to.

use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Each certificate can serve as a root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Authorities(Vec<CertificateDer<'static>>);

impl Authorities {
    pub fn in_file(path: &Path) -> Result<Self, String> {
        let shown = path.display();
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {shown}: {error}"))?;
        let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(format!("{shown} holds no PEM certificate")),
            Ok(found) if found.iter().all(is_usable) => Ok(Self(found)),
            _ => Err(format!("{shown} holds a damaged certificate")),
        }
    }

    pub(crate) fn of_system() -> Result<Self, String> {
        Self::default().and_system()
    }

    /// These and the system's.
    pub fn and_system(&self) -> Result<Self, String> {
        let system = rustls_native_certs::load_native_certs().certs.into_iter().filter(is_usable);
        let all: Vec<_> = self.0.iter().cloned().chain(system).collect();
        if all.is_empty() {
            return Err("this system has no CA certificates; install them, or name a CA file".to_owned());
        }
        Ok(Self(all))
    }

    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.0
    }

    pub fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.0.iter().cloned());
        roots
    }
}

fn is_usable(certificate: &CertificateDer<'_>) -> bool {
    RootCertStore::empty().add(certificate.clone()).is_ok()
}

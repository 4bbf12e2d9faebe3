//! TLS to PostgreSQL and Redis. It names its provider, since a program that embeds the engine may install none.

mod authorities;

use std::sync::Arc;

pub use authorities::Authorities;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use x509_cert::der::{Decode, Encode};

/// What a server's certificate must prove.
#[derive(Debug)]
pub(crate) enum Trust {
    Anyone,
    Issuer(Authorities),
    IssuerAndName(Authorities),
}

#[allow(deprecated, reason = "ring builds without a C++ toolchain or CMake")]
fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

pub(crate) fn client(trust: Trust) -> Result<ClientConfig, String> {
    let provider = provider();
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    Ok(ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (Trust::Issuer(authorities) | Trust::IssuerAndName(authorities)) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // `openssl req -x509` marks a self-signed certificate as a CA, which a chain may not end in.
        if authorities.certificates().contains(certificate) {
            require_current(certificate, now)?;
        } else {
            let (roots, algorithms) = (&authorities.roots(), self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms)?;
        }
        if matches!(self.trust, Trust::IssuerAndName(_)) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// Takes the key alone, since rustls cannot read the X.509 v1 that `openssl x509 -req` writes.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = fields(certificate)?.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields(certificate: &[u8]) -> Result<x509_cert::TbsCertificate, CertificateError> {
    let parsed = x509_cert::Certificate::from_der(certificate);
    Ok(parsed.map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

fn require_current(certificate: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let validity = fields(certificate)?.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

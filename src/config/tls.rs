//! `server.tls`

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::ConfigError;
use super::value::Value;

pub fn read(value: &Value<'_>) -> Result<Arc<ServerConfig>, ConfigError> {
    let table = value.table(&["cert", "key"])?;
    let cert = table.required("cert", "give the PEM file of the certificate and its chain")?;
    let key = table.required("key", "give the PEM file of the private key")?;
    let chain = CertificateDer::pem_slice_iter(cert.pem()?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(|_| cert.error("this file has a damaged PEM block"))?;
    if chain.is_empty() {
        return Err(cert.error("this file holds no PEM certificate"));
    }
    let secret = PrivateKeyDer::from_pem_slice(key.pem()?.as_bytes());
    let secret =
        secret.map_err(|_| key.error("this file holds no PEM private key, or one with a passphrase"))?;

    let provider =
        CryptoProvider::get_default().ok_or_else(|| value.error("no TLS provider is installed"))?;
    let mut config = ServerConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| key.error(format!("this key cannot be used with the certificate: {error}")))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

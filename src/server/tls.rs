//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

impl Tls {
    /// From PEM files: the certificate followed by its chain, and its private key.
    pub fn load(certificates: &Path, key: &Path) -> Result<Self, String> {
        let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
        let chain: Vec<_> = chain.map_err(|error| {
            format!("cannot read the certificate {}: {error}", certificates.display())
        })?;
        let private_key = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| format!("cannot read the TLS key {}: {error}", key.display()))?;
        let provider = crypto::aws_lc_rs::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key));
        let mut config = config.map_err(|error| {
            format!("cannot use {} with {}: {error}", certificates.display(), key.display())
        })?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }
}

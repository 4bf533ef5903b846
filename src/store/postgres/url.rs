//! Where the database is, and how the connection to it is protected.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

/// A `postgres://` URL. It shows as its hosts alone, since it may hold a password.
#[derive(Clone)]
pub struct DatabaseUrl {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("the database URL must start with postgres://".into());
        }
        // The driver lacks libpq's parameters for verifying, and here TLS always verifies.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut kept, mut roots) = (Vec::new(), None);
        for parameter in query.split('&') {
            match parameter.split_once('=') {
                Some(("sslrootcert", path)) => roots = Some(percent_decode_str(path)),
                Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
                _ => kept.push(parameter),
            }
        }
        let mut config: Config =
            format!("{address}?{}", kept.join("&")).parse().map_err(|error| {
                format!("the database URL is wrong: {}", super::connections::cause(&error))
            })?;
        // To "prefer" TLS is to drop it for whoever asks.
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_plain = roots.is_none() && is_local(&config);
            config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        }
        let tls = ClientConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider has them")
            .with_root_certificates(authorities(roots.map(|it| it.decode_utf8_lossy()).as_deref())?)
            .with_no_client_auth();
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}

fn is_local(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        })
}

/// Those of a PEM file, or else the public ones.
fn authorities(path: Option<&str>) -> Result<RootCertStore, String> {
    let Some(path) = path.filter(|&path| path != "system") else {
        return Ok(webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect());
    };
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let certificates: Vec<_> =
        certificates.map_err(|error| format!("cannot read sslrootcert {path}: {error}"))?;
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err(format!("sslrootcert {path} holds no PEM certificate")),
        _ => Ok(roots),
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let hosts = Vec::from_iter(self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        }));
        write!(formatter, "the database on {}", hosts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_or_the_url_itself_can_do_without_tls() {
        for (url, mode) in [
            ("postgres://localhost/db", SslMode::Disable),
            ("postgres://[::1],127.0.0.1:5433/db", SslMode::Disable),
            ("postgres://db.invalid/db?sslmode=disable", SslMode::Disable),
            ("postgres://db.invalid/db", SslMode::Require),
            ("postgres://localhost,db.invalid/db?sslmode=prefer", SslMode::Require),
            ("postgres://localhost/db?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://localhost/db?sslmode=verify-full&sslrootcert=system", SslMode::Require),
        ] {
            assert_eq!(url.parse::<DatabaseUrl>().unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn the_password_shows_nowhere() {
        let url: DatabaseUrl = "postgres://ann:hunter2@localhost/db".parse().unwrap();
        assert_eq!(url.to_string(), "the database on localhost");
        let Err(error) = "postgres://ann:hunter2@localhost/db?what=1".parse::<DatabaseUrl>() else {
            panic!("it parsed");
        };
        assert!(error.contains("what") && !error.contains("hunter2"), "{error}");
    }
}

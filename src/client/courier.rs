//! Carries a node's messages to the others over HTTP.

use std::io;
use std::time::Duration;

use ureq::tls::TlsConfig;

use crate::api::{NODE_PASS_HEADER, NODE_PATH};
use crate::engine::Courier;

/// Longer than a purge waits for a node's readers.
const LONGEST_WAIT: Duration = Duration::from_secs(90);
const IDLE_CONNECTIONS: usize = 64;

pub struct HttpCourier(ureq::Agent);

impl Default for HttpCourier {
    fn default() -> Self {
        // A message and its reply are sealed under the nodes' own key, which proves more than a
        // certificate would. Nodes' addresses are seldom in their certificates.
        let tls = TlsConfig::builder().disable_verification(true).build();
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .tls_config(tls)
            .max_idle_connections(16 * IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS)
            .timeout_connect(Some(Duration::from_secs(3)))
            .timeout_send_body(Some(LONGEST_WAIT))
            .timeout_recv_response(Some(LONGEST_WAIT))
            .timeout_recv_body(Some(LONGEST_WAIT));
        Self(config.build().into())
    }
}

impl Courier for HttpCourier {
    fn deliver(&self, url: &str, pass: &str, message: &[u8]) -> io::Result<Vec<u8>> {
        let request = self.0.post([url, NODE_PATH].concat()).header(NODE_PASS_HEADER, pass);
        let reply =
            request.send(message).and_then(|it| it.into_body().into_with_config().read_to_vec());
        reply.map_err(ureq::Error::into_io)
    }
}

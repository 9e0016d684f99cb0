//! Builds HTTP clients that take their settings from the config and none from the environment.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::{Certificate, Client, ClientBuilder, Identity, Proxy, Response};

use crate::system::config::Exporter;

/// How much of a reply is read, unless it is a query's result.
pub const MAX_REPLY: usize = 64 << 10;

pub fn builder() -> ClientBuilder {
    #[expect(
        deprecated,
        reason = "the other provider is a large C library, whose loading every hook would pay for"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would turn a POST into a GET, and carry custom credentials to another host.
    Client::builder()
        .user_agent(concat!("hooktel/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

/// A client for the daemon's own port.
pub fn local() -> reqwest::Result<Client> {
    builder().no_proxy().tls_certs_only([]).build()
}

/// A client for `url`, with an exporter's proxy and certificates.
pub fn for_exporter(exporter: &Exporter, url: &url::Url) -> Result<ClientBuilder> {
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let mut builder = builder().no_proxy().timeout(exporter.timeout);
    if let Some(proxy) = &exporter.proxy {
        builder = builder.proxy(Proxy::all(proxy.0.clone()).map_err(reqwest::Error::without_url)?);
    }
    if let Some(path) = &exporter.ca_file {
        let roots =
            Certificate::from_pem_bundle(&read(path)?).ok().filter(|roots| !roots.is_empty());
        builder = builder.tls_certs_merge(
            roots.with_context(|| format!("{} holds no PEM certificate", path.display()))?,
        );
    } else if url.scheme() == "http" && exporter.proxy.is_none() && exporter.endpoints.is_empty() {
        // Plain HTTP must work on a machine that has no CA roots, and need not load them.
        builder = builder.tls_certs_only([]);
    }
    if let (Some(certificate), Some(key)) = (&exporter.client_cert, &exporter.client_key) {
        let pem = [read(certificate)?, b"\n".to_vec(), read(key)?].concat();
        builder = builder.identity(
            Identity::from_pem(&pem).context("client_cert and client_key are not a PEM pair")?,
        );
    }
    Ok(builder)
}

/// An error with its causes, and without the URL, which may hold a credential.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        "no answer in time".to_owned()
    } else {
        format!("{:#}", anyhow::Error::from(error.without_url()))
    }
}

/// Reads a body up to about `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

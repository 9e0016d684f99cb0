//! Calls Grafana's HTTP API.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Client, Method, StatusCode};
use serde_json::Value;

use crate::enrich::redact::{MASK, Redactor};
use crate::otlp::export::client;
use crate::system::config::Endpoint;

pub struct Api {
    client: Client,
    pub base: Endpoint,
    token: Option<String>,
}

impl Api {
    pub fn new(base: Endpoint, token: Option<String>) -> Result<Api> {
        let client = client::builder().timeout(Duration::from_secs(30)).build()?;
        Ok(Api { client, base, token })
    }

    /// Gives `None` for a status in `tolerated`.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        tolerated: &[StatusCode],
    ) -> Result<Option<Value>> {
        let mut request = self
            .client
            .request(method, self.base.joined(path))
            .header("X-Disable-Provenance", "true");
        request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));
        request = body.iter().fold(request, |request, body| request.json(body));
        let unreachable =
            |error| anyhow!("cannot reach {}: {}", self.base, client::describe(error));
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = client::body(response, 8 << 20).await.map_err(unreachable)?;
        let words =
            self.token.iter().fold(String::from_utf8_lossy(&body).into_owned(), |words, token| {
                words.replace(token, MASK)
            });
        match status {
            _ if tolerated.contains(&status) => Ok(None),
            _ if status.is_success() => serde_json::from_slice(&body)
                .map(Some)
                .with_context(|| format!("{} does not answer as Grafana does", self.base)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!(
                    "Grafana answered {status} for {path}; give an Editor service account's token with --token-file"
                )
            }
            _ => bail!(
                "Grafana answered {status} for {path}: {}",
                Redactor::default().line(&words, 300)
            ),
        }
    }
}

//! `grafana push`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand};
use reqwest::{Client, Method, StatusCode};
use serde_json::{Value, json};

use super::init::read_token;
use super::output::{self, say};
use crate::agents::json::Lenient;
use crate::config::Endpoint;
use crate::config::environment::variable;
use crate::export::client;
use crate::redact::{MASK, Redactor};

const FOLDER: &str = "hooktel";
const DASHBOARDS: [&str; 3] = [
    include_str!("../../dashboards/overview.json"),
    include_str!("../../dashboards/session.json"),
    include_str!("../../dashboards/pipeline.json"),
];
const ALERTS: &str = include_str!("../../config/grafana/provisioning/alerting/hooktel.json");

#[derive(Subcommand)]
pub enum Grafana {
    /// Upload the dashboards and alert rules
    Push(Push),
}

#[derive(Args)]
#[command(after_help = "\
The token is a service account's, with the Editor role. It comes from --token-file or GRAFANA_SERVICE_ACCOUNT_TOKEN.

Example:
  hooktel grafana push --url https://example.grafana.net --token-file token.txt")]
pub struct Push {
    /// Grafana's address
    #[arg(long)]
    url: String,
    /// A file with the token; - reads standard input
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The uid of the Loki data source that the alert rules query [default: the one that Grafana has]
    #[arg(long, value_name = "UID")]
    loki_uid: Option<String>,
    /// Upload the dashboards only
    #[arg(long)]
    no_alerts: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Api {
    client: Client,
    base: Endpoint,
    token: Option<String>,
}

impl Api {
    /// Gives `None` for a status in `tolerated`.
    async fn call(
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

    async fn loki_uid(&self) -> Result<String> {
        let sources =
            self.call(Method::GET, "api/datasources", None, &[]).await?.unwrap_or_default();
        // Grafana Cloud adds Loki data sources for its own bookkeeping.
        let is_own =
            |uid: &&str| !uid.contains("usage-insights") && !uid.contains("alert-state-history");
        let lokis = sources
            .as_array()
            .into_iter()
            .flatten()
            .filter(|source| source["type"] == "loki")
            .filter_map(|source| source.text("uid"));
        match lokis.filter(is_own).collect::<Vec<_>>()[..] {
            [only] => Ok(only.to_owned()),
            [] => {
                bail!(
                    "the dashboards are uploaded, but the alert rules need a Loki data source, and Grafana has none"
                )
            }
            ref several => bail!(
                "the dashboards are uploaded; for the alert rules, pick a data source with --loki-uid: {}",
                several.join(", ")
            ),
        }
    }
}

impl Grafana {
    pub fn run(self) -> Result<()> {
        let Grafana::Push(push) = self;
        let token = push
            .token_file
            .as_deref()
            .map(read_token)
            .transpose()?
            .or_else(|| variable("GRAFANA_SERVICE_ACCOUNT_TOKEN"));
        let base =
            Endpoint::try_from(push.url.clone()).map_err(|error| anyhow!("--url: {error}"))?;
        let api = Api {
            client: client::builder().timeout(Duration::from_secs(30)).build()?,
            base,
            token,
        };
        let (dashboards, rules) = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(push.upload(&api))?;
        if push.json {
            return output::json(&json!({"dashboards": dashboards, "alert_rules": rules}));
        }
        dashboards.iter().try_for_each(|url| say!("Dashboard   {url}"))?;
        rules.iter().try_for_each(|title| say!("Alert rule  {title}"))
    }
}

impl Push {
    async fn upload(&self, api: &Api) -> Result<(Vec<String>, Vec<String>)> {
        let exists = [StatusCode::CONFLICT, StatusCode::PRECONDITION_FAILED];
        api.call(
            Method::POST,
            "api/folders",
            Some(&json!({"uid": FOLDER, "title": FOLDER})),
            &exists,
        )
        .await?;
        let (mut dashboards, mut rules) = (Vec::new(), Vec::new());
        for dashboard in DASHBOARDS {
            let dashboard: Value = serde_json::from_str(dashboard)?;
            api.call(
                Method::POST,
                "api/dashboards/db",
                Some(&json!({"dashboard": dashboard, "folderUid": FOLDER, "overwrite": true})),
                &[],
            )
            .await?;
            dashboards.push(format!(
                "{}/d/{}",
                api.base,
                dashboard.text("uid").unwrap_or_default()
            ));
        }
        if self.no_alerts {
            return Ok((dashboards, rules));
        }
        let loki = match &self.loki_uid {
            Some(uid) => uid.clone(),
            None => api.loki_uid().await?,
        };
        let group = &serde_json::from_str::<Value>(ALERTS)?["groups"][0];
        for mut rule in group.items("rules").iter().cloned() {
            rule["data"][0]["datasourceUid"] = loki.as_str().into();
            (rule["folderUID"], rule["ruleGroup"]) = (FOLDER.into(), group["name"].clone());
            let own =
                format!("api/v1/provisioning/alert-rules/{}", rule.text("uid").unwrap_or_default());
            match api.call(Method::GET, &own, None, &[StatusCode::NOT_FOUND]).await? {
                Some(_) => api.call(Method::PUT, &own, Some(&rule), &[]).await?,
                None => {
                    api.call(Method::POST, "api/v1/provisioning/alert-rules", Some(&rule), &[])
                        .await?
                }
            };
            rules.push(rule.text("title").unwrap_or_default().to_owned());
        }
        Ok((dashboards, rules))
    }
}

//! Runs the command `grafana push`.

mod api;
mod rules;
mod sources;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::{Args, Subcommand};
use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::init::read_token;
use super::output::{self, say};
use crate::enrich::json::Lenient;
use crate::system::config::Endpoint;
use crate::system::config::environment::variable;
use api::Api;
use rules::{Rules, Saved};
use sources::{Choice, DataSources};

const FOLDER: &str = "hooktel";
const DASHBOARDS: [&str; 4] = [
    include_str!("../../../dashboards/overview.json"),
    include_str!("../../../dashboards/session.json"),
    include_str!("../../../dashboards/pipeline.json"),
    include_str!("../../../dashboards/team.json"),
];
const ALERTS: &str = include_str!("../../../config/grafana/provisioning/alerting/hooktel.json");
/// Where a rule keeps the figure that it fires above.
const THRESHOLD: &str = "/data/1/model/conditions/0/evaluator/params/0";

#[derive(Subcommand)]
pub enum Grafana {
    /// Upload the dashboards and alert rules
    Push(Push),
}

#[derive(Args)]
#[command(after_help = "\
The token is a service account's, with the Editor role. It comes from --token-file or GRAFANA_SERVICE_ACCOUNT_TOKEN.

Example:
  hooktel grafana push --url https://example.grafana.net --token-file token.txt --user-budget 40")]
pub struct Push {
    /// Grafana's address
    #[arg(long)]
    url: String,
    /// A file with the token; - reads standard input
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The Loki data source that the dashboards open on and the alert rules query [default: the
    /// only or the default one]
    #[arg(long, value_name = "UID")]
    loki_uid: Option<String>,
    /// The Tempo data source that the dashboards open on
    #[arg(long, value_name = "UID")]
    tempo_uid: Option<String>,
    /// The Prometheus data source that the dashboards open on
    #[arg(long, value_name = "UID")]
    prometheus_uid: Option<String>,
    /// Alert when one user's requests cost more than this in 24 hours
    #[arg(long, value_name = "USD", value_parser = dollars, conflicts_with = "no_alerts")]
    user_budget: Option<f64>,
    /// Alert when one team's requests cost more than this in 24 hours
    #[arg(long, value_name = "USD", value_parser = dollars, conflicts_with = "no_alerts")]
    team_budget: Option<f64>,
    /// Upload the dashboards only
    #[arg(long)]
    no_alerts: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Uploaded {
    dashboards: Vec<String>,
    alert_rules: Vec<String>,
    notes: Vec<String>,
}

/// A rule that has no use until it is given a figure.
struct Budget {
    rule_uid: &'static str,
    flag: &'static str,
    dollars: Option<f64>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount > 0.0);
    amount.ok_or("expected US dollars above 0, such as 40 or 12.50")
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
        let api = Api::new(base, token)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let uploaded = runtime.block_on(push.upload(&api))?;
        if push.json {
            return output::json(&uploaded);
        }
        uploaded.dashboards.iter().try_for_each(|url| say!("Dashboard   {url}"))?;
        uploaded.alert_rules.iter().try_for_each(|title| say!("Alert rule  {title}"))?;
        uploaded.notes.iter().try_for_each(|note| say!("Note        {note}"))
    }
}

impl Push {
    async fn upload(&self, api: &Api) -> Result<Uploaded> {
        let folder = json!({"uid": FOLDER, "title": FOLDER});
        let exists = [StatusCode::CONFLICT, StatusCode::PRECONDITION_FAILED];
        api.call(Method::POST, "api/folders", Some(&folder), &exists).await?;
        let sources = DataSources::list(api).await?;
        let asked = [
            ("loki", &self.loki_uid),
            ("tempo", &self.tempo_uid),
            ("prometheus", &self.prometheus_uid),
        ];
        let choices = asked.map(|(kind, uid)| (kind, sources.choose(kind, uid.as_deref())));
        let mut uploaded = Uploaded::default();
        for text in DASHBOARDS {
            let mut dashboard: Value = serde_json::from_str(text)?;
            open_on(&mut dashboard, &choices);
            let body = json!({"dashboard": dashboard, "folderUid": FOLDER, "overwrite": true});
            api.call(Method::POST, "api/dashboards/db", Some(&body), &[]).await?;
            let uid = dashboard.text("uid").unwrap_or_default();
            uploaded.dashboards.push(format!("{}/d/{uid}", api.base));
        }
        let doubts =
            choices.iter().filter_map(|(kind, choice)| doubt_about(kind, choice, &sources));
        uploaded.notes.extend(doubts);
        if !self.no_alerts {
            let [(_, loki), ..] = &choices;
            let loki_uid = uid_for_rules(loki)?;
            if !self.upload_rules(api, &Rules::Provisioning, loki_uid, &mut uploaded).await? {
                let rules = Rules::resources(api).await?;
                self.upload_rules(api, &rules, loki_uid, &mut uploaded).await?;
            }
        }
        Ok(uploaded)
    }

    /// Says no if Grafana lacks this API.
    async fn upload_rules(
        &self,
        api: &Api,
        rules: &Rules,
        loki_uid: &str,
        uploaded: &mut Uploaded,
    ) -> Result<bool> {
        let budgets = [
            Budget {
                rule_uid: "hooktel-user-budget",
                flag: "--user-budget",
                dollars: self.user_budget,
            },
            Budget {
                rule_uid: "hooktel-team-budget",
                flag: "--team-budget",
                dollars: self.team_budget,
            },
        ];
        let file: Value = serde_json::from_str(ALERTS)?;
        let group = &file["groups"][0];
        for mut rule in group.items("rules").iter().cloned() {
            let uid = rule.text("uid").unwrap_or_default().to_owned();
            let title = rule.text("title").unwrap_or_default().to_owned();
            let saved = rules.find(api, &uid).await?;
            rule["data"][0]["datasourceUid"] = loki_uid.into();
            let budget = budgets.iter().find(|budget| budget.rule_uid == uid);
            budget.map_or(Ok(()), |budget| budget.apply(&mut rule, saved.as_ref()))?;
            if !rules.save(api, &rule, group.text("interval").unwrap_or_default(), saved).await? {
                return Ok(false);
            }
            if let Some(budget) = budget.filter(|_| rule["isPaused"] == true) {
                uploaded.notes.push(format!("\"{title}\" is paused; {} starts it", budget.flag));
            }
            uploaded.alert_rules.push(title);
        }
        Ok(true)
    }
}

impl Budget {
    /// Without a new figure, the rule keeps the one that it has in Grafana.
    fn apply(&self, rule: &mut Value, saved: Option<&Saved>) -> Result<()> {
        let saved_figure = saved.and_then(|saved| saved.threshold);
        let Some(dollars) = self.dollars.or(saved_figure) else { return Ok(()) };
        *rule.pointer_mut(THRESHOLD).context("the rule has no threshold")? = dollars.into();
        let was_paused = saved.is_some_and(|saved| saved.is_paused);
        rule["isPaused"] = (was_paused && self.dollars.is_none()).into();
        Ok(())
    }
}

/// Sets the current value of each data source variable, which is named after its kind.
fn open_on(dashboard: &mut Value, choices: &[(&str, Choice)]) {
    for variable in dashboard["templating"]["list"].as_array_mut().into_iter().flatten() {
        let choice = choices.iter().find(|(kind, _)| variable["name"] == *kind);
        if let Some((_, Choice::One(source))) = choice {
            variable["current"] = json!({"text": source.name, "value": source.uid});
        }
    }
}

fn doubt_about(kind: &str, choice: &Choice, sources: &DataSources) -> Option<String> {
    match choice {
        Choice::Unclear(uids) => {
            Some(format!("pick the dashboards' data source with --{kind}-uid: {}", uids.join(", ")))
        }
        // This is no error, since a token may see only some data sources.
        Choice::One(source) if sources.lacks(kind, &source.uid) => Some(format!(
            "Grafana lists no {kind} data source {:?}; check --{kind}-uid",
            source.uid
        )),
        _ => None,
    }
}

fn uid_for_rules(loki: &Choice) -> Result<&str> {
    let obstacle = match loki {
        Choice::One(source) => return Ok(&source.uid),
        Choice::Missing => "they need a Loki data source, and Grafana has none".to_owned(),
        Choice::Forbidden => "the token may not list data sources, so give --loki-uid".to_owned(),
        Choice::Unclear(uids) => format!("pick a data source with --loki-uid: {}", uids.join(", ")),
    };
    bail!("the dashboards are uploaded, but not the alert rules: {obstacle}")
}

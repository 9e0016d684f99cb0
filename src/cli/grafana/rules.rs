//! Reads and saves alert rules, by whichever of its two APIs a Grafana has.
//!
//! Rules are given and taken in the form of the provisioning API, which is tried first because only
//! it can put a new rule in a group. Grafana 14 is to have the other alone.

use anyhow::Result;
use reqwest::{Method, StatusCode};
use serde_json::{Map, Value, json};

use super::api::Api;
use crate::enrich::json::Lenient;

const PROVISIONING: &str = "api/v1/provisioning/alert-rules";
const GROUP: &str = "rules.alerting.grafana.app";
const FIRST_VERSION: &str = "v1beta1";
const MISSING: [StatusCode; 3] =
    [StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED, StatusCode::GONE];

pub enum Rules {
    Provisioning,
    Resources { path: String, version: String },
}

/// What a user may have changed in a rule that Grafana has.
pub struct Saved {
    pub threshold: Option<f64>,
    pub is_paused: bool,
    /// An update must repeat it, with its version.
    metadata: Value,
}

impl Rules {
    pub async fn resources(api: &Api) -> Result<Rules> {
        let settings = api.call(Method::GET, "api/frontend/settings", None, &MISSING).await?;
        let group = api.call(Method::GET, &format!("apis/{GROUP}"), None, &MISSING).await?;
        let (settings, group) = (settings.unwrap_or_default(), group.unwrap_or_default());
        let namespace = settings.text("namespace").unwrap_or("default");
        let version = group["preferredVersion"].text("version").unwrap_or(FIRST_VERSION);
        Ok(Rules::Resources {
            path: format!("apis/{GROUP}/{version}/namespaces/{namespace}/alertrules"),
            version: version.to_owned(),
        })
    }

    fn path(&self) -> &str {
        match self {
            Rules::Provisioning => PROVISIONING,
            Rules::Resources { path, .. } => path,
        }
    }

    pub async fn find(&self, api: &Api, uid: &str) -> Result<Option<Saved>> {
        let found =
            api.call(Method::GET, &format!("{}/{uid}", self.path()), None, &MISSING).await?;
        Ok(found.map(|rule| {
            let (condition, paused) = match self {
                Rules::Provisioning => (&rule["data"][1], &rule["isPaused"]),
                Rules::Resources { .. } => {
                    (&rule["spec"]["expressions"]["B"], &rule["spec"]["paused"])
                }
            };
            Saved {
                threshold: condition["model"]["conditions"][0]["evaluator"]["params"][0].as_f64(),
                is_paused: *paused == true,
                metadata: rule["metadata"].clone(),
            }
        }))
    }

    /// Says no if Grafana lacks the provisioning API. `interval` is that of the rule's group.
    pub async fn save(
        &self,
        api: &Api,
        rule: &Value,
        interval: &str,
        saved: Option<Saved>,
    ) -> Result<bool> {
        let (body, tolerated) = match self {
            Rules::Provisioning => (rule.clone(), &MISSING[..]),
            Rules::Resources { version, .. } => {
                (as_resource(rule, version, interval, saved.as_ref()), &[][..])
            }
        };
        let own_path = format!("{}/{}", self.path(), rule.text("uid").unwrap_or_default());
        let answer = match saved {
            Some(_) => api.call(Method::PUT, &own_path, Some(&body), &[]).await?,
            None => api.call(Method::POST, self.path(), Some(&body), tolerated).await?,
        };
        Ok(answer.is_some())
    }
}

fn as_resource(rule: &Value, version: &str, interval: &str, saved: Option<&Saved>) -> Value {
    let mut expressions = Map::new();
    for query in rule.items("data") {
        let mut expression =
            json!({"model": query["model"], "source": query["refId"] == rule["condition"]});
        if query["datasourceUid"] != "__expr__" {
            let seconds = |end: &str| format!("{}s", query["relativeTimeRange"][end]);
            expression["datasourceUID"] = query["datasourceUid"].clone();
            expression["queryType"] = query["model"]["queryType"].clone();
            expression["relativeTimeRange"] = json!({"from": seconds("from"), "to": seconds("to")});
        }
        expressions.insert(query.text("refId").unwrap_or_default().to_owned(), expression);
    }
    let state = |key: &str| rule.text(key).map(|state| state.replace("OK", "Ok"));
    let new =
        || json!({"name": rule["uid"], "annotations": {"grafana.app/folder": rule["folderUID"]}});
    json!({
        "apiVersion": format!("{GROUP}/{version}"),
        "kind": "AlertRule",
        "metadata": saved.map_or_else(new, |saved| saved.metadata.clone()),
        "spec": {
            "title": rule["title"],
            "trigger": {"interval": interval},
            "for": rule["for"],
            "paused": rule["isPaused"] == true,
            "noDataState": state("noDataState"),
            "execErrState": state("execErrState"),
            "labels": rule["labels"],
            "annotations": rule["annotations"],
            "expressions": expressions,
        },
    })
}

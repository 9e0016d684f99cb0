//! `grafana push`, against a double of Grafana's HTTP API.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode, Uri};

use crate::support::*;

struct Grafana {
    url: String,
    /// Folders, dashboards and rules by their uids.
    saved: Arc<Mutex<BTreeMap<String, Value>>>,
    sandbox: Sandbox,
}

impl Grafana {
    /// With `null` for the data sources, the token may not list them.
    fn start(sources: Value) -> Grafana {
        let saved = Arc::new(Mutex::new(BTreeMap::<String, Value>::new()));
        let kept = saved.clone();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let mut saved = kept.lock().unwrap();
            let body = serde_json::from_str(&body).unwrap_or(Value::Null);
            let rule = uri.path().strip_prefix("/api/v1/provisioning/alert-rules/");
            let is_editor = headers.get("authorization").is_some_and(|it| it == "Bearer editor");
            let status = match (method.as_str(), uri.path()) {
                _ if !is_editor => 401,
                ("GET", "/api/datasources") if sources.is_null() => 403,
                ("GET", "/api/datasources") => 200,
                ("GET", _) => saved.get(rule.unwrap()).map_or(404, |_| 200),
                ("POST", "/api/dashboards/db") if body["overwrite"] == true => {
                    saved.insert(text(&body["dashboard"], "uid").to_owned(), body);
                    200
                }
                ("POST", _) => {
                    saved.insert(text(&body, "uid").to_owned(), body).map_or(201, |_| 409)
                }
                _ => saved.insert(rule.unwrap().to_owned(), body).map_or(404, |_| 200),
            };
            let reply = rule.and_then(|uid| saved.get(uid)).unwrap_or(&sources).clone();
            (StatusCode::from_u16(status).unwrap(), axum::Json(reply))
        };
        let url = backend::serve(axum::Router::new().fallback(answer));
        Grafana { url, saved, sandbox: Sandbox::new("") }
    }

    fn push_as(&self, token: &str, more: &[&str]) -> Ran {
        let command = ["grafana", "push", "--url", &self.url, "--token-file", "-"];
        self.sandbox.pipe(&[&command, more].concat(), token)
    }

    fn push(&self, more: &[&str]) -> Ran {
        self.push_as("editor\n", more)
    }

    fn get(&self, uid: &str) -> Value {
        self.saved.lock().unwrap()[uid].clone()
    }

    /// The uids that a dashboard's data source variables open on.
    fn opens_on(&self, uid: &str) -> Value {
        let saved = self.get(uid);
        let variables = saved["dashboard"]["templating"]["list"].as_array().unwrap().iter();
        let sources = variables.filter(|variable| variable["type"] == "datasource");
        sources.map(|variable| variable["current"]["value"].clone()).collect()
    }
}

fn source(kind: &str, uid: &str) -> Value {
    json!({"type": kind, "uid": uid, "name": uid.replace("cloud-", "cloud-shop-")})
}

fn cloud() -> Grafana {
    Grafana::start(json!([
        source("loki", "grafanacloud-alert-state-history"),
        source("loki", "grafanacloud-usage-insights"),
        source("loki", "grafanacloud-logs"),
        source("prometheus", "grafanacloud-usage"),
        source("prometheus", "grafanacloud-ml-metrics"),
        source("prometheus", "grafanacloud-prom"),
        source("tempo", "grafanacloud-traces"),
    ]))
}

#[test]
fn push_creates_and_then_updates_the_dashboards_and_rules() {
    let grafana = cloud();
    assert!(grafana.push_as("viewer", &[]).all().contains("Editor service account"));
    for _ in 0..2 {
        let uploaded = grafana.push(&["--json"]).ok().json();
        let counts =
            ["dashboards", "alert_rules"].map(|key| uploaded[key].as_array().unwrap().len());
        assert_eq!(counts, [4, 6]);
    }
    assert_eq!(grafana.saved.lock().unwrap().len(), 11);
    assert_eq!(grafana.get("hooktel-team")["folderUid"], "hooktel");
    let rule = grafana.get("hooktel-verdict");
    assert_eq!(rule["data"][0]["datasourceUid"], "grafanacloud-logs");
    assert_eq!([&rule["folderUID"], &rule["ruleGroup"]], ["hooktel", "hooktel"]);
}

#[test]
fn dashboards_open_on_the_users_own_data_sources() {
    let grafana = cloud();
    grafana.push(&[]).ok();
    assert_eq!(
        grafana.opens_on("hooktel-session"),
        json!(["grafanacloud-logs", "grafanacloud-traces"])
    );
    assert_eq!(
        grafana.opens_on("hooktel-pipeline"),
        json!(["grafanacloud-logs", "grafanacloud-prom"])
    );
}

#[test]
fn a_data_source_is_never_guessed() {
    let mut default = source("prometheus", "main");
    default["isDefault"] = true.into();
    let sources =
        [source("loki", "eu"), source("loki", "us"), source("prometheus", "old"), default];
    let grafana = Grafana::start(json!(sources));
    let unclear = grafana.push(&[]);
    assert!(
        unclear.code() != 0 && unclear.all().contains("--loki-uid: eu, us"),
        "{}",
        unclear.all()
    );
    assert_eq!(grafana.opens_on("hooktel-pipeline"), json!([null, "main"]));
    grafana.push(&["--loki-uid", "us", "--prometheus-uid", "old"]).ok();
    assert_eq!(grafana.opens_on("hooktel-pipeline"), json!(["us", "old"]));
    assert!(grafana.push(&["--loki-uid", "old"]).ok().out().contains("lists no loki data source"));

    let closed = Grafana::start(Value::Null);
    assert!(closed.push(&[]).all().contains("may not list data sources"));
    closed.push(&["--no-alerts"]).ok();
    closed.push(&["--loki-uid", "eu"]).ok();
    assert_eq!(closed.opens_on("hooktel-team"), json!(["eu"]));
}

#[test]
fn a_budget_starts_its_rule_and_outlasts_the_next_push() {
    let grafana = cloud();
    let state = |uid: &str| {
        let rule = grafana.get(uid);
        json!([
            rule["isPaused"],
            rule["data"][1]["model"]["conditions"][0]["evaluator"]["params"][0]
        ])
    };
    assert!(grafana.push(&[]).ok().out().contains("is paused; --team-budget starts it"));
    grafana.push(&["--team-budget", "12.50"]).ok();
    grafana.push(&[]).ok();
    assert_eq!(state("hooktel-team-budget"), json!([false, 12.5]));
    assert_eq!(state("hooktel-user-budget"), json!([true, 40.0]));
    for unfit in ["0", "NaN", "$40"] {
        assert!(grafana.push(&["--user-budget", unfit]).all().contains("US dollars above 0"));
    }
}

#[test]
fn a_grafana_without_the_provisioning_api_gets_its_rules_as_resources() {
    const RULES: &str = "/apis/rules.alerting.grafana.app/v1beta1/namespaces/stacks-7/alertrules";
    let saved = Arc::new(Mutex::new(BTreeMap::<String, Value>::new()));
    let kept = saved.clone();
    let answer = move |method: Method, uri: Uri, body: String| async move {
        let mut saved = kept.lock().unwrap();
        let mut body = serde_json::from_str(&body).unwrap_or(Value::Null);
        let known =
            uri.path().strip_prefix(RULES).and_then(|name| saved.get(name.trim_matches('/')));
        let (status, reply) = match (method.as_str(), uri.path(), known.cloned()) {
            (_, "/api/frontend/settings", _) => (200, json!({"namespace": "stacks-7"})),
            (_, "/api/datasources", _) => (200, json!([source("loki", "logs")])),
            (_, "/api/folders" | "/api/dashboards/db", _) => (200, json!({})),
            ("GET", _, Some(rule)) => (200, rule),
            ("PUT", _, Some(rule)) if rule["metadata"] != body["metadata"] => (409, json!({})),
            ("PUT", _, Some(_)) | ("POST", RULES, _) => {
                body["metadata"]["resourceVersion"] = now().to_string().into();
                saved.insert(text(&body["metadata"], "name").to_owned(), body.clone());
                (200, body)
            }
            _ => (404, json!({})),
        };
        (StatusCode::from_u16(status).unwrap(), axum::Json(reply))
    };
    let url = backend::serve(axum::Router::new().fallback(answer));
    let grafana = Grafana { url, saved, sandbox: Sandbox::new("") };
    grafana.push(&["--user-budget", "40"]).ok();
    assert_eq!(grafana.push(&["--json"]).ok().json()["alert_rules"].as_array().unwrap().len(), 6);

    let rule = grafana.get("hooktel-user-budget");
    assert_eq!(rule["metadata"]["annotations"]["grafana.app/folder"], "hooktel");
    let (spec, query) = (&rule["spec"], &rule["spec"]["expressions"]["A"]);
    assert_eq!(
        json!([spec["paused"], spec["noDataState"], spec["trigger"]["interval"]]),
        json!([false, "Ok", "1m"])
    );
    assert_eq!(
        json!([query["datasourceUID"], query["source"], query["relativeTimeRange"]["to"]]),
        json!(["logs", false, "0s"])
    );
    let condition = &spec["expressions"]["B"];
    assert!(condition["source"] == true && condition["datasourceUID"].is_null());
    assert_eq!(condition["model"]["conditions"][0]["evaluator"]["params"][0], 40.0);
}

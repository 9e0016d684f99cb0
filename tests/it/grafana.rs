//! `grafana push`, against a double of Grafana's HTTP API.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode, Uri};

use crate::support::*;

#[test]
fn push_creates_and_then_updates_the_dashboards_and_rules() {
    let saved = Arc::new(Mutex::new(BTreeMap::<String, Value>::new()));
    let kept = saved.clone();
    let grafana = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        let (mut saved, body) =
            (kept.lock().unwrap(), serde_json::from_str(&body).unwrap_or(Value::Null));
        let rule = uri.path().strip_prefix("/api/v1/provisioning/alert-rules/");
        let status = match (method.as_str(), uri.path()) {
            _ if headers.get("authorization").is_none_or(|token| token != "Bearer editor") => 401,
            ("GET", "/api/datasources") => 200,
            ("GET", _) if saved.contains_key(rule.unwrap()) => 200,
            ("GET", _) => 404,
            ("POST", "/api/dashboards/db") if body["overwrite"] == true => {
                saved.insert(text(&body["dashboard"], "uid").to_owned(), body).map_or(200, |_| 200)
            }
            ("POST", _) => saved.insert(text(&body, "uid").to_owned(), body).map_or(201, |_| 409),
            _ => saved.insert(rule.unwrap().to_owned(), body).map_or(404, |_| 200),
        };
        let sources = json!([{"type": "loki", "uid": "grafanacloud-usage-insights"}, {"type": "loki", "uid": "team-logs"}, {"type": "tempo", "uid": "t"}]);
        (StatusCode::from_u16(status).unwrap(), axum::Json(sources))
    };
    let (url, sandbox) = (backend::serve(axum::Router::new().fallback(grafana)), Sandbox::new(""));
    let push =
        |token: &str| sandbox.pipe(&["grafana", "push", "--url", &url, "--token-file", "-"], token);
    assert!(push("viewer").all().contains("Editor service account"));
    for _ in 0..2 {
        assert_eq!(push("editor\n").ok().out().lines().count(), 6);
    }
    let saved = saved.lock().unwrap();
    assert_eq!((saved.len(), &saved["hooktel-overview"]["folderUid"]), (7, &json!("hooktel")));
    assert_eq!(
        (
            &saved["hooktel-verdict"]["data"][0]["datasourceUid"],
            &saved["hooktel-verdict"]["folderUID"]
        ),
        (&json!("team-logs"), &json!("hooktel"))
    );
}

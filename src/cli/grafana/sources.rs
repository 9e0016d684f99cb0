//! Finds the data sources that hold the user's data.

use anyhow::Result;
use reqwest::{Method, StatusCode};
use serde::Deserialize;

use super::api::Api;

/// Grafana Cloud adds data sources for its own bookkeeping. The dashboards' variables pass over the
/// same.
const BOOKKEEPING: [&str; 4] =
    ["alert-state-history", "usage-insights", "grafanacloud-usage", "grafanacloud-ml-metrics"];

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataSource {
    pub uid: String,
    pub name: String,
    #[serde(rename = "type")]
    kind: String,
    is_default: bool,
}

pub enum Choice {
    One(DataSource),
    /// The uids of those that it could be.
    Unclear(Vec<String>),
    Missing,
    /// The token may not list data sources.
    Forbidden,
}

/// `None` if the token may not list them.
pub struct DataSources(Option<Vec<DataSource>>);

impl DataSource {
    fn is_bookkeeping(&self) -> bool {
        BOOKKEEPING.iter().any(|mark| self.uid.contains(mark) || self.name.contains(mark))
    }
}

impl DataSources {
    pub async fn list(api: &Api) -> Result<DataSources> {
        let listed =
            api.call(Method::GET, "api/datasources", None, &[StatusCode::FORBIDDEN]).await?;
        Ok(DataSources(listed.map(serde_json::from_value).transpose()?))
    }

    /// Whether the list could be read, and has no such data source.
    pub fn lacks(&self, kind: &str, uid: &str) -> bool {
        let is_it = |source: &DataSource| source.kind == kind && source.uid == uid;
        self.0.as_ref().is_some_and(|all| !all.iter().any(is_it))
    }

    /// The one that was asked for, else the only one of its kind, else Grafana's default.
    pub fn choose(&self, kind: &str, asked: Option<&str>) -> Choice {
        let all = self.0.iter().flatten();
        if let Some(uid) = asked {
            let listed = all.clone().find(|source| source.uid == uid);
            let name = listed.map_or(uid, |source| &source.name).to_owned();
            return Choice::One(DataSource { uid: uid.to_owned(), name, ..DataSource::default() });
        }
        let own: Vec<&DataSource> =
            all.filter(|source| source.kind == kind && !source.is_bookkeeping()).collect();
        let default = own.iter().find(|source| source.is_default);
        match (&own[..], default) {
            _ if self.0.is_none() => Choice::Forbidden,
            ([], _) => Choice::Missing,
            ([source], _) | (_, Some(source)) => Choice::One((*source).clone()),
            (several, None) => {
                Choice::Unclear(several.iter().map(|source| source.uid.clone()).collect())
            }
        }
    }
}

//! Holds the amounts past which spend is a finding.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::record::is_plausible;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// For one local day, over all agents and projects.
    #[serde(deserialize_with = "amount")]
    pub daily_usd: Option<f64>,
    #[serde(deserialize_with = "amount")]
    pub session_usd: Option<f64>,
}

fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let dollars = Option::<f64>::deserialize(deserializer)?;
    if dollars.is_some_and(|dollars| !is_plausible(dollars) || dollars <= 0.0) {
        return Err(D::Error::custom("a budget is in US dollars, and must be more than 0"));
    }
    Ok(dollars)
}

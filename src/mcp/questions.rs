//! Defines the arguments of the MCP tools. Their comments are what a model reads.

use anyhow::{Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::insight::compare::Question;
use crate::insight::{self, report, sessions};
use crate::model::record::moment::{parse_moment, parse_period};
use crate::model::record::{Condition, Field, Filter};
use crate::store::Store;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// The start: "1h", "7d", "1mo", "today", "monday", "last-month", "2026-02", a date or an RFC 3339 time.
    pub since: Option<String>,
    /// The end, in the same forms. A day or month means its start.
    pub until: Option<String>,
    /// Conditions that must all hold: "FIELD=VALUE", "FIELD~TEXT" (contains, in any case), != and !~, or for numbers
    /// >, <, >= and <=. Such as "session_id=last" or "cost_usd>1". `summary` and `error` hold only 200 bytes.
    pub r#where: Vec<String>,
    /// The `next_cursor` of the answer before, to get the rest of a list.
    pub cursor: Option<String>,
}

impl Selection {
    pub fn filter(&self, store: &Store, default_since: Option<&str>) -> Result<Filter> {
        let moment =
            |text: Option<&str>| text.map(parse_moment).transpose().map_err(|error| anyhow!(error));
        let conditions: Result<Vec<Condition>, String> =
            self.r#where.iter().map(|text| text.parse()).collect();
        let (since, until) =
            (moment(self.since.as_deref().or(default_since))?, moment(self.until.as_deref())?);
        insight::resolve(
            store,
            Filter {
                since,
                until,
                conditions: conditions.map_err(|error| anyhow!(error))?,
                search: None,
            },
        )
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportQuestion {
    /// What to group by: hour, day, week, month, token_kind, fate (what became of each turn's code),
    /// tool_type (the default), tool_name, bash_cli,
    /// mcp_server, mcp_tool, skill, subagent_type, model, project, git_branch, pull_request,
    /// session_id or another field.
    #[serde(default)]
    pub by: Vec<String>,
    /// The figure whose largest values come first.
    pub sort: Option<report::Sort>,
    #[serde(flatten)]
    pub selection: Selection,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionQuestion {
    /// A session's id, the start of one, or "last" (the default), which is usually the caller's
    /// own.
    pub session: Option<String>,
    /// The `next_cursor` of the answer before, to get the rest of its lists.
    pub cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompareQuestion {
    /// A mark's label or event id. The default is the latest mark.
    pub mark: Option<String>,
    /// Instead of a mark: the earlier period as "START..END", such as "14d..7d".
    pub before: Option<String>,
    /// The later period, such as "7d..now".
    pub after: Option<String>,
    /// Instead of periods: compare the turns that used this skill with like turns that did not.
    pub skill: Option<String>,
    /// Instead of periods: a field, such as model or agent_version, whose two `values` to compare.
    pub by: Option<String>,
    /// The two values of `by`. The verdict says how the second stands against the first.
    #[serde(default)]
    pub values: Vec<String>,
    /// With `skill` or `by`: the start, such as "90d". The default is 30 days before the end.
    pub since: Option<String>,
    /// With `skill` or `by`: the end. The default is now.
    pub until: Option<String>,
    /// Conditions, such as "project=shop", "model~opus" or "duration_ms>1000".
    #[serde(default)]
    pub r#where: Vec<String>,
}

impl CompareQuestion {
    pub fn parts(self) -> Result<(Selection, Question)> {
        let period = |text: &str| parse_period(text).map_err(|error| anyhow!(error));
        let periods = match (&self.before, &self.after) {
            (Some(before), Some(after)) => Some([period(before)?, period(after)?]),
            (None, None) => None,
            _ => bail!("give both `before` and `after`, or neither"),
        };
        let field = self.by.map(|name| name.parse::<Field>()).transpose();
        let field = field.map_err(|error| anyhow!(error))?;
        ensure!(field.is_some() || self.values.is_empty(), "`values` needs `by`");
        let question = match (self.mark, periods, self.skill, field) {
            (mark, None, None, None) => Question::Mark(mark),
            (None, Some(periods), None, None) => Question::Periods(periods),
            (None, None, Some(skill), None) => Question::Skill(skill),
            (None, None, None, Some(field)) => Question::Values(field, self.values),
            _ => bail!("give only one of `mark`, `before` and `after`, `skill`, and `by`"),
        };
        let Self { since, until, r#where, .. } = self;
        Ok((Selection { since, until, r#where, cursor: None }, question))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsQuestion {
    /// How many of the latest records to return: 20 by default, 50 at most.
    pub limit: Option<usize>,
    #[serde(flatten)]
    pub selection: Selection,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SessionsQuestion {
    /// Words that must all stand, in any order, in a session's title, prompts, project or branch.
    pub search: Option<String>,
    /// The figure whose largest values come first, after the sessions that wait.
    #[serde(default)]
    pub sort: sessions::Sort,
    /// How many sessions to return: 20 by default, 50 at most.
    pub limit: Option<usize>,
    #[serde(flatten)]
    pub selection: Selection,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingsQuestion {
    /// Also list those that are worth less than a dollar or ten minutes, and more items and examples.
    #[serde(default)]
    pub all: bool,
    #[serde(flatten)]
    pub selection: Selection,
}

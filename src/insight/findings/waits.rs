//! Makes the finding about time that was lost to permission prompts.

use super::pattern::Pattern;
use crate::agents;
use crate::insight::history::group;
use crate::insight::history::{History, Step};
use crate::model::record::time::spoken;
use crate::model::record::{Field, Outcome};

const MIN_PROMPTS: usize = 3;
const MIN_LOST_MS: i64 = 5 * 60_000;
/// After this long the user was away, and the work would not all have been done meanwhile.
const MAX_LOST_MS: i64 = 15 * 60_000;

fn name_of(call: &Step) -> &str {
    let specific = call.text(Field::BashCli).or(call.text(Field::McpServer));
    specific.unwrap_or(call.name(Field::ToolName))
}

fn waited_ms(calls: &[&Step]) -> i64 {
    calls.iter().filter_map(|call| call.wait_ms).sum()
}

pub fn permission_waits(history: &History) -> Vec<Pattern<'_>> {
    let is_question = |call: &Step| {
        let agent = agents::named(call.name(Field::AgentTool));
        agent.is_some_and(|agent| agent.tools.questions.contains(&call.name(Field::ToolName)))
    };
    let asked = history.calls().filter(|call| call.wait_ms.is_some() && !is_question(call));
    let asked: Vec<&Step> = asked.collect();
    let lost_ms = asked.iter().filter_map(|call| call.wait_ms).map(|ms| ms.min(MAX_LOST_MS)).sum();
    let by_name = group(asked.iter().copied(), |call| Some(name_of(call)));
    let worst = by_name.iter().max_by_key(|(_, calls)| waited_ms(calls));
    let Some((name, calls)) =
        worst.filter(|_| asked.len() >= MIN_PROMPTS && lost_ms >= MIN_LOST_MS)
    else {
        return Vec::new();
    };
    let message = format!(
        "Agents waited {} at {} permission prompts, of which you refused {}. The {} for {name} took the longest, {}.",
        spoken(waited_ms(&asked)),
        asked.len(),
        asked.iter().filter(|call| call.outcome() == Some(Outcome::Denied)).count(),
        calls.len(),
        spoken(waited_ms(calls))
    );
    let suggestion =
        "`hooktel permissions` lists them, with the rules that are safe to allow.".to_owned();
    let out_of = history.calls().count();
    let pattern = Pattern::new("permission_waits", name, &asked, out_of, message, suggestion);
    vec![Pattern { stake_ms: lost_ms, stake_usd: None, ..pattern }]
}

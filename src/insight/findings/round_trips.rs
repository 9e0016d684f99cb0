//! Makes the findings about requests that a fuller message before them would have spared.

use anyhow::Result;

use super::citing::{Case, how_often, stake_of};
use super::finding::Finding;
use super::work::{Claims, Scope, Work};
use crate::insight::conversation::Request;
use crate::insight::history::Job;
use crate::insight::words::{cents, count};

struct Habit {
    finding: &'static str,
    /// Whether the first of some requests in a row could have been left out.
    is_needless: fn(&[Request]) -> bool,
    what: &'static str,
    suggestion: &'static str,
    line: &'static str,
}

const HABITS: [Habit; 2] = [
    Habit {
        finding: "todo_round_trips",
        // The update needs a later call in the same turn to go with.
        is_needless: |requests| matches!(requests, [_, next, third, ..] if reads_only(next, Job::Plan) && !third.follows_prompt() && !third.news.is_empty()),
        what: "The agent spent a whole request on its to-do list",
        suggestion: "Have it update the list beside its next call.",
        line: "Never send a to-do or plan update on its own: put it in the same message as your next tool call.",
    },
    Habit {
        finding: "edit_round_trips",
        // An edit's result tells nothing that the next edit needs.
        is_needless: |requests| {
            let [request, next, ..] = requests else { return false };
            reads_only(request, Job::Edit) && reads_only(next, Job::Edit) && next.news.len() == 1
        },
        what: "The agent spent a whole request on one edit, straight after another edit,",
        suggestion: "Have it send such edits together.",
        line: "When you already know several edits, make them all in one message or one patch, not one message each.",
    },
];

/// Whether all that a request had to read was that calls of one job had succeeded.
fn reads_only(request: &Request, job: Job) -> bool {
    !request.news.is_empty() && request.news.iter().all(|step| step.does(job) && step.passed())
}

pub fn round_trips(work: &Work, claims: &mut Claims) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    for (scope, conversations) in work.conversations_by(Scope::agent_of) {
        let requests = conversations.iter().map(|it| it.requests.len()).sum();
        for habit in &HABITS {
            let onwards = conversations
                .iter()
                .flat_map(|it| (0..it.requests.len()).map(|at| &it.requests[at..]));
            let (mut cases, mut tokens) = (Vec::new(), 0);
            for requests in onwards.filter(|requests| (habit.is_needless)(requests)) {
                let (request, next) = (&requests[0], &requests[1]);
                // Its new tokens and its reply would have gone into another request.
                let sent_again = request.size().min(next.size());
                let share = claims.spare(next, 1.0);
                if share > 0.0 {
                    cases.push(Case::saving(
                        request.step,
                        share * sent_again as f64 * next.old_rate(),
                    ));
                    tokens += (share * sent_again as f64) as i64;
                }
            }
            if !cases.is_empty() {
                found.push(describe(habit, scope, &cases, tokens).citing(work, cases, requests)?);
            }
        }
    }
    Ok(found)
}

fn describe(habit: &Habit, scope: Scope, cases: &[Case], tokens: i64) -> Finding {
    let message =
        format!("{} {}. Each time the whole context was sent again.", habit.what, how_often(cases));
    let mut finding = scope.finding(habit.finding, message, habit.suggestion);
    finding.paste = Some(scope.instruction(habit.line));
    finding.arithmetic = Some(format!(
        "{} × {} tokens of context × {} a million, on average",
        cases.len(),
        count(tokens / cases.len() as i64),
        cents(stake_of(cases).usd / tokens.max(1) as f64 * 1e6)
    ));
    finding
}

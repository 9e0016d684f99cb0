//! Makes the findings about large results, which every later request of their context sends again.

use std::collections::BTreeMap;

use anyhow::Result;

use super::citing::{Case, items_of, sessions_in, stake_of};
use super::finding::{Finding, Item};
use super::phrases::{command_name, listed};
use super::work::{Claims, Scope, Work};
use crate::insight::conversation::{LargeResult, Request};
use crate::insight::history::Job;
use crate::insight::sessions::Stake;
use crate::insight::words::{cents, count, counted};
use crate::model::record::{Field, ToolType};

/// An instruction is worth its line only for what comes up again and again.
const LEAST_TIMES: usize = 3;
const LEAST_SESSIONS: usize = 2;
const NAMED: usize = 5;
/// It takes this many to tell `packages/cart/src/index.ts` from its neighbours.
const TELLING_PARTS: usize = 4;
/// Plans, instructions and pictures are meant to be taken in whole.
const READ_WHOLE: &[&str] =
    &["md", "mdx", "mdc", "rst", "txt", "pdf", "png", "jpg", "jpeg", "gif", "webp"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    File,
    /// A shell command or an MCP tool.
    Call,
}

/// A large result, with the requests that sent it.
struct Carried<'a, 'b> {
    result: LargeResult<'a>,
    requests: &'b [Request<'a>],
}

impl<'a> Carried<'a, '_> {
    /// What tells it from other results. A file goes by the end of its path, which its copies in
    /// other worktrees share.
    fn source(&self) -> Option<(Origin, String)> {
        let call = self.result.call;
        match call.names.tool_type? {
            _ if call.does(Job::Read) => {
                let path = self.path();
                let ending = path.last()?.rsplit('.').next()?.to_lowercase();
                let name = path[path.len().saturating_sub(TELLING_PARTS)..].join("/");
                (!READ_WHOLE.contains(&ending.as_str())).then_some((Origin::File, name))
            }
            ToolType::Bash => Some((Origin::Call, command_name(call)?)),
            ToolType::Mcp => Some((Origin::Call, call.text(Field::ToolName)?.to_owned())),
            _ => None,
        }
    }

    /// The parts of a file's path, from its project's folder on where the path names that.
    fn path(&self) -> Vec<&str> {
        let summary = self.result.record.str(Field::Summary);
        let mut parts = Vec::from_iter(summary.split(['/', '\\']).filter(|part| !part.is_empty()));
        let project = self.result.call.name(Field::Project);
        let root = parts.iter().position(|part| *part == project).filter(|it| it + 1 < parts.len());
        parts.split_off(root.map_or(0, |root| root + 1))
    }

    /// What sending it cost, in the requests that no other finding does away with.
    fn cost(&self, claims: &Claims) -> f64 {
        let rate = |(place, request): (usize, &Request)| {
            claims.left_of(request)
                * if place == 0 { request.new_rate() } else { request.old_rate() }
        };
        self.result.tokens as f64 * self.requests.iter().enumerate().map(rate).sum::<f64>()
    }

    /// Half of it is taken to be needed, and finding that half to take one more request.
    fn case(&self, claims: &Claims) -> Case<'a> {
        let search =
            (self.requests[0].size() - self.result.tokens) as f64 * self.requests[0].old_rate();
        Case::saving(self.result.call, self.cost(claims) / 2.0 - search)
    }
}

/// The end that all of a file's paths have in common.
fn path_in_project(reads: &[Carried]) -> String {
    let mut paths = reads.iter().map(Carried::path);
    let mut common = paths.next().unwrap_or_default();
    for path in paths {
        let shared =
            common.iter().rev().zip(path.iter().rev()).take_while(|(own, it)| own == it).count();
        common.drain(..common.len() - shared);
    }
    common.join("/")
}

type Sources<'a, 'b> = BTreeMap<String, Vec<Carried<'a, 'b>>>;

pub fn large_results(work: &Work, claims: &mut Claims) -> Result<Vec<Finding>> {
    let mut groups: BTreeMap<(Scope, Origin), Sources> = BTreeMap::new();
    for stretch in work.conversations.values().flat_map(|it| it.stretches()) {
        for (place, request) in stretch.iter().enumerate() {
            for result in request.large_results(|call| work.record_of(call))? {
                let call = result.call;
                let carried = Carried { result, requests: &stretch[place..] };
                let Some((origin, name)) = carried.source() else { continue };
                // A file belongs to its project, and a command prints as much in any.
                let scope = if origin == Origin::File {
                    Scope::project_of(call)
                } else {
                    Scope::agent_of(call)
                };
                groups.entry((scope, origin)).or_default().entry(name).or_default().push(carried);
            }
        }
    }
    let mut found = Vec::new();
    for ((scope, origin), sources) in groups {
        found.extend(finding_about(work, claims, scope, origin, sources)?);
    }
    Ok(found)
}

fn finding_about(
    work: &Work,
    claims: &mut Claims,
    scope: Scope,
    origin: Origin,
    sources: Sources,
) -> Result<Option<Finding>> {
    let (mut by_source, mut results) = (BTreeMap::new(), Vec::new());
    for (name, of_source) in sources {
        let cases: Vec<Case> = of_source.iter().map(|carried| carried.case(claims)).collect();
        if cases.len() >= LEAST_TIMES
            && sessions_in(&cases) >= LEAST_SESSIONS
            && stake_of(&cases).usd > 0.0
        {
            by_source.insert(
                if origin == Origin::File { path_in_project(&of_source) } else { name },
                cases,
            );
            results.extend(of_source);
        }
    }
    if results.is_empty() {
        return Ok(None);
    }
    for Carried { result, requests } in &results {
        requests.iter().for_each(|request| claims.trim(request, result.tokens / 2));
    }
    let cost = Stake { usd: results.iter().map(|carried| carried.cost(claims)).sum(), ms: 0 };
    let cases: Vec<Case> = by_source.values().flatten().copied().collect();
    let mut finding = describe(scope, origin, &results, items_of(&by_source));
    finding.arithmetic = Some(format!(
        "half of the {} that sending them cost, less {} for one more request each time to find the part that was needed",
        cents(cost.usd),
        cents(cost.usd / 2.0 - stake_of(&cases).usd)
    ));
    finding.costing(cost).citing(work, cases, work.history.calls().count()).map(Some)
}

fn describe(scope: Scope, origin: Origin, results: &[Carried], items: Vec<Item>) -> Finding {
    let is_major = |item: &&Item| item.stake_usd >= items[0].stake_usd.map(|most| most / 10.0);
    let names = listed(items.iter().filter(is_major).take(NAMED).map(|item| item.name.as_str()));
    let times = counted(results.len(), "time");
    let (kind, what, suggestion, line) = match origin {
        Origin::File => (
            "large_files",
            format!(
                "The agent read 5,000 tokens or more at once {times}, from {}.",
                counted(items.len(), "file")
            ),
            "Have it read only the part that it needs, or split the files.",
            format!(
                "Search a long file first, and read only the lines that you need. Above all: {names}."
            ),
        ),
        Origin::Call => (
            "large_outputs",
            format!(
                "A call brought 5,000 tokens or more {times}, from {}.",
                counted(items.len(), "command")
            ),
            "Have it ask for less.",
            format!(
                "Keep the output of {names} short: ask for a summary or one part first, and filter the rest."
            ),
        ),
    };
    let tokens: i64 = results.iter().map(|carried| carried.result.tokens).sum();
    let requests: usize = results.iter().map(|carried| carried.requests.len()).sum();
    let message = format!(
        "{what} On average that put {} tokens into the next {}.",
        count(tokens / results.len() as i64),
        counted(requests / results.len(), "request")
    );
    Finding {
        items,
        paste: Some(scope.instruction(&line)),
        ..scope.finding(kind, message, suggestion)
    }
}

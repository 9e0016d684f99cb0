//! Holds the work that the rules examine, and keeps them from counting any money twice.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::finding::{Finding, Paste};
use crate::agents::{self, Levers};
use crate::insight::conversation::{self, Conversation, Conversations, Request};
use crate::insight::history::{History, Step};
use crate::insight::sessions::Stake;
use crate::model::record::{Field, Record};
use crate::store::Store;

pub struct Work<'a> {
    pub store: &'a Store,
    pub history: &'a History,
    pub conversations: Conversations<'a>,
}

impl<'a> Work<'a> {
    pub fn new(store: &'a Store, history: &'a History) -> Self {
        Work { store, history, conversations: conversation::of(history, store.prices.as_deref()) }
    }

    pub fn record_of(&self, step: &Step) -> Result<Record> {
        Ok(self.store.by_id(step.id)?.map(|stored| stored.record).unwrap_or_default())
    }

    /// The requests of a call's thread, from the one that read its result on.
    pub fn requests_after(&self, call: &Step) -> &[Request<'a>] {
        let conversation = self.conversations.get(&call.thread());
        conversation.map_or(&[], |it| &it.requests[it.place_of_reader(call)..])
    }

    pub fn conversations_by(
        &self,
        scope_of: fn(&'a Step) -> Scope<'a>,
    ) -> BTreeMap<Scope<'a>, Vec<&Conversation<'a>>> {
        let mut groups: BTreeMap<Scope, Vec<&Conversation>> = BTreeMap::new();
        for conversation in self.conversations.values() {
            groups.entry(scope_of(conversation.requests[0].step)).or_default().push(conversation);
        }
        groups
    }
}

/// How far a change reaches: to all of an agent's work, or to that in one project.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope<'a> {
    agent: &'a str,
    project: Option<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn agent_of(step: &'a Step) -> Self {
        Scope { agent: step.name(Field::AgentTool), project: None }
    }

    pub fn project_of(step: &'a Step) -> Self {
        Scope { project: step.text(Field::Project), ..Scope::agent_of(step) }
    }

    pub fn levers(self) -> &'static Levers {
        agents::named(self.agent).map_or(&Levers::COMMON, |agent| &agent.levers)
    }

    pub fn instruction(self, line: &str) -> Paste {
        let place = match self.project {
            Some(project) => format!("{} in {project}", self.levers().project_instructions),
            None => self.levers().user_instructions.to_owned(),
        };
        Paste { place, text: format!("- {line}") }
    }

    pub fn finding(self, kind: &'static str, message: String, suggestion: &str) -> Finding {
        let subject = self.project.unwrap_or(self.agent);
        let mut finding = Finding::new(kind, subject, message, suggestion.to_owned());
        finding.identity = format!("{} {subject}", self.agent);
        finding.place.set(Field::AgentTool, self.agent);
        finding.place.set_some(Field::Project, self.project);
        finding
    }
}

/// What the rules so far would have done away with. The extra cost of a cache miss is kept apart
/// from the rest of its request's cost.
#[derive(Default)]
pub struct Claims {
    /// The share of each request, by its id, that would not have been made.
    spared: HashMap<i64, f64>,
    /// The tokens that would not have been in each request's context.
    trimmed: HashMap<i64, i64>,
    /// The requests that would not have missed the cache.
    misses: HashSet<i64>,
}

impl Claims {
    /// The share of a request that would still have been made.
    pub fn left_of(&self, request: &Request) -> f64 {
        1.0 - self.spared.get(&request.step.id).unwrap_or(&0.0)
    }

    /// Claims a share of a request, and gives as much of that share as was still to be had.
    pub fn spare(&mut self, request: &Request, share: f64) -> f64 {
        let taken = share.min(self.left_of(request));
        *self.spared.entry(request.step.id).or_default() += taken;
        taken
    }

    /// As [`Claims::spare`], where the request's reply would not have been needed either.
    pub fn spare_with_reply(&mut self, request: &Request, share: f64) -> Stake {
        let taken = self.spare(request, share);
        let cost = request.step.usd.unwrap_or(0.0) - request.miss_usd();
        Stake { usd: taken * cost, ms: (taken * request.step.ms as f64) as i64 }
    }

    pub fn take_miss(&mut self, request: &Request) {
        self.misses.insert(request.step.id);
    }

    pub fn has_miss_of(&self, request: &Request) -> bool {
        self.misses.contains(&request.step.id)
    }

    pub fn trim(&mut self, request: &Request, tokens: i64) {
        *self.trimmed.entry(request.step.id).or_default() += tokens;
    }

    pub fn trimmed_from(&self, request: &Request) -> i64 {
        self.trimmed.get(&request.step.id).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    /// tests/agents/test_advice.py tries each setting of that file in the real agent.
    #[test]
    fn every_advised_setting_is_one_that_was_tried() {
        let mut advised = json!({});
        for agent in crate::agents::AGENTS {
            let levers = &agent.levers;
            let settings = [
                ("long_cache", levers.long_cache),
                ("early_compaction", levers.early_compaction),
                ("bell", levers.bell),
            ];
            for (name, setting) in settings {
                setting.into_iter().for_each(|it| advised[agent.tool][name] = it.text.into());
            }
        }
        let tried = include_str!("../../../tests/data/advised-settings.json");
        assert_eq!(advised, serde_json::from_str::<Value>(tried).unwrap());
    }
}

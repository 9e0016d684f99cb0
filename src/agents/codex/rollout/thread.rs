//! Reads the rows that say whose thread this is, where it works and with which settings.

use std::path::Path;

use serde_json::{Value, json};

use super::Reader;
use crate::enrich::json::Lenient;
use crate::model::event::Evidence;
use crate::model::record::Field;

const ID_LENGTH: usize = 36;

/// A file is called `rollout-TIME-THREAD.jsonl`, with a second id after an underscore if its thread
/// was reverted.
pub fn named_by(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = name.split(['.', '_']).next().unwrap_or_default();
    start[start.floor_char_boundary(start.len().saturating_sub(ID_LENGTH))..].to_owned()
}

impl Reader<'_> {
    /// A file whose first row is lost is known by its name. A fork's second row is its parent's.
    pub(super) fn begin_by_name(&mut self, row_type: &str, payload: &Value) {
        if self.memory.has_begun || !self.context.replaying {
            return;
        }
        let id = named_by(&self.context.path);
        let is_own = |stated: &str| self.context.offset == 0 || stated == id;
        if row_type != "session_meta" {
            self.session_meta(&json!({"id": id}));
        } else if !payload.text("id").is_some_and(is_own) {
            self.session_meta(&json!({"id": id, "cwd": payload["cwd"]}));
        }
    }

    pub(super) fn session_meta(&mut self, meta: &Value) {
        self.note_folder(meta);
        let is_first = !self.memory.has_begun && !self.memory.began_midway;
        if !is_first {
            if meta.text("id").is_some_and(|thread| thread != self.own_thread()) {
                self.begin_copy();
            } else {
                self.enter_branch(meta["git"].text("branch"));
            }
            return;
        }
        let memory = &mut *self.memory;
        memory.has_begun = true;
        memory.is_paginated = meta.text("history_mode") == Some("paginated");
        self.note_creation(meta);
        self.enter_branch(meta["git"].text("branch"));
        self.evidence
            .extend(meta.text("cli_version").map(|version| Evidence::Version(version.to_owned())));

        let place = &mut self.context.place;
        if !self.context.replaying {
            return;
        }
        place.fill(Field::SessionId, meta.text("session_id").or(meta.text("id")));
        let project = meta.text("cwd").map(|cwd| self.classifier.projects.of(cwd, None));
        place.set_some(Field::Project, project);
        // A review or a guardian can be a subagent that names no parent.
        let subagent = meta["source"].get("subagent").unwrap_or(&meta["source"]["internal"]);
        if !subagent.is_null() || meta.text("id") != place.text(Field::SessionId) {
            let role = meta.text("agent_role").or(subagent["thread_spawn"].text("agent_role"));
            let kind = subagent.as_str().or(subagent.text("other"));
            place.set_some(Field::AgentId, meta.text("id"));
            place.set(Field::InSubagentType, role.or(kind).unwrap_or("default"));
        }
    }

    /// Live, the disk says which branch it is.
    pub(super) fn enter_branch(&mut self, branch: Option<&str>) {
        if self.context.replaying {
            self.context.place.set_some(Field::GitBranch, branch);
        }
    }

    fn note_folder(&mut self, payload: &Value) {
        if let Some(cwd) = payload.text("cwd") {
            self.context.note_folder(cwd);
        }
    }

    pub(super) fn turn_context(&mut self, context: &Value) {
        self.note_folder(context);
        if let Some(cwd) = context
            .text("cwd")
            .filter(|_| self.context.replaying && !self.place().has(Field::Project))
        {
            self.context.enter_folder(self.classifier, cwd, None);
        }
        self.context.place.set_some(Field::Model, context.text("model"));
        self.context.place.set_some(Field::TurnId, context.text("turn_id"));
        if let Some(tier) = context.get("service_tier") {
            self.context.place.remove(Field::ServiceTier);
            self.context.place.set_some(Field::ServiceTier, tier.as_str());
        }
        self.memory.never_asks = context.text("approval_policy") == Some("never");
    }

    pub(super) fn thread_settings(&mut self, payload: &Value) {
        let settings = &payload["thread_settings"];
        let place = &mut self.context.place;
        place.set_some(Field::Model, settings.text("model"));
        place.remove(Field::ServiceTier);
        place.set_some(Field::ServiceTier, settings.text("service_tier"));
    }
}

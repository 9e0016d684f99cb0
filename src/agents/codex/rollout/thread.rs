//! Reads the rows that say whose thread this is, where it works and with which settings.

use std::path::Path;

use super::Reader;
use super::rows::{Meta, Row, Settings};
use crate::agents::kit::history::Head;
use crate::model::event::{Evidence, Learned, known};

const ID_LENGTH: usize = 36;

/// A file is called `rollout-TIME-THREAD.jsonl`, with a second id after an underscore if its thread
/// was reverted.
pub fn named_by(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let start = name.split(['.', '_']).next().unwrap_or_default();
    start[start.floor_char_boundary(start.len().saturating_sub(ID_LENGTH))..].to_owned()
}

pub fn describe_head(meta: &Meta, head: &mut Head) {
    let thread = meta.id.get();
    let session = meta.session_id.get().or(thread);
    let parent = meta.source.subagent.as_ref().and_then(|subagent| {
        subagent.thread_spawn.parent_thread_id.get().or(meta.parent_thread_id.get())
    });
    head.session_id = session.map(str::to_owned);
    head.agent_id = thread.filter(|_| thread != session).map(str::to_owned);
    head.parent_thread = parent.filter(|_| thread == session).map(str::to_owned);
    head.shared_ids.extend(thread.map(str::to_owned));
    head.agent_version = meta.cli_version.get().map(str::to_owned);
    head.folder = meta.cwd.get().map(str::to_owned);
    head.is_in_repository = meta.git.get().is_some();
    head.remote = meta.git.repository_url.get().map(str::to_owned);
    head.branch = meta.git.branch.get().map(str::to_owned);
}

impl Reader<'_> {
    /// A file whose first row is lost is known by its name. A fork's second row is its parent's.
    pub(super) fn begin_by_name(&mut self, row: &Row) {
        if self.memory.has_begun || !self.context.replaying {
            return;
        }
        let id = named_by(&self.context.path);
        let is_own = |stated: &str| self.context.offset == 0 || stated == id;
        let cwd = match row {
            Row::Bare(_) => return,
            Row::SessionMeta(meta) if meta.id.get().is_some_and(is_own) => return,
            Row::SessionMeta(meta) => meta.cwd.clone(),
            _ => Default::default(),
        };
        self.session_meta(&Meta { id: id.as_str().into(), cwd, ..Meta::default() });
    }

    pub(super) fn session_meta(&mut self, meta: &Meta) {
        self.note_folder(meta.cwd.get());
        let is_first = !self.memory.has_begun && !self.memory.began_midway;
        if !is_first {
            if meta.id.get().is_some_and(|thread| thread != self.own_thread()) {
                self.begin_copy();
            } else {
                self.enter_branch(meta.git.branch.get());
            }
            return;
        }
        self.memory.has_begun = true;
        self.memory.is_paginated = meta.history_mode == "paginated";
        self.note_creation(meta);
        self.enter_branch(meta.git.branch.get());
        self.evidence.extend(known(meta.cli_version.get()).map(Evidence::Version));
        if self.context.replaying {
            self.enter_thread(meta);
        }
    }

    fn enter_thread(&mut self, meta: &Meta) {
        let place = &mut self.context.place;
        if place.session.is_none() {
            place.session.update(meta.session_id.get().or(meta.id.get()));
        }
        let project = meta.cwd.get().map(|cwd| self.classifier.projects.of(cwd, None));
        place.project.update(project.as_deref());
        // A review or a guardian can be a subagent that names no parent.
        let subagent = meta.source.subagent.as_ref().or(meta.source.internal.as_ref());
        if subagent.is_some() || meta.id.get() != place.session.as_deref() {
            let stated = subagent.and_then(|it| {
                it.thread_spawn.agent_role.get().or(it.as_text.get()).or(it.other.get())
            });
            place.subagent.update(meta.id.get());
            place.subagent_type.update(meta.agent_role.get().or(stated).or(Some("default")));
        }
    }

    /// Live, the disk says which branch it is.
    pub(super) fn enter_branch(&mut self, branch: Option<&str>) {
        if self.context.replaying {
            self.context.place.git_branch.update(branch);
        }
    }

    fn note_folder(&mut self, cwd: Option<&str>) {
        if let Some(cwd) = cwd {
            self.context.note_folder(cwd);
        }
    }

    pub(super) fn turn_context(&mut self, settings: &Settings) {
        self.note_folder(settings.cwd.get());
        let lacks_project = self.context.replaying && self.place().project.is_none();
        if let Some(cwd) = settings.cwd.get().filter(|_| lacks_project) {
            self.context.enter_folder(self.classifier, cwd, None);
        }
        self.context.place.model.update(settings.model.get());
        self.context.place.turn.update(settings.turn_id.get());
        if let Some(tier) = &settings.service_tier {
            self.memory.service_tier = known(tier.get());
        }
        self.memory.never_asks = settings.approval_policy == "never";
    }

    pub(super) fn thread_settings(&mut self, settings: &Settings) {
        self.context.place.model.update(settings.model.get());
        self.memory.service_tier = known(settings.service_tier.as_ref().and_then(|it| it.get()));
    }
}

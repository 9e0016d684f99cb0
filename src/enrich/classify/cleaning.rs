//! Bounds and redacts the names and ids in events and evidence, which come from the agent.

use std::ops::Deref;

use super::privacy::{MAX_NAME, Privacy, clean_id};
use crate::model::event::{
    Announcement, CallAccount, Ending, Event, Evidence, Name, Note, Place, RequestReport, Tool,
    known,
};

const MAX_VERSION: usize = 32;
const MAX_SHAPE_NAME: usize = 64;

// Each pattern here names all its fields, so that a new one cannot be passed over.
impl Privacy {
    pub fn clean_event(&self, event: &mut Event) {
        if let Event::RequestStarted(_, id) = event {
            id.iter_mut().for_each(|id| self.hash_if_unfit(id));
        }
        match event.call_mut() {
            Some(call) => self.clean_call(call),
            None => self.clean_note(event.note_mut()),
        }
    }

    pub fn clean_evidence(&self, evidence: &mut Evidence) {
        let line = |text: &str, most| Name::from(self.redactor.line(text, most));
        match evidence {
            Evidence::Event(event) => self.clean_event(event),
            Evidence::Derived(note) => self.clean_note(note),
            Evidence::CallEnded(Ending { call, .. })
            | Evidence::CommandEnded(Ending { call, .. })
            | Evidence::CallNeverStarted(Ending { call, .. })
            | Evidence::Announced(Announcement::Call { call, input: _ }) => self.clean_call(call),
            Evidence::Request(RequestReport { request, .. }) => {
                self.clean_note(request);
                request.id.iter_mut().for_each(|id| self.hash_if_unfit(id));
            }
            Evidence::TokensStated { place, tokens: _ } => self.clean_place(place),
            Evidence::Version(version) => *version = line(version, MAX_VERSION),
            Evidence::ContextWindow { model, tokens: _ } => *model = line(model, MAX_NAME),
            Evidence::NotUnderstood(shape) => *shape = self.redactor.line(shape, MAX_SHAPE_NAME),
            Evidence::ServedBy { tool_name, server } => {
                *tool_name = line(tool_name, MAX_NAME);
                *server = line(server, MAX_NAME);
            }
            Evidence::ResultWillFollow(call)
            | Evidence::CallRunsOn(call)
            | Evidence::PermissionAnswered { call, at: _ }
            | Evidence::Announced(Announcement::Wait { call, at: _ }) => self.hash_if_unfit(call),
            Evidence::Announced(Announcement::Turn { turn, at: _ }) => self.hash_if_unfit(turn),
            Evidence::TurnEnded { turn, at: _, outcome: _ }
            | Evidence::TurnClosed { turn, at: _ } => {
                turn.iter_mut().for_each(|id| self.hash_if_unfit(id))
            }
            Evidence::SubagentAnswered { subagent, at: _ } => self.hash_if_unfit(subagent),
            Evidence::Spawned { subagent, call } => {
                self.hash_if_unfit(subagent);
                self.hash_if_unfit(call);
            }
            Evidence::TurnTraced { turn, trace } => {
                self.hash_if_unfit(turn);
                self.hash_if_unfit(trace);
            }
            Evidence::Retried { at: _, attempts: _ } | Evidence::Untimed => {}
        }
    }

    fn clean_call(&self, call: &mut CallAccount) {
        let CallAccount { note, id, parent, tool, outcome: _, duration_ms: _ } = call;
        let Tool { name, server, subagent_type, family: _, fingerprint: _ } = tool;
        self.clean_note(note);
        id.iter_mut().chain(parent).for_each(|id| self.hash_if_unfit(id));
        [name, server, subagent_type].into_iter().for_each(|name| self.redact_name(name));
    }

    pub fn clean_note(&self, note: &mut Note) {
        let Note { event_type, place, details, event_id: _, source: _, quotes: _ } = note;
        if !self.is_clean_name(event_type) {
            *event_type = self.redactor.line(event_type, MAX_NAME).into();
        }
        self.clean_place(place);
        details.clean(|fields| self.clean_names(fields));
    }

    /// The agent's name is hooktel's own, and the tags are cleaned as they are read.
    pub fn clean_place(&self, place: &mut Place) {
        let Place {
            session,
            turn,
            root_turn,
            subagent,
            subagent_type,
            project,
            git_branch,
            model,
            agent_version,
            time: _,
            agent_tool: _,
            tags: _,
        } = place;
        session.iter_mut().for_each(|id| self.hash_if_unfit(id));
        turn.iter_mut().chain(root_turn).for_each(|id| self.hash_if_unfit(id));
        subagent.iter_mut().for_each(|id| self.hash_if_unfit(id));
        for name in [subagent_type, project, git_branch, model, agent_version] {
            self.redact_name(name);
        }
    }

    fn redact_name(&self, name: &mut Option<Name>) {
        if let Some(text) = name.as_deref().filter(|text| !self.is_clean_name(text)) {
            *name = known(Some(&self.redactor.line(text, MAX_NAME)));
        }
    }

    pub fn hash_if_unfit<Id: Deref<Target = str> + for<'a> From<&'a str>>(&self, id: &mut Id) {
        if !self.is_clean_id(id) {
            let mut text = id.to_string();
            clean_id(&mut text);
            *id = text.as_str().into();
        }
    }
}

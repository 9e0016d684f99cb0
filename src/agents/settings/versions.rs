//! Which hook events a version of an agent can be given.
//!
//! Some old versions ignore their whole settings file, permission rules included, if it names an
//! event that they do not know.

use semver::Version;

use super::{Options, Plan, Scope, Wiring};
use crate::agents::Agent;

pub struct StrictVersions {
    /// The first version that passes over an unknown event.
    pub tolerant_from: Version,
    /// Groups of events, each with a version that is known to have them.
    pub known_from: &'static [(Version, &'static [&'static str])],
}

impl Wiring {
    /// Whether naming an event would make this version ignore the file.
    pub fn is_refused(&self, event: &str, version: Option<&str>) -> bool {
        let version = version.and_then(|version| Version::parse(version).ok());
        let Some((strict, version)) = self.strict_versions.as_ref().zip(version) else {
            return false;
        };
        let mut known = strict.known_from.iter().filter(|(since, _)| *since <= version);
        version < strict.tolerant_from && !known.any(|(_, events)| events.contains(&event))
    }

    /// The events to register for a version.
    pub fn events_of(&self, version: Option<&str>) -> Vec<&'static str> {
        self.events.iter().copied().filter(|event| !self.is_refused(event, version)).collect()
    }
}

/// Tells the user what an old version costs, or could.
pub(super) fn add_notes(agent: &Agent, options: &Options, plan: &mut Plan) {
    let Some(StrictVersions { tolerant_from, .. }) = &agent.wiring.strict_versions else { return };
    let (title, version) = (agent.title, options.agent_version.as_deref());
    let left_out = agent.wiring.events.len() - agent.wiring.events_of(version).len();
    let harm = "ignores a settings file that names an event which it does not know";
    match version {
        Some(version) if left_out > 0 => plan.note(format!(
            "{title} {version} {harm}, so {left_out} newer events were left out. Run `hooktel init` again after you upgrade it."
        )),
        _ if options.scope == Scope::Project => plan.note(format!(
            "Everyone who uses these settings needs {title} {tolerant_from} or later. An older one {harm}."
        )),
        None => plan.note(format!(
            "The version of {title} is not known here. One before {tolerant_from} {harm}; for that, run `hooktel init` with `{}` on the PATH.",
            agent.program
        )),
        Some(_) => {}
    }
}

//! Says which hook events a version of an agent can be given.
//!
//! Some old versions ignore their whole settings file, permission rules included, if it names an
//! event that they do not know.

use semver::Version;

pub struct Events {
    /// The types of the records that the installed hooks give.
    pub all: &'static [&'static str],
    /// The events of the old versions that refuse a settings file which names any other.
    pub strict_versions: Option<StrictVersions>,
    pub withheld: &'static [Withheld],
}

/// Events that the agent has, and for which `init` registers no hook on purpose.
pub struct Withheld {
    pub events: &'static [&'static str],
    /// What a hook would do, as a sentence goes on after "a hook on it".
    pub harm: &'static str,
    /// The records that tell of the same thing, if there are any.
    pub evidence: Option<&'static str>,
}

pub struct StrictVersions {
    /// The first version that passes over an unknown event.
    pub tolerant_from: Version,
    /// Groups of events, each with a version that is known to have them.
    pub known_from: &'static [(Version, &'static [&'static str])],
}

impl Events {
    pub fn why_withheld(&self, event: &str) -> Option<&'static Withheld> {
        self.withheld.iter().find(|withheld| withheld.events.contains(&event))
    }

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
    pub fn of_version(&self, version: Option<&str>) -> Vec<&'static str> {
        self.all.iter().copied().filter(|event| !self.is_refused(event, version)).collect()
    }
}

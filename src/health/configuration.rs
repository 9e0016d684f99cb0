//! Drift: where the agents' real settings fall short of the manifest.

use std::collections::BTreeSet;

use super::Setup;
use super::manifest::Needs;
use super::verdict::{Boundary, Check, Receipt};
use crate::agents::settings::Inspection;
use crate::agents::settings::hooks::{Installed, narrowing};
use crate::agents::{AGENTS, Agent};
use crate::config::{Config, Endpoint, Installation};
use crate::platform;

const CHECK_PROVES: &str = "that the agent runs them";

pub struct Configured {
    pub agent: &'static Agent,
    pub needs: Needs,
    pub inspection: Inspection,
}

impl Setup {
    pub(super) fn configured(&self, agent: &'static Agent) -> Configured {
        let mut inspection = Inspection::default();
        for found in self
            .places
            .iter()
            .filter(|(known, _)| known.flag == agent.flag)
            .map(|(_, places)| (agent.wiring.inspect)(places))
        {
            inspection.hooks.extend(found.hooks);
            inspection.obstacles.extend(found.obstacles);
            if found.native.is_some_and(|(url, headers)| self.gateway_would_refuse(&url, &headers))
            {
                inspection.obstacles.push((
                    "its native telemetry goes to the gateway with a token that is not this installation's".to_owned(),
                    format!("run `hooktel init --agent {}`", agent.flag),
                ));
            }
        }
        Configured {
            agent,
            needs: self
                .manifest
                .agents
                .get(agent.flag)
                .cloned()
                .unwrap_or_else(|| Needs::minimal(agent)),
            inspection,
        }
    }

    /// As after the state folder, and with it the tokens, was deleted.
    fn gateway_would_refuse(&self, url: &str, headers: &str) -> bool {
        let is_gateway = |config: &Config| {
            Endpoint::try_from(url.to_owned()).is_ok_and(|url| url.is_at(config.listen))
        };
        let is_known = |own: Installation| {
            [own.ingest_token, own.token].iter().any(|token| headers.contains(token))
        };
        self.config.as_ref().is_ok_and(is_gateway)
            && !Installation::load(&self.home).is_some_and(is_known)
    }

    /// The agents that the manifest names, or, if it names none, those that have a hook of ours.
    pub(super) fn agents_in_use(&self) -> Vec<Configured> {
        let named = &self.manifest.agents;
        let in_use = |configured: &Configured| {
            named.contains_key(configured.agent.flag)
                || named.is_empty() && !configured.inspection.hooks.is_empty()
        };
        AGENTS.iter().map(|agent| self.configured(agent)).filter(in_use).collect()
    }
}

pub fn program_exists(hook: &Installed) -> bool {
    // What the shell would expand is for the shell to find, when the canary runs.
    hook.words().first().is_some_and(|program| {
        program.contains(['$', '~']) || platform::find_program(program).is_some()
    })
}

pub fn nothing_wired() -> Receipt {
    Check(Boundary::Configuration, "configured", CHECK_PROVES)
        .failed("no agent has a hooktel hook", "run `hooktel init`")
}

impl Configured {
    /// The hooks whose command serves every required event that has a hook, so that one canary speaks for them all.
    pub fn common_hooks(&self) -> impl Iterator<Item = &Installed> {
        let serves = move |hook: &Installed, event: &str| {
            self.required_hooks().any(|other| other.event == event && other.words() == hook.words())
        };
        self.required_hooks()
            .filter(move |hook| self.required_hooks().all(|other| serves(hook, &other.event)))
    }

    fn required_hooks(&self) -> impl Iterator<Item = &Installed> {
        self.inspection.hooks.iter().filter(|hook| {
            self.needs.events.contains_key(&hook.event)
                && narrowing(hook.matcher.as_deref(), &hook.handler).is_none()
        })
    }

    /// `version` is the one in use, if known. `hooks_ran` says that the agent evidently trusts its hooks.
    pub fn receipt(&self, version: Option<&str>, hooks_ran: bool) -> Receipt {
        let name = format!("configured: {}", self.agent.flag);
        let check = Check(Boundary::Configuration, &name, CHECK_PROVES);
        let init = format!("run `hooktel init --agent {}`", self.agent.flag);
        let mut faults = self.inspection.obstacles.clone();
        if !hooks_ran {
            faults.extend(self.refused_event(version).map(|fault| (fault, init.clone())));
        }
        let (mut missing, mut untrusted, mut gone) = (Vec::new(), Vec::new(), BTreeSet::new());
        for event in self.needs.events.keys().map(String::as_str) {
            let hooks: Vec<&Installed> =
                self.inspection.hooks.iter().filter(|hook| hook.event == event).collect();
            let narrowed = |hook: &Installed| narrowing(hook.matcher.as_deref(), &hook.handler);
            let distrusted =
                |hook: &Installed| hook.untrusted && !self.needs.trust_bypassed && !hooks_ran;
            match hooks.first() {
                _ if hooks.iter().any(|hook| {
                    program_exists(hook) && narrowed(hook).is_none() && !distrusted(hook)
                }) => {}
                None if !self.agent.wiring.events.contains(&event) => faults.push((
                    format!("the manifest requires {event}, which `init` registers no hook for"),
                    format!("check its spelling against {}", self.agent.wiring.events.join(", ")),
                )),
                None if self.agent.wiring.is_refused(event, version) => {}
                None => missing.push(event),
                Some(hook) if !program_exists(hook) => gone.extend(hook.words().into_iter().next()),
                Some(hook) => match narrowed(hook) {
                    Some(how) => faults.push((
                        format!("the {event} hook in {} {how}", hook.file.display()),
                        init.clone(),
                    )),
                    None => untrusted.push(event),
                },
            }
        }
        if !missing.is_empty() {
            faults.push((
                format!("no hook for {}", missing.join(", ")),
                format!("{init}, or narrow the manifest"),
            ));
        }
        faults.extend(gone.iter().map(|program| {
            (
                format!("the hooks run {program}, which is not there"),
                format!("the binary has moved: {init}"),
            )
        }));
        if let Some(first) =
            self.required_hooks().next().filter(|_| self.common_hooks().next().is_none())
        {
            let others: BTreeSet<&str> = self
                .required_hooks()
                .filter(|hook| hook.words() != first.words())
                .map(|hook| hook.event.as_str())
                .collect();
            let others = Vec::from_iter(others).join(", ");
            faults.push((
                format!(
                    "the hooks for {others} run a different command than the one for {}",
                    first.event
                ),
                init.clone(),
            ));
        }
        if !untrusted.is_empty() {
            let fix = "start codex and trust them with /hooks; for automation that bypasses the review, set trust_bypassed = true in the manifest";
            faults.push((
                format!("the hooks for {} are not trusted yet", untrusted.join(", ")),
                fix.to_owned(),
            ));
        }
        if let Some((pinned, found)) =
            self.needs.version.as_deref().zip(version).filter(|(pinned, found)| pinned != found)
        {
            faults.push((
                format!("version {found} is in use, and {pinned} is pinned"),
                "check that its events still arrive, then run `hooktel init --pin`".to_owned(),
            ));
        }
        let (mut evidence, mut fixes): (Vec<String>, Vec<String>) = faults.into_iter().unzip();
        evidence.dedup();
        fixes.dedup();
        if !evidence.is_empty() {
            return check.failed(evidence.join("; "), fixes.join("; "));
        }
        let events = self.needs.events.keys().cloned().collect::<Vec<_>>().join(", ");
        match (&self.needs.version, version) {
            (Some(pinned), None) => check.unproven(
                format!(
                    "hooks for {events}; version {pinned} is pinned, but the one in use is unknown"
                ),
                None,
            ),
            _ => Receipt {
                fix: self.advice_on_guard(),
                ..check.passed(format!("hooks for {events}"))
            },
        }
    }

    /// Says so if one of our hooks makes this version of the agent ignore the file that it is in.
    fn refused_event(&self, version: Option<&str>) -> Option<String> {
        let mut hooks = self.inspection.hooks.iter();
        let hook = hooks.find(|hook| self.agent.wiring.is_refused(&hook.event, version))?;
        Some(format!(
            "version {} may not know the event {}, and would then ignore all of {}, permission rules included",
            version?,
            hook.event,
            hook.file.display()
        ))
    }

    /// A hook without the guard works on this machine, so it is no failure here.
    fn advice_on_guard(&self) -> Option<String> {
        if !self.agent.wiring.needs_guard {
            return None;
        }
        let mut in_project = self.inspection.hooks.iter().filter(|hook| hook.from_project);
        let unguarded = in_project.find(|hook| !hook.is_guarded())?;
        Some(format!(
            "where hooktel is missing, the hooks in {} make Copilot CLI deny every tool call; \
             run `hooktel init` again with their scope",
            unguarded.file.display()
        ))
    }
}

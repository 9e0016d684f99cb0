//! Finds where the agents' real settings fall short of the manifest.

use std::collections::BTreeSet;

use super::manifest::Needs;
use super::setup::Setup;
use super::verdict::{Boundary, Check, Receipt};
use crate::agents::kit::install::{Fault, Guard, Inspection, Installed, Scope, Withheld};
use crate::agents::{AGENTS, Agent};
use crate::system::config::{Config, Endpoint, Installation};
use crate::system::platform;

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
            .map(|(_, places)| (agent.recipe.inspect)(places))
        {
            inspection.hooks.extend(found.hooks.into_iter().map(|hook| self.resolved(hook)));
            inspection.policy = inspection.policy.or(found.policy);
            inspection.overruled_hooks = inspection.overruled_hooks.or(found.overruled_hooks);
            inspection.has_closed_file |= found.has_closed_file;
            inspection.obstacles.extend(found.obstacles);
            inspection.advice = inspection.advice.or(found.advice);
            if found.native.is_some_and(|it| self.gateway_would_refuse(&it.url, &it.headers)) {
                inspection.obstacles.push(Fault::new(
                    "its native telemetry goes to the gateway with a token that is not this installation's",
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

    /// The hook with the program that it would find in hooktel's own folder.
    fn resolved(&self, mut hook: Installed) -> Installed {
        let program = self.home.own_program().filter(|path| platform::is_executable(path));
        if let Some(program) = program.filter(|_| hook.searches_own_folder) {
            let mut words = hook.words();
            words.splice(..1, [program.to_string_lossy().into_owned()]);
            hook.command = platform::quote(&words).unwrap_or(hook.command);
        }
        hook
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

    /// The agents that the manifest names, or, if it names none, those that have a hook of ours,
    /// a policy against it or a file that the user may not read.
    pub(super) fn agents_in_use(&self) -> Vec<Configured> {
        let named = &self.manifest.agents;
        let in_use = |configured: &Configured| {
            named.contains_key(configured.agent.flag)
                || named.is_empty() && configured.is_wired_or_blocked()
        };
        let mut agents: Vec<Configured> =
            AGENTS.iter().map(|agent| self.configured(agent)).filter(in_use).collect();
        // With no agent at all, as in a job that has yet to install one, all are checked.
        if agents.iter().any(|configured| self.has(configured.agent)) {
            agents.retain(|configured| {
                self.has(configured.agent) || !configured.is_set_up_by_others()
            });
        }
        agents
    }

    fn has(&self, agent: &Agent) -> bool {
        let mut places = self.places.iter().filter(|(known, _)| known.flag == agent.flag);
        places.any(|(_, places)| agent.is_installed(places))
    }
}

pub fn program_exists(hook: &Installed) -> bool {
    // What the shell would expand is for the shell to find, when the canary runs.
    hook.words().first().is_some_and(|program| {
        platform::is_expanded(program) || platform::find_program(program).is_some()
    })
}

fn lack_of_trust(hooks: &[&Installed]) -> Option<Fault> {
    let how = hooks.first()?.how_to_trust?;
    let events: Vec<&str> = hooks.iter().map(|hook| hook.event.as_str()).collect();
    Some(Fault::new(
        format!("the hooks for {} are not trusted yet", events.join(", ")),
        format!(
            "{how}; for automation that bypasses the review, set trust_bypassed = true in the manifest"
        ),
    ))
}

fn unregistered(event: &str, withheld: &Withheld) -> Fault {
    Fault::new(
        format!(
            "the manifest requires {event}, which `init` leaves out because a hook on it {}",
            withheld.harm
        ),
        "take it out of the manifest, or add that hook yourself",
    )
}

pub fn nothing_wired() -> Receipt {
    Check(Boundary::Configuration, "configured", CHECK_PROVES)
        .failed("no agent has a hooktel hook", "run `hooktel init`")
}

/// For events that come from a plugin, a script or hooks that `init` did not write.
pub fn wired_otherwise() -> Receipt {
    Check(Boundary::Configuration, "configured", CHECK_PROVES).unproven(
        "events arrive, but `init` has wired no agent, so the daemon cannot check their hooks",
        Some("run `hooktel doctor` in a terminal".to_owned()),
    )
}

impl Configured {
    fn is_wired_or_blocked(&self) -> bool {
        !self.inspection.hooks.is_empty() || self.inspection.may_be_blocked()
    }

    /// A repository or an administrator can wire an agent that this user does not have.
    fn is_set_up_by_others(&self) -> bool {
        let is_shared = |hook: &Installed| matches!(hook.scope, Scope::Project | Scope::Managed);
        self.inspection.hooks.iter().all(is_shared) && self.is_wired_or_blocked()
    }

    /// The hooks whose command serves every required event that has a hook, so that one canary
    /// speaks for them all.
    pub fn common_hooks(&self) -> impl Iterator<Item = &Installed> {
        let serves = move |hook: &Installed, event: &str| {
            self.required_hooks().any(|other| other.event == event && other.words() == hook.words())
        };
        self.required_hooks()
            .filter(move |hook| self.required_hooks().all(|other| serves(hook, &other.event)))
    }

    fn required_hooks(&self) -> impl Iterator<Item = &Installed> {
        self.inspection
            .hooks
            .iter()
            .filter(|hook| self.needs.events.contains_key(&hook.event) && hook.narrowing.is_none())
    }

    /// `version` is the one in use, if known. `hooks_ran` says that the agent evidently trusts its
    /// hooks.
    pub fn receipt(&self, version: Option<&str>, hooks_ran: bool) -> Receipt {
        let name = format!("configured: {}", self.agent.flag);
        let check = Check(Boundary::Configuration, &name, CHECK_PROVES);
        if let Some(Fault { cause, fix }) = self.inspection.policy.clone().filter(|_| !hooks_ran) {
            return check.failed(cause, fix);
        }
        let mut faults = self.inspection.obstacles.clone();
        if self.inspection.hooks.is_empty() {
            let overruled = self.inspection.overruled_hooks.iter();
            faults.extend(overruled.map(|cause| Fault::new(cause, self.run_init())));
        }
        if !hooks_ran && let Some(cause) = self.refused_event(version) {
            faults.push(Fault::new(cause, self.run_init()));
        }
        // The hooks that seem to be missing may be in the file that could not be read.
        if !self.inspection.has_closed_file {
            faults.extend(self.faults_of_hooks(version, hooks_ran));
        }
        faults.extend(self.differing_commands());
        if let (Some(pinned), Some(found)) = (self.needs.version.as_deref(), version)
            && pinned != found
        {
            faults.push(Fault::new(
                format!("version {found} is in use, and {pinned} is pinned"),
                "check that its events still arrive, then run `hooktel init --pin`",
            ));
        }
        if !faults.is_empty() {
            let next_step = self.step_to_trust(&faults);
            let (mut causes, mut fixes): (Vec<_>, Vec<_>) =
                faults.into_iter().map(|fault| (fault.cause, fault.fix)).unzip();
            causes.dedup();
            fixes.dedup();
            return Receipt { next_step, ..check.failed(causes.join("; "), fixes.join("; ")) };
        }
        let events = self.describe_events();
        match (&self.needs.version, version) {
            (Some(pinned), None) => check.unproven(
                format!(
                    "hooks for {events}; version {pinned} is pinned, but the one in use is unknown"
                ),
                None,
            ),
            _ => Receipt {
                fix: self.advice_on_shared_hooks().or(self.inspection.advice.clone()),
                ..check.passed(format!("hooks for {events}"))
            },
        }
    }

    fn advice_on_shared_hooks(&self) -> Option<String> {
        let is_unfit = |hook: &&Installed| match hook.scope {
            Scope::Project => hook.guard != Guard::Portable,
            scope => scope == Scope::Local && hook.guard == Guard::None,
        };
        let hook = self.inspection.hooks.iter().find(is_unfit)?;
        Some(format!(
            "the hooks in {} can fail where hooktel is missing or the shell is another, and some \
             agents then deny every tool call; {}",
            hook.file.display(),
            hook.scope.how_to_run("init", self.agent.flag)
        ))
    }

    /// What is left to do, if the one fault is that the user has yet to review the hooks.
    fn step_to_trust(&self, faults: &[Fault]) -> Option<String> {
        let how = self.inspection.hooks.iter().find_map(|hook| hook.how_to_trust)?;
        let is_only_fault = matches!(faults, [fault] if fault.fix.starts_with(how));
        is_only_fault.then(|| {
            format!("{} runs hooks only once you have reviewed them, so {how}", self.agent.title)
        })
    }

    /// The required events that have hooks, and what stands in for the others.
    fn describe_events(&self) -> String {
        let (mut hooked, mut stand_ins) = (Vec::new(), String::new());
        for event in self.needs.events.keys() {
            let has_hook = self.inspection.hooks.iter().any(|hook| hook.event == *event);
            match self.agent.recipe.events.why_withheld(event).filter(|_| !has_hook) {
                Some(Withheld { harm, evidence: Some(evidence), .. }) => {
                    stand_ins += &format!(
                        "; {event} has none, because a hook on it {harm}, and {evidence} count instead"
                    );
                }
                _ => hooked.push(event.as_str()),
            }
        }
        hooked.join(", ") + &stand_ins
    }

    /// A user's `init` leaves the hooks to the administrator who has given them.
    fn run_init(&self) -> String {
        let scope = if self.inspection.has_managed_hooks() { Scope::Managed } else { Scope::User };
        scope.how_to_run("init", self.agent.flag)
    }

    /// What keeps the required events from having a hook that works.
    fn faults_of_hooks(&self, version: Option<&str>, hooks_ran: bool) -> Vec<Fault> {
        let init = self.run_init();
        let known = &self.agent.recipe.events;
        let is_trusted = |hook: &Installed| {
            hook.how_to_trust.is_none() || self.needs.trust_bypassed || hooks_ran
        };
        let works =
            |hook: &Installed| program_exists(hook) && hook.narrowing.is_none() && is_trusted(hook);
        let mut faults = Vec::new();
        let (mut missing, mut untrusted, mut gone) = (Vec::new(), Vec::new(), BTreeSet::new());
        for event in self.needs.events.keys().map(String::as_str) {
            let hooks = || self.inspection.hooks.iter().filter(|hook| hook.event == event);
            match hooks().next() {
                _ if hooks().any(works) => {}
                None if let Some(withheld) = known.why_withheld(event) => faults
                    .extend(withheld.evidence.is_none().then(|| unregistered(event, withheld))),
                None if !known.all.contains(&event) => faults.push(Fault::new(
                    format!("the manifest requires {event}, which `init` registers no hook for"),
                    format!("check its spelling against {}", known.all.join(", ")),
                )),
                None if known.is_refused(event, version) => {}
                None => missing.push(event),
                Some(hook) if !program_exists(hook) => gone.extend(hook.words().into_iter().next()),
                Some(Installed { narrowing: Some(how), file, .. }) => {
                    faults.push(Fault::new(
                        format!("the {event} hook in {} {how}", file.display()),
                        &init,
                    ));
                }
                Some(hook) => untrusted.push(hook),
            }
        }
        if !missing.is_empty() {
            let cause = format!("no hook for {}", missing.join(", "));
            // `init` leaves events out if the only sign of the version is an old transcript.
            let when = match known.strict_versions.is_some() && version.is_none() {
                true => {
                    format!(" with `{}` on the PATH or after a new session", self.agent.program)
                }
                false => String::new(),
            };
            faults.push(Fault::new(cause, format!("{init}{when}, or narrow the manifest")));
        }
        for program in gone {
            let cause = format!("the hooks run {program}, which is not there");
            faults.push(Fault::new(cause, format!("the binary has moved: {init}")));
        }
        faults.extend(lack_of_trust(&untrusted));
        faults
    }

    fn differing_commands(&self) -> Option<Fault> {
        let first =
            self.required_hooks().next().filter(|_| self.common_hooks().next().is_none())?;
        let others = self.required_hooks().filter(|hook| hook.words() != first.words());
        let events: BTreeSet<&str> = others.map(|hook| hook.event.as_str()).collect();
        let events = Vec::from_iter(events).join(", ");
        let cause = format!(
            "the hooks for {events} run a different command than the one for {}",
            first.event
        );
        Some(Fault::new(cause, self.run_init()))
    }

    /// Says so if one of our hooks makes this version of the agent ignore the file that it is in.
    fn refused_event(&self, version: Option<&str>) -> Option<String> {
        let mut hooks = self.inspection.hooks.iter();
        let hook = hooks.find(|hook| self.agent.recipe.events.is_refused(&hook.event, version))?;
        Some(format!(
            "version {} may not know the event {}, and would then ignore all of {}, permission rules included",
            version?,
            hook.event,
            hook.file.display()
        ))
    }
}

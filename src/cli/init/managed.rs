//! Finds out whether an administrator's set-up really captures the users.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::agents::Agent;
use crate::agents::kit::install::{Places, Plan};
use crate::system::platform;

/// What keeps some users from being captured, once the plan is carried out.
pub fn hindrances(agents: &[&Agent], plan: &Plan, program: &Path) -> Result<Vec<String>> {
    let mut causes = blocking_settings(agents)?;
    let files = plan.files().chain([program]);
    let closed_parts: BTreeSet<_> = files.filter_map(platform::part_closed_to_others).collect();
    for part in closed_parts {
        causes.push(format!("the mode of {} does not let every user read it", part.display()));
    }
    Ok(causes)
}

/// What stops the hooks for a user who has no settings of their own.
fn blocking_settings(agents: &[&Agent]) -> Result<Vec<String>> {
    let empty_folder = tempfile::tempdir()?;
    let new_user = Places {
        user: empty_folder.path().join("user"),
        moved: false,
        project: empty_folder.path().join("project"),
    };
    let mut causes = Vec::new();
    for agent in agents {
        let inspection = (agent.recipe.inspect)(&new_user);
        let faults = inspection.policy.into_iter().chain(inspection.obstacles);
        causes.extend(faults.map(|fault| fault.cause));
    }
    Ok(causes)
}

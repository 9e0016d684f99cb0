//! Carries out a plan, or only shows it, and reports what was written.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::agents::kit::install::{self, Plan};
use crate::cli::output::{self, say};
use crate::enrich::classify::privacy::Privacy;
use crate::enrich::redact::Redactor;
use crate::system::config::Config;
use crate::system::home::Home;

/// Each file that was written or removed, with its backup if it has one.
pub type Written = Vec<(PathBuf, Option<PathBuf>)>;

#[derive(Args)]
pub struct Writing {
    /// Show the changes as a diff, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Writing {
    pub fn carry_out(&self, home: &Home, plan: &mut Plan) -> Result<Written> {
        if self.dry_run { Ok(Vec::new()) } else { plan.carry_out(home) }
    }

    pub fn report(
        &self,
        plan: &Plan,
        written: &Written,
        config: &Config,
        next: &str,
    ) -> Result<()> {
        let diff = diff(plan, config);
        if self.json {
            let files: Vec<_> = written
                .iter()
                .map(|(file, backup)| json!({"file": file, "backup": backup}))
                .collect();
            return output::json(&json!({"written": files, "diff": diff, "notes": plan.notes}));
        }
        if diff.is_empty() && written.is_empty() {
            say!("Nothing to change.")?;
        } else if self.dry_run {
            say!("{diff}\nNothing was written.")?;
        }
        for (file, backup) in written {
            let verb = if file.exists() { "Wrote" } else { "Removed" };
            say!(
                "{verb} {}{}",
                file.display(),
                backup
                    .as_ref()
                    .map(|backup| format!(" (backup: {})", backup.display()))
                    .unwrap_or_default()
            )?;
        }
        plan.notes.iter().try_for_each(|note| say!("\n{note}"))?;
        if self.dry_run { Ok(()) } else { say!("\n{next}") }
    }
}

/// The changes, with every credential masked, ours and the user's.
fn diff(plan: &Plan, config: &Config) -> String {
    let redactor: Redactor = Privacy::new(config).redactor;
    let credentials: Vec<String> =
        config.export.values().flat_map(|exporter| exporter.credentials()).collect();
    let of_file = |change: &install::Change| {
        let [before, after] =
            [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
        let name = change.path.display().to_string();
        similar::TextDiff::from_lines(before, after)
            .unified_diff()
            .context_radius(1)
            .header(&name, &name)
            .to_string()
    };
    let whole = credentials
        .iter()
        .fold(plan.changes().map(of_file).collect(), |diff: String, credential| {
            diff.replace(credential, crate::enrich::redact::MASK)
        });
    whole.lines().map(|line| redactor.redact(line) + "\n").collect()
}

//! Lays out the main help, with the commands grouped by what a person wants to do.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 3] = [
    ("See what happened", &["sessions", "search", "show", "open"]),
    ("Spend less", &["report", "findings", "budget", "permissions", "unused", "mark", "compare"]),
    ("Set up", &["init", "doctor", "demo", "forget", "uninstall"]),
];

/// These are only named.
const OTHERS: [(&str, &[&str]); 3] = [
    ("data", &["summary", "events", "import", "status", "audit", "flush", "grafana"]),
    ("for agents", &["hook", "notify", "statusline", "mcp", "classify"]),
    ("the program", &["serve", "stop", "token", "completions", "man"]),
];

pub fn with_groups(program: Command) -> Command {
    let style = *program.get_styles().get_header();
    let mut menu = String::new();
    for (task, names) in GROUPS {
        let _ = writeln!(menu, "{style}{task}:{style:#}");
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(menu, "  {:<13}{about}", command.get_name());
        }
    }
    let _ = writeln!(menu, "\n{style}More, each with --help:{style:#}");
    for (subject, names) in OTHERS {
        let _ = writeln!(menu, "  {subject:<13}{}", names.join(", "));
    }
    program.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{menu}\n{style}Options:{style:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn each_command_is_in_one_group_and_the_help_fits_80_columns() {
        let mut program = with_groups(Cli::command()).term_width(80);
        let visible = program.get_subcommands().filter(|it| !it.is_hide_set());
        let mut commands = Vec::from_iter(visible.map(|it| it.get_name().to_owned()));
        let mut grouped = Vec::from_iter(GROUPS.iter().chain(&OTHERS).flat_map(|it| it.1).copied());
        commands.sort();
        grouped.sort();
        assert_eq!(commands, grouped);
        let help = program.render_help().to_string();
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    }
}

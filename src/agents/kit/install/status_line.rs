//! Puts hooktel into an agent's status line, below any that the user has, and takes it out again.
//!
//! The shell runs the user's command, so that works without hooktel. The line holds all that is
//! needed to put theirs back, and so outlasts the record of what `init` did.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jsonc_parser::cst::CstObject;
use serde_json::{Value, json};

use super::hook_groups::input_value;
use super::{Options, Places, Plan, Scope, is_hooktel, read_json};
use crate::agents::kit::status::Status;
use crate::enrich::json::Lenient;
use crate::system::platform;

const SETTING: &str = "statusLine";
const COMMAND: &str = "command";
/// Without it an idle session is never redrawn, and its clocks stand still.
const INTERVAL: &str = "refreshInterval";
const SECONDS_ALONE: u64 = 5;
/// The user's command runs as often as ours, and may be slow.
const SECONDS_SHARED: u64 = 30;

const BEFORE_THEIRS: &str = r#"hooktel_in=$(cat); hooktel_out=$(printf '%s\n' "$hooktel_in" | "#;
const AFTER_THEIRS: &str =
    r#"); [ -z "$hooktel_out" ] || printf '%s\n' "$hooktel_out"; printf '%s\n' "$hooktel_in" | "#;
const EVALUATE: &str = "eval ";
const GUARD: &str = " 2>/dev/null || true";

/// An agent's status line, which is a shell command that gets JSON on standard input.
pub struct StatusLine {
    /// The files that can set it. Each one's line hides those of the files before it.
    pub files: fn(&Places) -> Vec<(Scope, PathBuf)>,
    pub read: fn(&Value) -> Status,
}

/// What `init` added to a file besides its part of the command.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Addition {
    Nothing,
    Interval,
    WholeSetting,
}

impl Addition {
    fn comment(self) -> &'static str {
        match self {
            Addition::Nothing => "",
            Addition::Interval => " # hooktel added refreshInterval",
            Addition::WholeSetting => " # hooktel added statusLine",
        }
    }
}

/// A command that `init` has written.
#[derive(Debug, PartialEq)]
struct Wired {
    theirs: Option<String>,
    addition: Addition,
}

impl Wired {
    fn line(&self, own_command: &str) -> Result<String> {
        let Some(theirs) = &self.theirs else { return Ok(format!("{own_command}{GUARD}")) };
        // Some agents take a script's path as it is, even with blanks in it.
        let is_script = Path::new(theirs).is_absolute() && Path::new(theirs).is_file();
        let evaluate = if is_script { "" } else { EVALUATE };
        let theirs = platform::quote(&[theirs])?;
        let comment = self.addition.comment();
        Ok(format!("{BEFORE_THEIRS}{evaluate}{theirs}{AFTER_THEIRS}{own_command}{GUARD}{comment}"))
    }

    fn read(line: &str) -> Option<Wired> {
        let (commands, comment) = line.rsplit_once(GUARD)?;
        let Some(commands) = commands.strip_prefix(BEFORE_THEIRS) else {
            let is_ours = comment.is_empty() && is_own_command(commands);
            return is_ours.then_some(Wired { theirs: None, addition: Addition::WholeSetting });
        };
        let (theirs, _) =
            commands.rsplit_once(AFTER_THEIRS).filter(|(_, own)| is_own_command(own))?;
        let quoted = theirs.strip_prefix(EVALUATE).unwrap_or(theirs);
        let [theirs] = platform::unquote(quoted)?.try_into().ok()?;
        let additions = [Addition::Nothing, Addition::Interval, Addition::WholeSetting];
        let addition = additions.into_iter().find(|it| it.comment() == comment)?;
        Some(Wired { theirs: Some(theirs), addition })
    }

    fn of(setting: &Value) -> Option<Wired> {
        Wired::read(setting.text(COMMAND)?)
    }
}

fn own_command(flag: &str, options: &Options) -> Result<String> {
    platform::quote(&options.command(&["statusline", "--agent", flag]))
}

fn starts_status_line(words: &[String]) -> bool {
    matches!(words, [program, command, ..] if is_hooktel(program) && command == "statusline")
}

fn is_own_command(command: &str) -> bool {
    let words = platform::unquote(command).unwrap_or_default();
    starts_status_line(&words) && !platform::has_shell_syntax(command)
}

fn runs_hooktel(command: &str) -> bool {
    platform::unquote(command).unwrap_or_default().windows(2).any(starts_status_line)
}

/// The user's own part of a setting's command.
fn users_command(setting: &Value) -> Option<String> {
    match Wired::of(setting) {
        Some(wired) => wired.theirs,
        None => setting.text(COMMAND).map(str::to_owned),
    }
}

fn setting_in(file: &Path) -> Option<Value> {
    read_json(file).ok()?.get(SETTING).cloned()
}

fn set_command(settings: &CstObject, line: &str) {
    let command = settings.object_value(SETTING).and_then(|setting| setting.get(COMMAND));
    if let Some(command) = command.filter(|it| it.to_serde_value() != Some(line.into())) {
        command.set_value(line.into());
    }
}

impl StatusLine {
    /// Gives the lines that `init` has written the program's present path.
    pub fn renew(
        &self,
        flag: &str,
        places: &Places,
        options: &Options,
        plan: &mut Plan,
    ) -> Result<()> {
        let scopes = [Scope::User, options.scope];
        for (scope, file) in (self.files)(places).iter().filter(|(it, _)| scopes.contains(it)) {
            let Some(mut wired) = setting_in(file).as_ref().and_then(Wired::of) else { continue };
            if wired.addition == Addition::WholeSetting {
                wired.theirs = self.hidden_by(*scope, places).as_ref().and_then(users_command);
            }
            let line = wired.line(&own_command(flag, options)?)?;
            plan.edit_json(file, |settings, _| {
                set_command(settings, &line);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A line in a file that others share would hide each one's own, so only the user's and the
    /// local file get one.
    pub fn add(
        &self,
        flag: &str,
        places: &Places,
        options: &Options,
        plan: &mut Plan,
    ) -> Result<()> {
        let files = (self.files)(places);
        let is_local = |(scope, _): &(Scope, _)| *scope == Scope::Local && *scope == options.scope;
        let place = files.iter().position(is_local).unwrap_or_default();
        let (scope, file) = &files[place];
        let own_command = own_command(flag, options)?;
        match setting_in(file) {
            None => create(file, self.hidden_by(*scope, places), &own_command, plan)?,
            Some(setting) if Wired::of(&setting).is_some() => {}
            Some(setting) => join(file, &setting, &own_command, plan)?,
        }
        let mut later_files = files[place + 1..].iter().rev().filter(|(_, it)| it != file);
        if let Some((hiding, setting)) = later_files.find_map(|(_, it)| Some((it, setting_in(it)?)))
            && !setting.text(COMMAND).is_some_and(runs_hooktel)
        {
            plan.note(format!(
                "In this project, the status line in {} hides yours. To see both, run `hooktel init --statusline --scope local` here.",
                hiding.display()
            ));
        }
        Ok(())
    }

    pub fn remove(&self, places: &Places, scope: Scope, plan: &mut Plan) -> Result<()> {
        let files = (self.files)(places);
        let Some((_, file)) = files.iter().find(|(it, _)| *it == scope) else { return Ok(()) };
        if setting_in(file).as_ref().and_then(Wired::of).is_none() {
            return Ok(());
        }
        plan.undo_json(file, |settings, _| {
            take_out(settings);
            Ok(())
        })
    }

    /// The setting that would apply if a scope had none.
    fn hidden_by(&self, scope: Scope, places: &Places) -> Option<Value> {
        let earlier = (self.files)(places).into_iter().take_while(|(it, _)| *it != scope);
        earlier.filter_map(|(_, file)| setting_in(&file)).last()
    }
}

/// Adds the setting to a file that has none, with the line that this would otherwise hide.
fn create(file: &Path, hidden: Option<Value>, own_command: &str, plan: &mut Plan) -> Result<()> {
    let theirs = hidden.as_ref().and_then(users_command);
    if theirs.as_deref().is_some_and(runs_hooktel) {
        return Ok(());
    }
    let seconds = if theirs.is_some() { SECONDS_SHARED } else { SECONDS_ALONE };
    let mut setting = hidden.filter(|_| theirs.is_some()).unwrap_or(json!({"type": COMMAND}));
    setting[COMMAND] = Wired { theirs, addition: Addition::WholeSetting }.line(own_command)?.into();
    if setting[INTERVAL].is_null() {
        setting[INTERVAL] = seconds.into();
    }
    plan.edit_json(file, |settings, _| {
        settings.append(SETTING, input_value(&setting));
        Ok(())
    })
}

/// Adds our command to the user's own setting.
fn join(file: &Path, setting: &Value, own_command: &str, plan: &mut Plan) -> Result<()> {
    let name = file.display();
    let theirs = match setting.text(COMMAND) {
        Some(theirs) if runs_hooktel(theirs) => return Ok(()),
        Some(theirs) => Some(theirs.to_owned()),
        None => {
            plan.note(format!(
                "The {SETTING} in {name} has no command, and was left alone. Remove it, and run `hooktel init --statusline` again."
            ));
            return Ok(());
        }
    };
    let has_interval = setting.get(INTERVAL).is_some();
    let addition = if has_interval { Addition::Nothing } else { Addition::Interval };
    let line = Wired { theirs, addition }.line(own_command)?;
    plan.note(format!("Your status line in {name} stays, and hooktel's is shown below it."));
    plan.edit_json(file, |settings, _| {
        set_command(settings, &line);
        if let Some(setting) = settings.object_value(SETTING).filter(|_| !has_interval) {
            setting.append(INTERVAL, input_value(&SECONDS_SHARED.into()));
        }
        Ok(())
    })
}

fn take_out(settings: &CstObject) {
    let Some(member) = settings.get(SETTING) else { return };
    let setting = member.to_serde_value().unwrap_or_default();
    let Some(Wired { theirs, addition }) = Wired::of(&setting) else { return };
    let Some(theirs) = theirs.filter(|_| addition != Addition::WholeSetting) else {
        return member.remove();
    };
    set_command(settings, &theirs);
    // An interval that the user has changed since is theirs.
    if addition == Addition::Interval
        && setting[INTERVAL] == SECONDS_SHARED
        && let Some(interval) = member.object_value().and_then(|it| it.get(INTERVAL))
    {
        interval.remove();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_command_can_be_read_back_from_the_line() {
        let own_command = "'/my tools/hooktel' statusline --agent x";
        let of_another_tool = format!("{BEFORE_THEIRS}x{AFTER_THEIRS}y{GUARD} # z");
        for theirs in
            ["~/line.sh", "/bin/sh", "eval x", "a 'b' \"$c\" \\ # d\n!e &", &of_another_tool]
        {
            for addition in [Addition::Nothing, Addition::Interval, Addition::WholeSetting] {
                let wired = Wired { theirs: Some(theirs.to_owned()), addition };
                assert_eq!(Wired::read(&wired.line(own_command).unwrap()), Some(wired));
            }
            assert_eq!(Wired::read(theirs), None);
        }
        assert_eq!(Wired::read(&format!("{own_command} | cut -c 9{GUARD}")), None);
    }
}

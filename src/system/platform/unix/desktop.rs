//! Runs programs that reach the user, from a daemon that may have no environment.
//!
//! What a login would have set is found anew for each program. The environment of the hook that
//! started the daemon is no guide: a project can shape it, and it may be of an earlier login.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal};
use tokio::process::Child;

use super::files::is_executable;

const FOLDERS_IN_HOME: [&str; 5] =
    [".local/bin", "bin", ".cargo/bin", "go/bin", ".nix-profile/bin"];
const SYSTEM_FOLDERS: [&str; 7] = [
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/snap/bin",
    "/run/current-system/sw/bin",
];

/// The program and the arguments that show a notice.
pub fn desktop_notice(title: &str, body: &str) -> Vec<String> {
    if cfg!(target_os = "macos") { by_osascript(title, body) } else { by_notify_send(title, body) }
}

/// The texts are the script's arguments, and so no part of it.
fn by_osascript(title: &str, body: &str) -> Vec<String> {
    let show = "display notification (item 2 of argv) with title (item 1 of argv)";
    let words = ["osascript", "-e", "on run argv", "-e", show, "-e", "end run", "--", title, body];
    words.map(str::to_owned).into()
}

/// `notify-send` reads backslashes in the body as escapes, and the desktop then reads it as markup.
fn by_notify_send(title: &str, body: &str) -> Vec<String> {
    let body =
        body.replace('\\', r"\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    ["notify-send", "--app-name=hooktel", "--", title, &body].map(str::to_owned).into()
}

/// A program as the user would name it, with what it needs to reach their desktop. What this
/// process's own environment says stands. Gives `None` if there is no such program.
pub fn users_program(name: &str, home: Option<&Path>) -> Option<Command> {
    let folders = program_folders(home);
    let candidates = match name.strip_prefix("~/") {
        Some(below_home) => vec![home?.join(below_home)],
        // A whole path replaces the folder that it is joined to.
        None => folders.iter().map(|folder| folder.join(name)).collect(),
    };
    let mut command = Command::new(candidates.into_iter().find(|path| is_executable(path))?);
    command.envs(std::env::join_paths(folders).map(|path| ("PATH", path)));
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    let runtime = runtime.unwrap_or_else(|| format!("/run/user/{}", user_id()).into());
    let mut found = login_variables(&runtime, Path::new("/tmp/.X11-unix"));
    found.extend(home.map(|home| ("HOME", home.into())));
    command.envs(found.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    Some(command)
}

fn program_folders(home: Option<&Path>) -> Vec<PathBuf> {
    let stated = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::from_iter(std::env::split_paths(&stated).filter(|it| it.is_absolute()));
    folders.extend(home.into_iter().flat_map(|home| FOLDERS_IN_HOME.map(|it| home.join(it))));
    folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
    folders
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn is_own(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.uid() == user_id())
}

/// The variables that name the user's bus and displays, by the sockets that these listen on.
fn login_variables(runtime: &Path, x_sockets: &Path) -> Vec<(&'static str, OsString)> {
    let first_number = |folder: &Path, prefix: &str| {
        let own = folder.read_dir().ok()?.flatten().filter(|entry| is_own(&entry.path()));
        let number = |name: OsString| name.to_str()?.strip_prefix(prefix)?.parse::<u32>().ok();
        own.filter_map(|entry| number(entry.file_name())).min()
    };
    let bus = runtime.join("bus");
    let variables = [
        ("XDG_RUNTIME_DIR", is_own(runtime).then(|| runtime.display().to_string())),
        ("DBUS_SESSION_BUS_ADDRESS", is_own(&bus).then(|| format!("unix:path={}", bus.display()))),
        ("WAYLAND_DISPLAY", first_number(runtime, "wayland-").map(|it| format!("wayland-{it}"))),
        ("DISPLAY", first_number(x_sockets, "X").map(|it| format!(":{it}"))),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect()
}

/// A program with all that it starts. They are ended if this is dropped while the program runs.
pub struct ProcessGroup(pub Child);

impl ProcessGroup {
    pub fn start(mut command: Command) -> io::Result<ProcessGroup> {
        command.process_group(0);
        tokio::process::Command::from(command).spawn().map(ProcessGroup)
    }

    /// Ends them all, and waits until the program is gone.
    pub async fn end(&mut self) -> io::Result<ExitStatus> {
        self.kill();
        self.0.wait().await
    }

    /// A child that was waited for has no id any more, so no other process can be hit.
    fn kill(&self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_neither_an_option_nor_markup_nor_a_script() {
        let (title, body) = ("-u \"x\"", r#"a <b>&amp; "\074" & beep"#);
        let escaped = r#"a &lt;b&gt;&amp;amp; "\\074" &amp; beep"#;
        assert_eq!(by_notify_send(title, body)[2..], ["--", title, escaped]);
        let words = by_osascript(title, body);
        assert_eq!(words[7..], ["--", title, body]);
        assert_eq!(words[..7], by_osascript("", "")[..7]);
    }

    #[test]
    fn the_bus_and_the_displays_are_found_by_their_sockets() {
        let folder = tempfile::tempdir().unwrap();
        let (there, missing) = (folder.path(), folder.path().join("missing"));
        assert_eq!(login_variables(&missing, &missing), []);
        for name in ["bus", "wayland-1", "wayland-0.lock", "X10", "X2"] {
            std::fs::write(there.join(name), "").unwrap();
        }
        let expected = [
            ("XDG_RUNTIME_DIR", there.into()),
            ("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", there.display()).into()),
            ("WAYLAND_DISPLAY", "wayland-1".into()),
            ("DISPLAY", ":2".into()),
        ];
        assert_eq!(login_variables(there, there), expected);
    }
}

//! Manages the life of a process: being the only daemon, detaching, restarting and ending.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit};
use rustix::time::ClockId;

use super::files::{FileIdentity, append_to_private_file};

/// The right to be a home's only daemon. It ends with the process, however that ends.
pub struct DaemonLock(File);

impl DaemonLock {
    /// Gives `None` if another process holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<DaemonLock>> {
        let file = append_to_private_file(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(DaemonLock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Writes this process's id into the lock's file.
    pub fn sign(&self) -> io::Result<()> {
        self.0.set_len(0)?;
        write!(&self.0, "{}", std::process::id())
    }

    pub fn identity(&self) -> io::Result<FileIdentity> {
        Ok(FileIdentity::of(&self.0.metadata()?))
    }

    pub fn release(self) -> io::Result<()> {
        self.0.unlock()
    }
}

/// As a process's standard input, the lock is handed over to it, so that racing hooks start one
/// process between them. That process must call [`finish_detaching`].
impl From<DaemonLock> for Stdio {
    fn from(lock: DaemonLock) -> Stdio {
        lock.0.into()
    }
}

/// Starts a process with no environment and none of the caller's pipes.
pub fn start_detached(program: &Path, arguments: &[&OsStr], input: Stdio) -> io::Result<Child> {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().current_dir("/");
    command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn()
}

/// Sheds what came from the hook that started this process, and gives the lock that it handed over.
/// Call it before anything is opened.
pub fn finish_detaching() -> io::Result<DaemonLock> {
    close_inherited_descriptors();
    lift_limits();
    let lock = io::stdin().as_fd().try_clone_to_owned()?;
    Ok(DaemonLock(lock.into()))
}

/// Closes what a parent leaked beyond the standard streams.
fn close_inherited_descriptors() {
    let Ok(entries) = fs::read_dir("/dev/fd") else { return };
    let numbers: Vec<i32> =
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for number in numbers {
        // The listing's own descriptor is among them, and closed by now.
        if number > 2 && fs::symlink_metadata(format!("/dev/fd/{number}")).is_ok() {
            // SAFETY: the descriptor is open, and nothing in this process owns it.
            drop(unsafe { OwnedFd::from_raw_fd(number) });
        }
    }
}

/// Raises the limits that a parent set for its own sake, as far as that is allowed.
fn lift_limits() {
    for resource in [Resource::Nofile, Resource::Fsize, Resource::Cpu, Resource::As] {
        let maximum = rustix::process::getrlimit(resource).maximum;
        let _ = rustix::process::setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}

/// Whether a limit that cannot be lifted may be what keeps files from opening or growing.
pub fn is_confined() -> bool {
    let maximum = |resource| rustix::process::getrlimit(resource).maximum;
    maximum(Resource::Fsize).is_some() || maximum(Resource::Nofile).is_some_and(|files| files < 256)
}

/// Makes a write past a file size limit fail like any other, instead of ending the process. Call it
/// before any thread starts.
pub fn prepare_process() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// To look up a host or a user, a static glibc loads the modules that this machine names. They were
/// built for another glibc, and can crash it. Call this before any thread starts.
pub fn use_built_in_lookups() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }
        // SAFETY: both texts end in a NUL, and glibc copies what it needs of them.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// Lets this process, and the threads that it starts from now on, use only the time that is spare.
pub fn yield_to_other_programs() {
    let _ = rustix::process::nice(10);
}

/// Makes every file that this process creates owner-only, SQLite's side files included.
pub fn create_files_privately() {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
}

/// Reads from standard input, or gives `None` if nothing comes within `patience`.
pub fn read_stdin(buffer: &mut [u8], patience: Duration) -> io::Result<Option<usize>> {
    let stdin = io::stdin();
    let limit = Timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos() as _ };
    let mut watched = [PollFd::new(&stdin, PollFlags::IN)];
    if rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, Some(&limit)))? == 0 {
        return Ok(None);
    }
    Ok(Some(rustix::io::retry_on_intr(|| rustix::io::read(&stdin, &mut *buffer))?))
}

/// Time since boot, sleep included. Setting the clock does not move it.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let now = rustix::time::clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let now = rustix::time::clock_gettime(ClockId::Monotonic);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Resolves when the process is asked to end.
pub async fn termination() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! { _ = terminate.recv() => Ok(()), _ = interrupt.recv() => Ok(()) }
}

/// Goes on as another program, which keeps a lock that was handed over. Returns only on failure.
pub fn restart_as(program: &Path, arguments: &[OsString]) -> io::Error {
    Command::new(program).args(arguments).exec()
}

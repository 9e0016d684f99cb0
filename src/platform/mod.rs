//! Everything that depends on the operating system. Linux and other Unix systems are covered.

mod sharing;

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use rustix::time::ClockId;

use sharing::give_to_folder_owner;
pub use sharing::{is_root_in_anothers_folder, mount_namespace, owner_who_keeps_us_out};

const NONBLOCK: i32 = OFlags::NONBLOCK.bits() as i32;

pub fn user_home() -> Option<PathBuf> {
    std::env::home_dir()
}

/// The folders for the config and for the state when no home is given.
pub fn default_folders() -> Option<(PathBuf, PathBuf)> {
    let folder = |variable: &str, fallback: &str| {
        let chosen =
            std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(chosen.or_else(|| Some(user_home()?.join(fallback)))?.join("hooktel"))
    };
    Some((folder("XDG_CONFIG_HOME", ".config")?, folder("XDG_STATE_HOME", ".local/state")?))
}

/// Where an administrator puts Claude Code's managed settings.
pub fn claude_managed_settings() -> &'static Path {
    Path::new(if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode/managed-settings.json"
    } else {
        "/etc/claude-code/managed-settings.json"
    })
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        create_private_dir(parent)?;
    }
    match DirBuilder::new().mode(0o700).create(path) {
        Ok(()) => give_to_folder_owner(path),
        // Another hook was quicker.
        Err(_) if path.is_dir() => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Makes a file that only its owner can read. Fails if it exists.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    let file =
        OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path)?;
    give_to_folder_owner(path);
    Ok(file)
}

/// Opens a file to append to, and makes it as a private one if need be.
pub fn append_to_private_file(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().append(true).open(path);
    match open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        opened => return opened,
    }
    match create_private_file(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => open(),
        created => created,
    }
}

/// Replaces a file in one step. A symlink is written through, and an existing file keeps its mode.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut target = path.to_owned();
    for _ in 0..40 {
        let Ok(next) = fs::read_link(&target) else { break };
        target = target.parent().unwrap_or(Path::new("")).join(next);
    }
    let folder = target.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    match fs::metadata(&target) {
        Ok(existing) => {
            draft.as_file().set_permissions(existing.permissions())?;
            sharing::give_to_owner_of(draft.path(), &existing);
        }
        Err(_) => give_to_folder_owner(draft.path()),
    }
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    Ok(())
}

/// Opens a regular file. A FIFO or a device could block for ever or act on being opened.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    OpenOptions::new().read(true).custom_flags(NONBLOCK).open(path)
}

/// Tells a file from another that later takes its name.
pub fn file_id(metadata: &fs::Metadata) -> u64 {
    metadata.ino()
}

/// Changes whenever the file at `path` is edited or replaced.
pub fn file_revision(path: &Path) -> Option<[i64; 4]> {
    let found = fs::metadata(path).ok()?;
    Some([found.ino() as i64, found.len() as i64, found.mtime(), found.mtime_nsec()])
}

/// The bytes that are free on the disk which holds, or would hold, the file at `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path.parent()?).ok()?;
    // Some network and user-space file systems report no size at all.
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Makes a file that really takes up `size` bytes of the disk.
pub fn allocate_file(path: &Path, size: u64) -> io::Result<()> {
    let file = create_private_file(path)?;
    Ok(rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size)?)
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(|path| is_executable(path));
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| is_executable(path))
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

/// Creates a FIFO and opens it so that reads block and never see its end.
pub fn listen_on_fifo(path: &Path) -> io::Result<File> {
    let _ = fs::remove_file(path);
    #[cfg(not(target_os = "macos"))]
    rustix::fs::mkfifoat(rustix::fs::CWD, path, Mode::RUSR | Mode::WUSR)?;
    #[cfg(target_os = "macos")]
    Command::new("/usr/bin/mkfifo").args(["-m", "600"]).arg(path).status()?;
    give_to_folder_owner(path);
    OpenOptions::new().read(true).write(true).open(path)
}

/// Opens a FIFO for writes that never block. Fails if no process reads it.
pub fn open_fifo(path: &Path) -> io::Result<File> {
    let fifo = OpenOptions::new().write(true).custom_flags(NONBLOCK).open(path)?;
    // A backup tool may have restored it as a plain file, which takes every write.
    if fifo.metadata()?.file_type().is_fifo() {
        Ok(fifo)
    } else {
        Err(io::ErrorKind::InvalidInput.into())
    }
}

/// Socket paths hold about 100 bytes; on Linux a longer one is reached through its folder's descriptor.
fn with_socket_path<T>(path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > 100 => {
            let folder = File::open(folder)?;
            action(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => action(path),
    }
}

pub fn bind_socket(path: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    let listener = with_socket_path(path, |path| UnixListener::bind(path))?;
    give_to_folder_owner(path);
    Ok(listener)
}

pub fn connect_socket(path: &Path) -> io::Result<UnixStream> {
    with_socket_path(path, |path| UnixStream::connect(path))
}

/// Starts a program in a session of its own, with no environment and none of the caller's pipes.
pub fn spawn_detached(program: &Path, arguments: &[&OsStr], stdin: File) -> io::Result<()> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .current_dir("/")
        .stdin(stdin)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn().map(drop)
}

/// Closes what a parent leaked beyond the standard streams. Call it before anything is opened.
pub fn close_inherited_descriptors() {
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
pub fn lift_limits() {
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

pub fn stdin_as_file() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Makes a write past a file size limit fail like any other, instead of ending the process.
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// By default glibc keeps a heap for each thread, and soon puts even large buffers there. Each heap
/// then stays as large as the largest request that its thread has seen. Call this before any thread
/// starts.
pub fn keep_heaps_small() {
    // SAFETY: it only sets the allocator's parameters.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// glibc keeps freed memory for itself until it is asked.
pub fn give_back_free_memory() {
    // SAFETY: it takes the allocator's own locks, and touches only what is free.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = unsafe { libc::malloc_trim(0) };
}

/// Makes every file that this process creates owner-only, SQLite's side files included.
pub fn create_files_privately() {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
}

/// Becomes another program. Returns only on failure.
pub fn become_program(program: &Path, arguments: &[&OsStr]) -> io::Error {
    Command::new(program).args(arguments).exec()
}

/// A command line for the user's shell, in a process group of its own so that all of it can be ended.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).process_group(0);
    command
}

pub fn kill_group(leader: u32) {
    if let Some(leader) = Pid::from_raw(leader as i32) {
        let _ = rustix::process::kill_process_group(leader, Signal::KILL);
    }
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

/// What our libraries would take from the system's libm, whose loading is a tenth of a hook's time.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
mod instead_of_libm {
    // SAFETY: each has the signature and the meaning of the C function of its name.
    #[unsafe(no_mangle)]
    extern "C" fn log(x: f64) -> f64 {
        libm::log(x)
    }

    #[unsafe(no_mangle)]
    extern "C" fn pow(x: f64, y: f64) -> f64 {
        libm::pow(x, y)
    }
}

pub fn open_in_browser(url: &str) -> io::Result<()> {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    Command::new(opener)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}

//! Gives the two ways to reach the daemon: a FIFO that wakes it, and a socket to talk over.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::sharing::give_to_folder_owner;

/// The daemon's end of the wake channel. Reads wait for the next message, and never see an end.
pub fn listen_for_wakes(path: &Path) -> io::Result<impl Read + Send + use<>> {
    let _ = fs::remove_file(path);
    #[cfg(not(target_os = "macos"))]
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::from_raw_mode(0o600))?;
    #[cfg(target_os = "macos")]
    std::process::Command::new("/usr/bin/mkfifo").args(["-m", "600"]).arg(path).status()?;
    give_to_folder_owner(path);
    OpenOptions::new().read(true).write(true).open(path)
}

/// Sends a message down the wake channel without ever waiting. Fails if no daemon listens.
pub fn send_wake(path: &Path, message: &[u8]) -> io::Result<()> {
    let mut fifo = OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    // A backup tool may have restored it as a plain file, which takes every write.
    if !fifo.metadata()?.file_type().is_fifo() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // A full FIFO means that the daemon has messages left to read.
    let _ = fifo.write(message);
    Ok(())
}

/// The daemon's end of the control channel.
pub struct ControlListener(tokio::net::UnixListener);

impl ControlListener {
    /// Call it inside the async runtime.
    pub fn open(path: &Path) -> io::Result<ControlListener> {
        let _ = fs::remove_file(path);
        let listener = with_socket_path(path, |path| UnixListener::bind(path))?;
        give_to_folder_owner(path);
        listener.set_nonblocking(true)?;
        tokio::net::UnixListener::from_std(listener).map(ControlListener)
    }

    pub async fn accept(&self) -> io::Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<>> {
        let (client, _address) = self.0.accept().await?;
        Ok(client)
    }
}

/// A command's end of the control channel. A read or write that takes longer than `timeout` fails
/// with an error that [`is_timeout`] recognises.
pub fn connect_to_daemon(path: &Path, timeout: Duration) -> io::Result<impl Read + Write + use<>> {
    let socket = with_socket_path(path, |path| UnixStream::connect(path))?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

pub fn is_timeout(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

/// Bounds what the system holds for a client that does not read.
pub fn limit_unsent_bytes(connection: &tokio::net::TcpStream, bytes: usize) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_socket_send_buffer_size(connection, bytes)?)
}

/// Socket paths hold about 100 bytes; on Linux a longer one is reached through its folder's
/// descriptor.
fn with_socket_path<T>(path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > 100 => {
            let folder = File::open(folder)?;
            action(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => action(path),
    }
}

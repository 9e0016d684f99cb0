//! Gives the two ways to reach the daemon: a FIFO that wakes it, and a socket to talk over.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;

use super::sharing::give_to_folder_owner;

/// The daemon's end of the wake channel. Reads wait for the next message, and never see an end.
pub fn listen_for_wakes(path: &Path) -> io::Result<impl Read + Send + use<>> {
    let _ = fs::remove_file(path);
    let name = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the name ends in a NUL and outlives the call. macOS before 13 has no `mkfifoat`.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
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

/// An address with a port that no other program has. macOS lets a socket on one address share its
/// port with a listener on all of them, but only if it asks to reuse addresses.
pub fn probe_port(address: SocketAddr) -> io::Result<SocketAddr> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // Linux needs it to pass over the closed connections of a daemon that has just stopped.
    socket.set_reuseaddr(cfg!(target_os = "linux"))?;
    socket.bind(address)?;
    socket.local_addr()
}

/// Bounds what the system holds for a client that does not read.
pub fn limit_unsent_bytes(connection: &tokio::net::TcpStream, bytes: usize) -> io::Result<()> {
    Ok(rustix::net::sockopt::set_socket_send_buffer_size(connection, bytes)?)
}

/// A socket's path holds 108 bytes on Linux and 104 on macOS. A longer one is reached through its
/// folder's descriptor where there is a `/proc`, and else through a link.
fn with_socket_path<T>(path: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let parts = path.parent().zip(path.file_name());
    let Some((folder, name)) = parts.filter(|_| path.as_os_str().len() > 100) else {
        return action(path);
    };
    let open_folder = File::open(folder)?;
    let by_descriptor = PathBuf::from(format!("/proc/self/fd/{}", open_folder.as_raw_fd()));
    if by_descriptor.exists() {
        return action(&by_descriptor.join(name));
    }
    through_link(folder, |link| action(&link.join(name)))
}

fn through_link<T>(folder: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    // The usual folder for temporary files has a long path itself on macOS.
    let private = Permissions::from_mode(0o700);
    let short_folder = tempfile::Builder::new().permissions(private).tempdir_in("/tmp")?;
    let link = short_folder.path().join("state");
    symlink(folder, &link)?;
    action(&link)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_another_program_listens_on_is_not_free() {
        let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(probe_port(other.local_addr().unwrap()).is_err());
        assert_ne!(probe_port("127.0.0.1:0".parse().unwrap()).unwrap().port(), 0);
    }

    #[test]
    fn a_link_reaches_a_socket_whose_path_is_too_long_and_leaves_its_folder_whole() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("x".repeat(120));
        fs::create_dir(&folder).unwrap();
        let _listener = through_link(&folder, |link| UnixListener::bind(link.join("s"))).unwrap();
        assert!(UnixStream::connect(folder.join("s")).is_err());
        assert!(through_link(&folder, |link| UnixStream::connect(link.join("s"))).is_ok());
    }
}

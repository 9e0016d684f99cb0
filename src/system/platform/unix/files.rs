//! Creates private files, and tells one file from another.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::sharing::{self, give_to_folder_owner};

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

/// Makes folders that every user can enter, whatever the umask. Those that exist keep their modes.
pub fn create_public_dir(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_public_dir)?;
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// As [`replace_file`], but every user can read a file that is new.
pub fn replace_public_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), create_public_dir)?;
    let is_new = !path.exists();
    replace_file(path, bytes)?;
    if is_new { fs::set_permissions(path, Permissions::from_mode(0o644)) } else { Ok(()) }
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

/// Replaces a file in one step. A symlink is written through, and an existing file keeps its
/// owner, group and permissions.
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
    match sharing::copy_access(&target, draft.as_file()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => give_to_folder_owner(draft.path()),
        copied => copied?,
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
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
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

/// Tells a file or folder from another that later takes its name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Hash)]
pub struct FileIdentity(u64);

impl FileIdentity {
    pub fn of(metadata: &Metadata) -> FileIdentity {
        FileIdentity(metadata.ino())
    }

    pub fn at(path: &Path) -> Option<FileIdentity> {
        fs::metadata(path).ok().as_ref().map(FileIdentity::of)
    }
}

/// Changes whenever a file is edited or replaced.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct FileRevision {
    identity: FileIdentity,
    length: u64,
    modified: (i64, i64),
}

impl FileRevision {
    pub fn at(path: &Path) -> Option<FileRevision> {
        fs::metadata(path).ok().as_ref().map(FileRevision::of)
    }

    fn of(metadata: &Metadata) -> FileRevision {
        FileRevision {
            identity: FileIdentity::of(metadata),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }

    pub fn is_empty(self) -> bool {
        self.length == 0
    }
}

/// Also changes with a file's permissions, and when an edit's time is set back.
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct FileStamp {
    revision: FileRevision,
    changed: (i64, i64),
}

impl FileStamp {
    pub fn at(path: &Path) -> Option<FileStamp> {
        let metadata = fs::metadata(path).ok()?;
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Some(FileStamp { revision: FileRevision::of(&metadata), changed })
    }
}

//! Handles a home that several users, containers or hosts share.
//!
//! An agent in a container often runs as root, with its user's home mounted. Whatever root made
//! there would be closed to that user, so root gives each new file to the owner of the folder that
//! holds it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown, lchown};
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, fsetxattr, getxattr};
use serde::{Deserialize, Serialize};

/// The extended attribute that holds what `setfacl` has granted.
const LINUX_ACCESS_LIST: &str = "system.posix_acl_access";
const MAX_ATTRIBUTE_SIZE: usize = 64 << 10;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Call it for a file or folder that this process has just made.
pub(super) fn give_to_folder_owner(path: &Path) {
    if is_root()
        && let Some(Ok(folder)) = path.parent().map(fs::metadata)
    {
        give_to_owner_of(path, &folder);
    }
}

fn give_to_owner_of(path: &Path, model: &fs::Metadata) {
    if model.uid() != 0 {
        // A file system that refuses this has no owners to keep apart.
        let _ = lchown(path, Some(model.uid()), Some(model.gid()));
    }
}

/// Lets the same people use `draft` as can use the file that it is to replace.
pub(super) fn copy_access(original: &Path, draft: &File) -> io::Result<()> {
    let metadata = fs::metadata(original)?;
    // Only root can give a file away, and others can choose only among their own groups.
    let _ = fchown(draft, is_root().then(|| metadata.uid()), Some(metadata.gid()));
    draft.set_permissions(metadata.permissions())?;
    let mut access_list = vec![0; MAX_ATTRIBUTE_SIZE];
    // Most files have no such list.
    if let Ok(length) = getxattr(original, LINUX_ACCESS_LIST, &mut access_list[..]) {
        fsetxattr(draft, LINUX_ACCESS_LIST, &access_list[..length], XattrFlags::empty())?;
    }
    Ok(())
}

/// Whether this process has root's rights in a folder that another user can write to.
pub fn is_root_in_anothers_folder(folder: &Path) -> bool {
    is_root() && fs::metadata(folder).is_ok_and(|found| found.uid() != 0)
}

/// The user that a file belongs to, if that closes it to this process.
pub fn owner_who_keeps_us_out(path: &Path) -> Option<u32> {
    let owner = fs::metadata(path).ok()?.uid();
    let needed = rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK;
    let is_closed = rustix::fs::access(path, needed) == Err(rustix::io::Errno::ACCESS);
    (is_closed && owner != rustix::process::geteuid().as_raw()).then_some(owner)
}

/// The file itself, or a folder above it, whose mode does not let every user reach the file.
pub fn part_closed_to_others(file: &Path) -> Option<PathBuf> {
    const OTHERS_READ: u32 = 0o004;
    const OTHERS_ENTER: u32 = 0o001;
    let is_closed = |part: &&Path| {
        fs::metadata(part).is_ok_and(|found| {
            let needed = if found.is_dir() { OTHERS_ENTER } else { OTHERS_READ };
            found.mode() & needed == 0
        })
    };
    let real_file = file.canonicalize().ok()?;
    file.ancestors().chain(real_file.ancestors()).find(is_closed).map(Path::to_owned)
}

/// Differs between processes that may see different files under one path.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container(u64);

impl Container {
    /// On Linux this is the process's mount namespace.
    pub fn current() -> Option<Container> {
        fs::metadata("/proc/self/ns/mnt").ok().map(|namespace| Container(namespace.ino()))
    }
}

/// Whether a folder is on a file system that other hosts may have mounted too.
#[cfg(target_os = "linux")]
pub fn is_on_network(folder: &Path) -> bool {
    const KINDS: [u32; 16] = [
        0x0000_6969, // NFS
        0x0000_517b, // SMB
        0xff53_4d42, // CIFS
        0xfe53_4d42, // SMB 2
        0x6573_5546, // FUSE, such as sshfs and virtiofs
        0x0102_1997, // 9P
        0x00c3_6400, // Ceph
        0x5346_414f, // OpenAFS
        0x6b41_4653, // AFS
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x0116_1970, // GFS2
        0x7461_636f, // OCFS2
        0x786f_4256, // VirtualBox
        0x1983_0326, // BeeGFS
        0xaad7_aaea, // PanFS
    ];
    rustix::fs::statfs(folder).is_ok_and(|found| KINDS.contains(&(found.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn is_on_network(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| found.f_flags & libc::MNT_LOCAL as u32 == 0)
}

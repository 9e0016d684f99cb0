//! Puts a program where hooks can run it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use super::sharing::give_to_folder_owner;

/// Puts a copy of a program at a path, in one step. Writing into a program that has run fails on
/// Linux, and makes macOS kill it.
pub fn copy_program(from: &Path, to: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(Path::new(".")))?;
    io::copy(&mut File::open(from)?, &mut draft)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
    give_to_folder_owner(draft.path());
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path().persist(to)?)
}

/// Makes `link` lead to a program, in one step.
pub fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    let folder = link.parent().unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new().make_in(folder, |draft| symlink(program, draft))?;
    give_to_folder_owner(draft.path());
    Ok(draft.into_temp_path().persist(link)?)
}

/// Whether every user can run a program, and only an administrator can replace it.
pub fn is_system_program(path: &Path) -> bool {
    let is_roots_alone = |path: &Path| {
        fs::metadata(path).is_ok_and(|it| it.uid() == 0 && it.mode() & 0o003 == 0o001)
    };
    let real = path.canonicalize();
    real.is_ok_and(|real| path.ancestors().chain(real.ancestors()).all(is_roots_alone))
}

/// Where hooktel goes when all users must run it, and it is in no place that lets them.
pub const PROGRAM_FOR_ALL_USERS: &str = "/usr/local/libexec/hooktel/hooktel";
/// The folder, below a user's home, whose `bin` holds that user's hooktel.
pub const OWN_FOLDER_IN_HOME: &str = ".local/share/hooktel";
/// The start of a command line that looks for its program there before the `PATH`, for any user.
pub const OWN_FOLDER_FIRST: &str =
    r#"PATH="${HOOKTEL_HOME:-$HOME/.local/share/hooktel}/bin:$PATH" "#;

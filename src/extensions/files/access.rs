//! Gives a new file the access rights of the one that it replaces, and never more.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

/// If this fails half way, the `new` file is open only to its owner.
pub(super) fn copy_rights(old: &File, new: &File) -> io::Result<()> {
    new.set_permissions(Permissions::from_mode(0o600))?;
    let metadata = old.metadata()?;
    // A user can give a file only to a group of their own, and only root to another user.
    let _ = fchown(new, None, Some(metadata.gid()));
    let _ = fchown(new, Some(metadata.uid()), None);
    let has_the_group = new.metadata()?.gid() == metadata.gid();

    #[cfg(target_os = "linux")]
    for name in ["system.nfs4_acl", "system.posix_acl_access"] {
        use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
        use rustix::io::Errno;

        let mut list = vec![0; 64 << 10];
        match fgetxattr(old, name, &mut list[..]) {
            // An access list sets the mode too.
            Ok(len) if has_the_group => {
                return Ok(fsetxattr(new, name, &list[..len], XattrFlags::empty())?);
            }
            // Its entry for the owning group would now be for other people.
            Ok(_) => return Ok(()),
            // The folder may have handed a list down, which the mode would bring into force.
            Err(Errno::NODATA) => match fremovexattr(new, name) {
                Ok(()) | Err(Errno::NODATA) => {}
                Err(why) => return Err(why.into()),
            },
            Err(Errno::NOTSUP) => {}
            Err(why) => return Err(why.into()),
        }
    }

    let mut mode = metadata.mode() & 0o777;
    if !has_the_group {
        // Some people move from the group to the others, or back. So both get what both had.
        let shared = (mode >> 3) & mode & 0o7;
        mode = (mode & 0o700) | (shared << 3) | shared;
    }
    new.set_permissions(Permissions::from_mode(mode))
}

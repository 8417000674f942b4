//! Ends a job of MPICH's `mpiexec` from a rank that has not started MPI. That launcher overlooks the
//! failure of such a rank, and the others would wait in `MPI_Init` for ever.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use super::{life, os};

static LAUNCHER: OnceLock<UnixStream> = OnceLock::new();

/// From now on, a failure of this process is reported on `socket`.
pub(crate) fn abort_at_exit(socket: UnixStream) {
    LAUNCHER.get_or_init(|| socket);
    os::at_exit(|status| {
        if let Some(status @ 1..) = status
            && !life::has_started()
        {
            life::abort(status);
        }
    });
}

pub(super) fn abort(status: u8) {
    if let Some(mut socket) = LAUNCHER.get().filter(|_| !life::has_started()) {
        // Nothing is left to do if it fails.
        let _ = socket.write_all(format!("cmd=abort exitcode={status}\n").as_bytes());
    }
}

//! A communicator on its way to another thread.

use std::ptr::null_mut;
use std::sync::RwLockReadGuard;

use super::ffi::{constants, int};
use super::types::byte;
use super::{Comm, ffi, life};

/// The tag of the message that says that a rank has dropped its communicator unused.
const UNUSED: usize = 0;

pub(crate) struct Detached(Option<Comm>);

// SAFETY: it is made only where all threads may call MPI, and MPI cannot end while one does.
unsafe impl Send for Detached {}

impl Detached {
    /// `comm` must be new, and all its ranks must detach it.
    pub(crate) fn new(comm: Comm) -> Self {
        assert!(life::allows_threads());
        Self(Some(comm))
    }

    /// The communicator, with a guard that keeps MPI running. `None` if MPI has ended.
    ///
    /// # Safety
    ///
    /// The communicator, and all handles made from it, must not be used once the guard is dropped.
    pub(crate) unsafe fn attach(mut self) -> Option<(Comm, RwLockReadGuard<'static, ()>)> {
        let held = life::hold()?;
        Some((self.0.take()?, held))
    }
}

impl Comm {
    /// Whether the rank before this one has dropped its [`Detached`], where this one attached it.
    pub(crate) fn is_unused_by_previous(&self) -> bool {
        self.probe(UNUSED).is_some()
    }
}

/// Tells the next rank, which may wait for this one. If all drop theirs, the messages match.
impl Drop for Detached {
    fn drop(&mut self) {
        let (Some(comm), Some(_held)) = (&self.0, life::hold()) else { return };
        if life::IN_OP.get() {
            return;
        }
        let previous = int((comm.rank + comm.size - 1) % comm.size);
        let next = int((comm.rank + 1) % comm.size);
        // SAFETY: MPI is running for all threads, and the messages have no bytes. Nothing else is
        // sent with this tag before all ranks have attached the communicator.
        unsafe {
            let mut request = constants().MPI_REQUEST_NULL;
            ffi::MPI_Irecv(null_mut(), 0, byte(), previous, int(UNUSED), comm.handle, &mut request);
            ffi::MPI_Request_free(&mut request);
            ffi::MPI_Isend(null_mut(), 0, byte(), next, int(UNUSED), comm.handle, &mut request);
            ffi::MPI_Request_free(&mut request);
        }
    }
}

//! Memory that the ranks of one host share.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::ffi::{MPI_Aint, mpi};
use super::{Comm, ffi, life, os};
use crate::base::Result;

/// The smallest page size, to which the start is aligned.
const PAGE: usize = 4096;

/// One share of memory for each rank, side by side. It is mapped until its thread is done with MPI.
pub(crate) struct SharedSegment {
    start: *mut u8,
    share: usize,
    len: usize,
}

impl SharedSegment {
    /// Collective over ranks of one host. They must have agreed that there is room: when there is
    /// none, Open MPI fails on one rank and leaves the others waiting.
    pub(crate) fn allocate(host: &Comm, share: usize) -> Result<Self> {
        let own = if host.rank == 0 { host.size * share + PAGE } else { 0 };
        let (mut base, mut size, mut unit) = (null_mut::<u8>(), 0, 0);
        let out = (&raw mut base).cast::<c_void>();
        // SAFETY: the communicator is live, and MPI writes a pointer to `out`. The window is freed
        // once, on all ranks, after the last call that could use it.
        unsafe {
            let (mut window, info) = (ffi::RSMPI_WIN_NULL, ffi::RSMPI_INFO_NULL);
            mpi!(MPI_Win_allocate_shared(own as MPI_Aint, 1, info, host.handle, out, &mut window))?;
            life::free_at_end(move || _ = ffi::MPI_Win_free(&mut window));
            mpi!(MPI_Win_shared_query(window, 0, &mut size, &mut unit, out))?;
        }
        assert!(size as usize >= host.size * share + PAGE);
        // Mappings start on a page, so all ranks skip the same number of bytes.
        let start = base.wrapping_add(base.addr().wrapping_neg() % PAGE);
        Ok(Self { start, share, len: host.size * share })
    }

    /// Claims and zeroes one rank's share, which puts it near that rank. Returns whether there was
    /// memory for it.
    ///
    /// # Safety
    ///
    /// Each rank must claim its own share, and none may use the segment before all have done so.
    pub(crate) unsafe fn claim(&self, rank: usize) -> bool {
        assert!(rank < self.len / self.share);
        let share = self.start.wrapping_add(rank * self.share);
        let reserved = os::reserve(share, self.share);
        if reserved {
            // SAFETY: the share lies in the window, and no other rank touches it yet.
            unsafe { share.write_bytes(0, self.share) };
        }
        reserved
    }

    /// The start, which is aligned to a page, and the length.
    pub(crate) fn span(&self) -> (*mut u8, usize) {
        (self.start, self.len)
    }
}

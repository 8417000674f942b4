//! An owned MPI communicator.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::ffi::{MPI_Comm, int, mpi};
use super::probe::{self, SetAside};
use super::{ffi, life};
use crate::base::{Result, error, require};

/// A communicator that returns errors, and that nothing but rankwise uses.
pub(crate) struct Comm {
    pub(super) handle: MPI_Comm,
    pub(crate) rank: usize,
    pub(crate) size: usize,
    /// The largest tag that this MPI takes.
    pub(crate) largest_tag: usize,
    pub(super) set_aside: SetAside,
    same_thread: PhantomData<*const ()>,
}

/// A live communicator that belongs to other code.
#[derive(Clone, Copy)]
pub(crate) struct Foreign<'a>(MPI_Comm, PhantomData<&'a *const ()>);

impl Foreign<'_> {
    pub(crate) fn world() -> Result<Self> {
        // SAFETY: the world lives as long as MPI runs.
        unsafe { Self::new(ffi::RSMPI_COMM_WORLD) }
    }

    /// # Safety
    ///
    /// If MPI is running, `handle` must be `MPI_COMM_NULL` or stay live while the result is used.
    pub(crate) unsafe fn new(handle: MPI_Comm) -> Result<Self> {
        life::attach()?;
        let mut inter = 0;
        // SAFETY: MPI is running, and the handle is live unless it is null.
        unsafe {
            require!(handle != ffi::RSMPI_COMM_NULL, "the communicator is MPI_COMM_NULL")?;
            mpi!(MPI_Comm_test_inter(handle, &mut inter))?;
        }
        require!(inter == 0, "the communicator is an intercommunicator: merge it first")?;
        Ok(Self(handle, PhantomData))
    }

    /// # Safety
    ///
    /// As for [`Self::new`].
    pub(crate) unsafe fn from_fortran(handle: i32) -> Result<Self> {
        life::attach()?;
        // SAFETY: MPI is running, and the caller vouches for the handle.
        unsafe { Self::new(ffi::RSMPI_Comm_f2c(handle)) }
    }

    /// A private communicator of the same ranks. Collective.
    pub(crate) fn duplicate(self) -> Result<Comm> {
        // SAFETY: the handle is live.
        Comm::create(|new| unsafe { mpi!(MPI_Comm_dup(self.0, new)) })
    }
}

impl Comm {
    fn create(make: impl FnOnce(&mut MPI_Comm) -> Result<()>) -> Result<Self> {
        free_dropped(32);
        let (mut rank, mut size, mut bound) = (0, 0, null_mut::<c_int>());
        // SAFETY: `make` succeeded before the handle is used, so it is live. MPI stores a pointer
        // to an int that it keeps, if it finds the attribute.
        let (handle, bound) = unsafe {
            let mut handle = ffi::RSMPI_COMM_NULL;
            // MPI may be out of ids, and the next try should find those that were dropped.
            make(&mut handle).inspect_err(|_| free_dropped(0))?;
            mpi!(MPI_Comm_set_errhandler(handle, ffi::RSMPI_ERRORS_RETURN))?;
            mpi!(MPI_Comm_rank(handle, &mut rank))?;
            mpi!(MPI_Comm_size(handle, &mut size))?;
            let (world, key) = (ffi::RSMPI_COMM_WORLD, ffi::RANKWISE_TAG_UB);
            mpi!(MPI_Comm_get_attr(world, key, (&raw mut bound).cast(), &mut 0))?;
            (handle, *bound.as_ref().ok_or_else(|| error!(Mpi, "no MPI_TAG_UB"))?)
        };
        let [rank, size, largest_tag] = [rank, size, bound].map(|number| number as usize);
        let (set_aside, same_thread) = Default::default();
        Ok(Self { handle, rank, size, largest_tag, set_aside, same_thread })
    }

    pub(crate) fn handle(&self) -> MPI_Comm {
        self.handle
    }

    /// Collective.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        Foreign(self.handle, PhantomData).duplicate()
    }

    /// A duplicate for other code to own, on which errors end the job as they usually do. Collective.
    #[cfg(feature = "rsmpi")]
    pub(crate) fn export(&self) -> Result<mpi::topology::SimpleCommunicator> {
        let copy = std::mem::ManuallyDrop::new(self.duplicate()?);
        // SAFETY: the handle is a live intracommunicator, and nothing else will use or free it.
        unsafe {
            mpi!(MPI_Comm_set_errhandler(copy.handle, ffi::RSMPI_ERRORS_ARE_FATAL))?;
            Ok(mpi::raw::FromRaw::from_raw(copy.handle))
        }
    }

    /// The ranks of the same colour, by key and then in their order. Collective.
    pub(crate) fn split(&self, color: usize, key: usize) -> Result<Self> {
        // SAFETY: the handle is live, and a colour that is not negative gives a communicator.
        Self::create(|new| unsafe { mpi!(MPI_Comm_split(self.handle, int(color), int(key), new)) })
    }

    /// The ranks that share memory with this one, in their order. Collective.
    pub(crate) fn split_by_host(&self) -> Result<Self> {
        // SAFETY: the handle is live.
        Self::create(|new| unsafe {
            let (kind, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
            mpi!(MPI_Comm_split_type(self.handle, kind, 0, info, new))
        })
    }
}

struct Dropped(MPI_Comm);

// SAFETY: nothing else has the handle, and only a thread that may call MPI frees it.
unsafe impl Send for Dropped {}

/// Handles that are still to be freed, the oldest first.
fn dropped() -> MutexGuard<'static, VecDeque<Dropped>> {
    static DROPPED: Mutex<VecDeque<Dropped>> = Mutex::new(VecDeque::new());
    DROPPED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Comm {
    /// Does what dropping does, for a communicator that is never dropped.
    ///
    /// # Safety
    ///
    /// It must be neither used nor dropped afterwards.
    pub(crate) unsafe fn release(&self) {
        if self.set_aside.is_empty() {
            dropped().push_back(Dropped(self.handle));
        }
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        // SAFETY: this is its end.
        unsafe { self.release() }
    }
}

/// Frees the dropped communicators but for the last `kept`.
///
/// MPI gives a freed communicator's id to the next one, and with it any message that was never
/// received (pmodels/mpich#6184). So a handle is freed only when the ranks have met again to make a
/// communicator, and never if such a message has arrived.
fn free_dropped(kept: usize) {
    /// A probe takes only a few messages out of MPI's transport, where others may be ahead.
    const PROBES: usize = 128;
    let surplus = || Some(dropped()).filter(|dropped| dropped.len() > kept)?.pop_front();
    while let Some(Dropped(mut handle)) = surplus() {
        // SAFETY: the handle is live.
        if (0..PROBES).all(|_| unsafe { probe::first(handle, None, None) }.is_none()) {
            // SAFETY: the handle is live and ours. MPI keeps it for requests that are under way,
            // and waits for no other rank.
            unsafe { ffi::MPI_Comm_free(&mut handle) };
        }
    }
}

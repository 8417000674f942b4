//! An owned MPI communicator.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::ffi::{MPI_Comm, constants, int, mpi};
use super::{ffi, life, symbols};
use crate::base::{Result, error, require};

/// A communicator that returns errors, and that nothing but rankwise uses.
pub(crate) struct Comm {
    pub(super) handle: MPI_Comm,
    pub(crate) rank: usize,
    pub(crate) size: usize,
    /// The largest tag that this MPI takes.
    pub(crate) largest_tag: usize,
    same_thread: PhantomData<*const ()>,
}

/// A live communicator that belongs to other code.
#[derive(Clone, Copy)]
pub(crate) struct Foreign<'a>(MPI_Comm, PhantomData<&'a *const ()>);

impl Foreign<'_> {
    pub(crate) fn world() -> Result<Self> {
        life::attach()?;
        // SAFETY: the world lives as long as MPI runs.
        unsafe { Self::new(constants().MPI_COMM_WORLD) }
    }

    /// # Safety
    ///
    /// If MPI is running, `handle` must be `MPI_COMM_NULL` or stay live while the result is used.
    pub(super) unsafe fn new(handle: MPI_Comm) -> Result<Self> {
        life::attach()?;
        let mut inter = 0;
        // SAFETY: MPI is running, and the handle is live unless it is null.
        unsafe {
            require!(handle != constants().MPI_COMM_NULL, "the communicator is MPI_COMM_NULL")?;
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
        unsafe { Self::new(symbols::comm_from_fortran(handle)) }
    }

    /// A private communicator of the same ranks. Collective.
    pub(crate) fn duplicate(self) -> Result<Comm> {
        // SAFETY: the handle is live.
        Comm::create(|new| unsafe { mpi!(MPI_Comm_dup(self.0, new)) })
    }

    /// The ranks of the same colour, by key and then in their order. Collective.
    pub(crate) fn split(self, color: usize, key: usize) -> Result<Comm> {
        // SAFETY: the handle is live, and a colour that is not negative gives a communicator.
        Comm::create(|new| unsafe { mpi!(MPI_Comm_split(self.0, int(color), int(key), new)) })
    }
}

impl Comm {
    fn create(make: impl FnOnce(&mut MPI_Comm) -> Result<()>) -> Result<Self> {
        free_dropped();
        let (mut rank, mut size, mut bound) = (0, 0, null_mut::<c_int>());
        // SAFETY: `make` succeeded before the handle is used, so it is live. MPI stores a pointer
        // to an int that it keeps, if it finds the attribute.
        let (handle, bound) = unsafe {
            let mut handle = constants().MPI_COMM_NULL;
            make(&mut handle)?;
            mpi!(MPI_Comm_set_errhandler(handle, constants().MPI_ERRORS_RETURN))?;
            mpi!(MPI_Comm_rank(handle, &mut rank))?;
            mpi!(MPI_Comm_size(handle, &mut size))?;
            let (world, key) = (constants().MPI_COMM_WORLD, constants().MPI_TAG_UB);
            mpi!(MPI_Comm_get_attr(world, key, (&raw mut bound).cast(), &mut 0))?;
            (handle, *bound.as_ref().ok_or_else(|| error!(Mpi, "no MPI_TAG_UB"))?)
        };
        let [rank, size, largest_tag] = [rank, size, bound].map(|number| number as usize);
        Ok(Self { handle, rank, size, largest_tag, same_thread: PhantomData })
    }

    /// Collective.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        Foreign(self.handle, PhantomData).duplicate()
    }

    /// As [`Foreign::split`].
    pub(crate) fn split(&self, color: usize, key: usize) -> Result<Self> {
        Foreign(self.handle, PhantomData).split(color, key)
    }

    /// The ranks that share memory with this one, in their order. Collective.
    pub(crate) fn split_by_host(&self) -> Result<Self> {
        // SAFETY: the handle is live.
        Self::create(|new| unsafe {
            let (kind, info) = (constants().MPI_COMM_TYPE_SHARED, constants().MPI_INFO_NULL);
            mpi!(MPI_Comm_split_type(self.handle, kind, 0, info, new))
        })
    }
}

struct Dropped(MPI_Comm);

// SAFETY: nothing else has the handle, and only a thread that may call MPI frees it.
unsafe impl Send for Dropped {}

/// The handles that are still to be freed. MPI allows `MPI_Comm_free` to wait for other ranks, and
/// forbids it inside an op, so a `Drop` leaves it to the next call that makes a communicator.
fn dropped() -> MutexGuard<'static, Vec<Dropped>> {
    static DROPPED: Mutex<Vec<Dropped>> = Mutex::new(Vec::new());
    DROPPED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Comm {
    fn drop(&mut self) {
        dropped().push(Dropped(self.handle));
    }
}

fn free_dropped() {
    let handles = std::mem::take(&mut *dropped());
    for Dropped(mut handle) in handles {
        // SAFETY: the handle is live and ours. MPI keeps it for requests that are under way.
        unsafe { ffi::MPI_Comm_free(&mut handle) };
    }
}

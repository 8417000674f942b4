//! An owned MPI communicator.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem;
use std::ptr::null_mut;
use std::sync::Mutex;

use super::ffi::{self, MPI_Comm, constants, int, mpi};
use super::{life, lock, symbols};
use crate::types::{Result, error, require};

/// A communicator that returns errors, and that nothing but rankwise uses.
pub(crate) struct Comm {
    pub(super) handle: MPI_Comm,
    /// Its place in the order of making.
    number: u64,
    pub(crate) rank: usize,
    pub(crate) size: usize,
    /// The largest tag that this MPI takes.
    pub(crate) largest_tag: usize,
    same_thread: PhantomData<*const ()>,
}

/// The communicators that rankwise has yet to free, by their numbers.
///
/// MPI allows `MPI_Comm_free` to wait for other ranks, and forbids it inside an op. So a `Drop` leaves
/// it to the next call that makes a communicator, or to the end.
struct Made {
    live: BTreeMap<u64, MPI_Comm>,
    dropped: BTreeMap<u64, MPI_Comm>,
    count: u64,
}

static MADE: Mutex<Made> =
    Mutex::new(Made { live: BTreeMap::new(), dropped: BTreeMap::new(), count: 0 });

impl Comm {
    /// The ranks of `MPI_COMM_WORLD` that have the same colour, in their order. Collective.
    pub(crate) fn split_world(color: usize) -> Result<Self> {
        life::attach()?;
        // SAFETY: the world lives as long as MPI runs.
        unsafe { Self::split_of(constants().MPI_COMM_WORLD, color, life::world_rank()) }
    }

    /// A duplicate of a communicator that belongs to other code. Collective.
    ///
    /// # Safety
    ///
    /// [`life::attach`] must have succeeded on this thread, and `handle` must be live or `MPI_COMM_NULL`.
    pub(super) unsafe fn from_foreign(handle: MPI_Comm) -> Result<Self> {
        require!(handle != constants().MPI_COMM_NULL, "the communicator is MPI_COMM_NULL")?;
        let mut inter = 0;
        // SAFETY: MPI is running, and the handle is live.
        unsafe {
            mpi!(MPI_Comm_test_inter(handle, &mut inter))?;
            require!(inter == 0, "the communicator is an intercommunicator: merge it first")?;
            Self::create(|new| mpi!(MPI_Comm_dup(handle, new)))
        }
    }

    /// # Safety
    ///
    /// As for [`Self::from_foreign`].
    pub(crate) unsafe fn from_fortran(handle: i32) -> Result<Self> {
        // SAFETY: MPI is running, and the caller vouches for the handle.
        unsafe { Self::from_foreign(symbols::comm_from_fortran(handle)) }
    }

    fn create(make: impl FnOnce(&mut MPI_Comm) -> Result<()>) -> Result<Self> {
        free_dropped();
        let (mut rank, mut size, mut bound) = (0, 0, null_mut::<c_int>());
        // SAFETY: `make` succeeded before the handle is used, so it is live. MPI stores a pointer
        // to an int that it keeps, if it finds the attribute.
        let (handle, bound) = unsafe {
            let mut handle = constants().MPI_COMM_NULL;
            make(&mut handle)?;
            mpi!(MPI_Comm_set_errhandler(handle, super::loaded().errors_return()))?;
            mpi!(MPI_Comm_rank(handle, &mut rank))?;
            mpi!(MPI_Comm_size(handle, &mut size))?;
            let (world, key) = (constants().MPI_COMM_WORLD, constants().MPI_TAG_UB);
            mpi!(MPI_Comm_get_attr(world, key, (&raw mut bound).cast(), &mut 0))?;
            (handle, *bound.as_ref().ok_or_else(|| error!(Mpi, "no MPI_TAG_UB"))?)
        };
        let mut made = lock(&MADE);
        let number = made.count;
        made.count += 1;
        made.live.insert(number, handle);
        let [rank, size, largest_tag] = [rank, size, bound].map(|number| number as usize);
        Ok(Self { handle, number, rank, size, largest_tag, same_thread: PhantomData })
    }

    /// Collective.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        // SAFETY: the handle is live.
        Self::create(|new| unsafe { mpi!(MPI_Comm_dup(self.handle, new)) })
    }

    /// The ranks of the same colour, by key and then in their order. Collective.
    pub(crate) fn split(&self, color: usize, key: usize) -> Result<Self> {
        // SAFETY: the handle is live.
        unsafe { Self::split_of(self.handle, color, key) }
    }

    /// # Safety
    ///
    /// `handle` must be live.
    unsafe fn split_of(handle: MPI_Comm, color: usize, key: usize) -> Result<Self> {
        // SAFETY: a colour that is not negative gives a communicator.
        Self::create(|new| unsafe { mpi!(MPI_Comm_split(handle, int(color), int(key), new)) })
    }

    /// The ranks that share memory with this one, in their order. Collective.
    pub(crate) fn split_by_host(&self) -> Result<Self> {
        // SAFETY: the handle is live.
        Self::create(|new| unsafe {
            let (kind, info) = (constants().MPI_COMM_TYPE_SHARED, constants().MPI_INFO_NULL);
            mpi!(MPI_Comm_split_type(self.handle, kind, 0, info, new))
        })
    }

    /// Keeps the handle live for as long as this is, since other code may clean up inside `MPI_Finalize`.
    #[cfg(feature = "link")]
    pub(super) fn keep_at_finalize(&self) {
        lock(&MADE).live.remove(&self.number);
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        let mut made = lock(&MADE);
        made.live.remove(&self.number);
        made.dropped.insert(self.number, self.handle);
    }
}

fn free_dropped() {
    let dropped = mem::take(&mut lock(&MADE).dropped);
    for mut handle in dropped.into_values() {
        // SAFETY: the handle is live and ours, and no `Comm` will use it again. MPI keeps it for
        // requests that are under way.
        unsafe { ffi::MPI_Comm_free(&mut handle) };
    }
}

/// For the end of MPI, after which no `Comm` is used or made. Open MPI would disconnect those that span
/// spawned jobs, and can hang in that.
pub(super) fn free_all() {
    let mut live = mem::take(&mut lock(&MADE).live);
    lock(&MADE).dropped.append(&mut live);
    free_dropped();
}

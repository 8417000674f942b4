//! An owned MPI communicator.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::ffi::{self, MPI_Comm, constants, int, mpi};
use super::{life, symbols};
use crate::types::{Result, error, require};

/// A communicator that returns errors, and that nothing but rankwise uses.
pub(crate) struct Comm {
    pub(super) handle: MPI_Comm,
    /// Its key in [`Made`].
    number: u64,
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
        let dropped = made().take_dropped();
        dropped.into_iter().for_each(free);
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
        let number = made().add(handle);
        let [rank, size, largest_tag] = [rank, size, bound].map(|number| number as usize);
        Ok(Self { handle, number, rank, size, largest_tag, same_thread: PhantomData })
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

/// The communicators that rankwise has made and not freed.
///
/// MPI allows `MPI_Comm_free` to wait for other ranks, and forbids it inside an op. So a `Drop` leaves
/// it to the next call that makes a communicator, or to the end.
struct Made {
    /// By their numbers, which rise in the order of their making.
    handles: BTreeMap<u64, MPI_Comm>,
    dropped: Vec<u64>,
    /// Those that other code may be using.
    lent: BTreeSet<u64>,
    count: u64,
}

fn made() -> MutexGuard<'static, Made> {
    static MADE: Mutex<Made> = Mutex::new(Made {
        handles: BTreeMap::new(),
        dropped: Vec::new(),
        lent: BTreeSet::new(),
        count: 0,
    });
    MADE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Made {
    fn add(&mut self, handle: MPI_Comm) -> u64 {
        self.count += 1;
        self.handles.insert(self.count, handle);
        self.count
    }

    fn take_dropped(&mut self) -> Vec<MPI_Comm> {
        self.dropped.drain(..).filter_map(|number| self.handles.remove(&number)).collect()
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        let mut made = made();
        made.lent.remove(&self.number);
        made.dropped.push(self.number);
    }
}

fn free(mut handle: MPI_Comm) {
    // SAFETY: callers have taken the handle out of `Made`, so it is live and ours, and know that no
    // `Comm` will use it again. MPI keeps it for requests that are under way.
    unsafe { ffi::MPI_Comm_free(&mut handle) };
}

/// For the end of MPI, after which no `Comm` is used. Open MPI would disconnect those that span spawned
/// jobs, and can hang in that. Lent ones stay, as other code may clean up inside `MPI_Finalize`.
pub(super) fn free_all() {
    let own = {
        let Made { handles, lent, .. } = &mut *made();
        handles.retain(|number, _| !lent.contains(number));
        std::mem::take(handles)
    };
    own.into_values().for_each(free);
}

#[cfg(feature = "link")]
impl Comm {
    /// Keeps the handle live for as long as this is.
    pub(super) fn lend(&self) {
        made().lent.insert(self.number);
    }

    /// Leaves it to the caller to free the handle.
    #[cfg(feature = "rsmpi")]
    pub(super) fn disown(&self) {
        made().handles.remove(&self.number);
    }
}

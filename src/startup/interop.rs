//! Working beside other MPI code: rsmpi, C, Fortran, Python.
#![allow(unsafe_code)]

#[cfg(feature = "link")]
use mpi_sys::{MPI_Comm, MPI_Datatype};

use super::adopt;
use crate::api::Comm;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::sys::{self, life};
use crate::types::Result;
#[cfg(feature = "link")]
use crate::{sys::raw, types::Datatype, types::require};

/// Adopts what `duplicate` makes of a communicator of other code.
fn adopt(duplicate: impl FnOnce() -> Result<sys::Comm>) -> Result<Comm> {
    life::attach()?;
    let runtime = Runtime::get();
    let busy = runtime.enter()?;
    runtime.expect_other_code();
    let comm = duplicate()?;
    drop(busy);
    adopt::adopt(comm, Settings::new())
}

/// # Beside other MPI code
///
/// Other code may block in MPI, where rankwise cannot move its requests on.
///
/// - **A nonblocking collective moves on only inside rankwise's calls.** Wait for it before such code
///   blocks on a rank that needs it. A collective that skips the comparison counts as such code.
/// - A started message does not hold up its peer. For that, once one of these methods has given or taken
///   a communicator, long messages are sent from a copy. Only a `send_synchronous` waits until its
///   receiver is back.
///
/// A rank that blocks in other MPI code does not serve the ranks of other hosts, who may need it for
/// [`Tasks`](crate::Tasks) or in an epoch of a [`DistributedArray`](crate::DistributedArray). So put a
/// `barrier` between the last claim and such code, and keep it out of epochs. The same holds for a
/// collective that skips the comparison, unless it is on their own communicator.
///
/// Handles have the types of the crate `mpi-sys`, which are those of the C header. They need the default
/// feature `link`; a Fortran handle does not.
impl Comm {
    /// A `Comm` of the same ranks as a Fortran handle, in a program that other code started and will
    /// finalize. C gives one with `MPI_Comm_c2f`, and mpi4py with `comm.py2f()`. It works on a
    /// duplicate, so the handle stays the caller's.
    ///
    /// Collective.
    ///
    /// In C: `MPI_Comm_f2c`.
    ///
    /// # Errors
    ///
    /// - [`State`](crate::ErrorKind::State) if MPI is not running, or this is not the thread that
    ///   started it.
    /// - [`Argument`](crate::ErrorKind::Argument) if the handle is null or an intercommunicator.
    /// - [`Setting`](crate::ErrorKind::Setting) if a setting cannot be read, or differs between ranks.
    ///
    /// # Safety
    ///
    /// `handle` must be `MPI_COMM_NULL` or a live communicator of the MPI that rankwise uses.
    /// Other threads may call MPI during rankwise's calls only under `MPI_THREAD_MULTIPLE`.
    ///
    /// # Examples
    ///
    /// ```
    /// /// Called from Fortran, with a communicator.
    /// unsafe extern "C" fn count_ranks(handle: i32) -> usize {
    ///     let comm = unsafe { rankwise::Comm::from_fortran(handle) }.unwrap();
    ///     comm.all_reduce_value(1, rankwise::op::Sum).unwrap()
    /// }
    /// # #[cfg(feature = "link")]
    /// # rankwise::run(|world| {
    /// #     assert_eq!(unsafe { count_ranks(mpi_sys::RSMPI_Comm_c2f(world.as_raw()?)) }, 1);
    /// #     Ok(())
    /// # });
    /// ```
    #[doc(alias = "MPI_Comm_f2c")]
    pub unsafe fn from_fortran(handle: i32) -> Result<Self> {
        // SAFETY: `adopt` attaches to MPI first, and the caller vouches for the handle.
        adopt(|| unsafe { sys::Comm::from_fortran(handle) })
    }

    /// As [`from_fortran`](Self::from_fortran), from a C communicator. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    ///
    /// # Errors
    ///
    /// As for [`from_fortran`](Self::from_fortran).
    ///
    /// # Safety
    ///
    /// As for [`from_fortran`](Self::from_fortran).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let comm = unsafe { rankwise::Comm::from_raw(mpi_sys::RSMPI_COMM_WORLD) }?;
    /// assert_eq!(comm.size(), world.size());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[cfg(feature = "link")]
    pub unsafe fn from_raw(handle: MPI_Comm) -> Result<Self> {
        // SAFETY: `adopt` attaches to MPI first, and the caller vouches for the handle.
        adopt(|| unsafe { sys::Comm::from_raw(handle) })
    }

    /// As [`from_raw`](Self::from_raw), from a communicator of rsmpi. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    ///
    /// # Errors
    ///
    /// As for [`from_fortran`](Self::from_fortran).
    ///
    /// # Examples
    ///
    /// ```
    /// let universe = mpi::initialize().unwrap();
    /// let world = rankwise::Comm::from_rsmpi(&universe.world())?;
    /// assert_eq!(world.all_reduce_value(1, rankwise::op::Sum)?, world.size());
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[cfg(feature = "rsmpi")]
    pub fn from_rsmpi(comm: &impl mpi::topology::Communicator) -> Result<Self> {
        // SAFETY: `AsRaw` is an unsafe trait that promises a live handle, and `comm` is borrowed.
        // Calls that other threads make through rsmpi are under rsmpi's own rules.
        unsafe { Self::from_raw(comm.as_raw()) }
    }

    /// A communicator of the same ranks for rsmpi. As with any of rsmpi's, drop it before MPI ends, or
    /// MPI aborts the program. Collective.
    ///
    /// In C: `MPI_Comm_dup`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// use mpi::traits::Communicator;
    ///
    /// # rankwise::run(|world| {
    /// assert_eq!(world.to_rsmpi()?.rank() as usize, world.rank());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Comm_dup")]
    #[cfg(feature = "rsmpi")]
    #[track_caller]
    pub fn to_rsmpi(&self) -> Result<mpi::topology::SimpleCommunicator> {
        let signature = crate::exchange::signature!("to_rsmpi");
        self.collective(signature, |call| {
            call.barrier()?;
            self.runtime.expect_other_code();
            self.state.raw.export()
        })
    }

    /// Lends the communicator to a C library, for as long as this `Comm` lives. Not collective.
    ///
    /// Its error handler is `MPI_ERRORS_RETURN`, and its two highest tags are taken. A message
    /// that rankwise sends must be received by rankwise, and the other way round.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut size = 0;
    /// unsafe { mpi_sys::MPI_Comm_size(world.as_raw()?, &mut size) };
    /// assert_eq!(size as usize, world.size());
    /// # Ok(()) });
    /// ```
    #[cfg(feature = "link")]
    pub fn as_raw(&self) -> Result<MPI_Comm> {
        let _busy = self.runtime.enter()?;
        self.runtime.expect_other_code();
        Ok(self.state.raw.as_raw())
    }

    /// The committed MPI datatype of `T`: a struct type of its fields, with the extent
    /// `size_of::<T>()`. It lives until MPI ends, and must not be freed. Not collective.
    ///
    /// In C: `MPI_Type_create_struct`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut bytes = 0;
    /// unsafe { mpi_sys::MPI_Type_size(world.raw_datatype::<[f64; 3]>()?, &mut bytes) };
    /// assert_eq!(bytes, 24);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Type_create_struct")]
    #[cfg(feature = "link")]
    pub fn raw_datatype<T: Datatype>(&self) -> Result<MPI_Datatype> {
        let _busy = self.runtime.enter()?;
        raw::lend::<T>(None)
    }

    /// The committed MPI datatype of `count` blocks of `block` elements of `T`, whose starts are
    /// `stride` elements apart. Its extent is one block, so that the next one starts beside it, as
    /// the next column of a matrix does. It lives until MPI ends, and must not be freed. Not collective.
    ///
    /// In C: `MPI_Type_vector`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the blocks overlap or a number is 2³¹ or more, and
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// // One column of a matrix with 4 rows of 10.
    /// let column = world.raw_strided_datatype::<f64>(4, 1, 10)?;
    /// let mut bytes = 0;
    /// unsafe { mpi_sys::MPI_Type_size(column, &mut bytes) };
    /// assert_eq!(bytes, 32);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Type_vector")]
    #[cfg(feature = "link")]
    pub fn raw_strided_datatype<T: Datatype>(
        &self,
        count: usize,
        block: usize,
        stride: usize,
    ) -> Result<MPI_Datatype> {
        let _busy = self.runtime.enter()?;
        require!(
            block <= stride && i32::try_from(count.max(stride)).is_ok(),
            "{count} blocks of {block} that are {stride} apart make no datatype: blocks must not \
             overlap, and each number must be below 2³¹"
        )?;
        raw::lend::<T>(Some(raw::Vector { count, block, stride }))
    }
}

//! A table that exists once on each host.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, slice};

use crate::extend::{Element, bytes, error, signature};
use crate::sys::Mapping;
use crate::{Comm, Datatype, Result};

/// A read-only table that the ranks of a host have in common. Make one with [`Comm::share`].
///
/// It is a slice for any thread, and may outlive MPI. A clone is another handle to the same memory, which
/// is freed with the last handle on the host. Dropping one waits for nobody.
#[derive(Clone)]
pub struct Shared<T> {
    memory: Arc<Mapping>,
    len: usize,
    element: PhantomData<T>,
}

/// # Shared tables
///
/// Read-only data that takes its memory once on each host.
impl Comm {
    /// Makes a table of `len` elements that takes its memory once on each host. The first rank of each
    /// host runs `fill`, on elements that start as zeros, and the others wait for it. If it can fail, use
    /// [`try_share`](Self::try_share).
    ///
    /// Collective: the length and the element type must match.
    ///
    /// In C: `MPI_Win_allocate_shared`.
    ///
    /// # Errors
    ///
    /// Beside [those of every call](Comm#errors), all ranks get [`Io`](crate::ErrorKind::Io) if a host
    /// with several ranks lacks the room in `/dev/shm`.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let roots = world.share(100, |table: &mut [f64]| {
    ///     for (n, root) in table.iter_mut().enumerate() {
    ///         *root = (n as f64).sqrt();
    ///     }
    /// })?;
    /// assert_eq!(roots[49], 7.0);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_allocate_shared")]
    #[track_caller]
    pub fn share<T: Datatype>(&self, len: usize, fill: impl FnOnce(&mut [T])) -> Result<Shared<T>> {
        self.try_share(len, |table| {
            fill(table);
            Ok::<_, Infallible>(())
        })
    }

    /// As [`share`](Self::share), with a `fill` that can fail, such as one that reads a file.
    ///
    /// Collective: the length and the element type must match.
    ///
    /// In C: `MPI_Win_allocate_shared`.
    ///
    /// # Errors
    ///
    /// As for [`share`](Self::share). If `fill` fails on any host, all ranks get
    /// [`Failed`](crate::ErrorKind::Failed) with its message.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::{fs::File, io::Read};
    /// # rankwise::run(|world| {
    /// let table = world.try_share(100, |table| File::open("no such table")?.read_exact(table));
    /// assert_eq!(table.unwrap_err().kind(), rankwise::ErrorKind::Failed);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Win_allocate_shared")]
    #[track_caller]
    pub fn try_share<T: Datatype, E: fmt::Display>(
        &self,
        len: usize,
        fill: impl FnOnce(&mut [T]) -> Result<(), E>,
    ) -> Result<Shared<T>> {
        const { assert!(align_of::<T>() <= Mapping::ALIGN, "the type's alignment exceeds a page") };
        let signature = signature!("share").elements(Element::of::<T>(), len);
        let size = len.saturating_mul(size_of::<T>());
        let hosts = &self.state.hosts;
        let fills = hosts.first_ranks.at(hosts.of_rank.at(self.rank())) == self.rank();
        let (token, memory) = self.collective(signature, |call| {
            let token = call.token()?;
            let own = if fills { 0..size.max(1) } else { 0..0 };
            Ok((token, call.map_on_host(token, size, own)?))
        })?;
        let mut filled = Ok(());
        if fills {
            // SAFETY: the bytes are mapped, and no other rank reads them before the call below.
            let table = unsafe { slice::from_raw_parts_mut(memory.at(0, size).cast(), size) };
            filled = fill(bytes::as_values(table, len)).map_err(|why| error!(Failed, "{why:#}"));
        }
        // With the token, nothing that `fill` calls can pass for this.
        self.collective(signature.with(token), |call| call.share_outcome(filled))?;
        Ok(Shared { memory: Arc::new(memory), len, element: PhantomData })
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is aligned, holds `len` valid elements, and is never written again.
        unsafe { slice::from_raw_parts(self.memory.at(0, 0).cast(), self.len) }
    }
}

impl<T> AsRef<[T]> for Shared<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("len", &self.len).finish_non_exhaustive()
    }
}

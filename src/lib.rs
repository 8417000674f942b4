//! A thin, safe and fast layer over the system's Open MPI or MPICH.
//!
//! Build with cargo and launch with `mpirun`. [`run`] starts MPI and lends a [`Comm`], which has all
//! the calls, and [`init`] returns one. They take any [`Buffer`] of any [`Datatype`], and reductions take an [`op`].
//!
//! ```
//! use rankwise::{Datatype, op::{self, Sum}};
//!
//! #[derive(Clone, Copy, Datatype)]
//! #[repr(C)]
//! struct Step { dt: f64, flag: i32 }
//!
//! rankwise::run(|world| {
//!     # let [mut values, mut a, mut b, mut rho, mut v] = [(); 5].map(|()| vec![0.0; 8]);
//!     # let (mut hits, dt, flag) = (0_u32, 0.1, 0);
//!     // Sum a long array onto rank 0.
//!     world.reduce(0, &mut values, Sum)?;
//!
//!     // Sum along the rows and the columns of a process grid.
//!     let grid = world.balanced_grid::<2>()?;
//!     grid.row().all_reduce(&mut a, Sum)?;
//!     grid.column().all_reduce(&mut b, Sum)?;
//!
//!     // Reduce several arrays at once.
//!     world.batch().with(&mut rho, Sum).with(&mut hits, op::Max).reduce(0)?;
//!
//!     // Compute every size-th element, then get all the others.
//!     for i in world.interleaved(v.len()) { v[i] = (i as f64).sqrt(); }
//!     world.all_gather_interleaved(&mut v)?;
//!
//!     // Find the smallest time step, with the flag that belongs to it.
//!     let step = world.all_reduce_value(Step { dt, flag }, op::min_by_key(|s: &Step| s.dt))?;
//!     assert!(step.dt <= dt);
//!     Ok(())
//! });
//! ```
//!
//! The page of [`Comm`] starts with the calls that most programs need, and lists the others by topic.
//!
//! Names follow one pattern. A root or a peer comes first. `_into` writes to a buffer of yours,
//! `_value` takes and returns one value, `_ragged` allows any lengths,
//! `_counted` does so in buffers of yours, and `start_` does not block.
//!
//! | Feature | Adds |
//! |---|---|
//! | `link`, the default | links the MPI of `MPICC`, and has the raw handles. Without it the crate builds with Rust alone, and loads the launcher's MPI when it starts. |
//! | `ndarray` | arrays and views as buffers, scatter and gather along an axis, halos of one array |
//! | `serde` | the `_object` calls, for any serialisable value |
//! | `bytemuck` | `Pod` types of other crates, such as glam's, as fields and elements |
//! | `half` | that crate's `f16` as a number |
//! | `npy` | NumPy's `.npy` and `.npz` files, which all ranks write and read together; it implies `half` |
//! | `rsmpi` | conversions from and to the communicators of the `mpi` crate; it implies `link` |

// The derive names this crate by its path.
extern crate self as rankwise;

// The levels, lowest first. Each uses only those before it, which `ci/lint` checks.
mod types;

pub mod op;

mod settings;

mod exchange;

mod profile;

mod sys;

mod shm;

mod runtime;

mod algorithm;

mod api;

mod startup;

mod extend;

mod extensions;

pub use api::{
    AnyTag, Batch, Comm, Counts, Envelope, Plan, Region, Report, Request, Scope, Tag, wait_all,
    wait_any,
};
#[cfg(feature = "npy")]
pub use extensions::files::{NpzReader, NpzWriter, StoredArray};
pub use extensions::ghosts::Ghosts;
#[cfg(feature = "ndarray")]
pub use extensions::grid::HaloPlan;
pub use extensions::grid::{Grid, Halo, HaloFields, Transpose};
pub use extensions::neighbors::Neighbors;
pub use extensions::one_sided::{
    DistributedArray, ReadEpoch, Shared, Tasks, UpdateEpoch, WriteEpoch,
};
#[doc(no_inline)]
pub use num_complex::Complex;
pub use rankwise_derive::Datatype;
/// ```no_run
/// use rankwise::{Comm, op::Sum};
///
/// #[rankwise::test(ranks = [1, 3, 4])]
/// fn counts_the_ranks(world: &Comm) {
///     assert_eq!(world.all_reduce_value(1, Sum).unwrap(), world.size());
/// }
/// ```
///
/// ```compile_fail
/// #[rankwise::test(ranks = [1])]
/// fn would_never_run_in_a_doctest(_: &rankwise::Comm) {}
/// ```
///
/// `use rankwise::*` brings this name along, and makes a plain `#[test]` ambiguous.
pub use rankwise_derive::test;
pub use settings::{Interleaving, Link, Settings};
pub use startup::{ThreadComm, abort, init, run};
pub use types::Distribution;
#[cfg(feature = "bytemuck")]
pub use types::{AsNumbers, AsPod};
pub use types::{Buffer, BufferMut, Datatype, Ragged};
pub use types::{Error, ErrorKind, Result};

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::types::datatype::Single;
    pub use crate::types::datatype::layout::{Field, Layout};

    pub mod testing {
        pub use crate::extensions::testing::*;
    }
}

/// Compiles the examples in the manual.
#[cfg(all(
    doctest,
    feature = "ndarray",
    feature = "serde",
    feature = "bytemuck",
    feature = "npy",
    feature = "rsmpi"
))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/coming-from.md")]
#[doc = include_str!("../docs/settings.md")]
struct Manual;

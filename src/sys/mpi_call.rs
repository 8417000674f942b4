//! One MPI communication call over slices, in its blocking and its nonblocking form.

use std::ffi::{c_int, c_void};

use super::ffi::{MPI_Request, constants, int, mpi};
use super::types::{Derived, Vector, byte};
use super::{Comm, Reducer};
use crate::op::Operands;
use crate::types::{Byte, Result};

/// Which ranks get which result of a reduction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReduceKind {
    All,
    Root(usize),
    /// Each rank gets the result up to and with itself.
    Prefix,
    /// Each rank but the first gets the result of the ranks before it.
    Before,
}

impl ReduceKind {
    /// How many ranks' inputs, from the first on, make the result that `rank` of `size` gets.
    pub(crate) fn inputs(self, rank: usize, size: usize) -> usize {
        match self {
            Self::Root(root) if root != rank => 0,
            Self::All | Self::Root(_) => size,
            Self::Prefix => rank + 1,
            Self::Before => rank,
        }
    }
}

/// Lengths are checked against each other here. A buffer that this rank does not use may be empty.
///
/// MPI can write past a buffer unless the other ranks do their part: all of them must make a
/// collective call with the same arguments, and the message for a `Receive` must fit its buffer.
pub(crate) enum MpiCall<'a> {
    Barrier,
    Broadcast {
        root: usize,
        data: &'a mut [Byte],
    },
    Reduce {
        kind: ReduceKind,
        operands: Operands<'a>,
        reducer: &'a Reducer<'a>,
    },
    /// Each rank gets an equal part.
    ReduceScatter {
        all: &'a [Byte],
        part: &'a mut [Byte],
        reducer: &'a Reducer<'a>,
    },
    /// To all ranks if there is no root.
    Gather {
        root: Option<usize>,
        part: &'a [Byte],
        all: &'a mut [Byte],
    },
    Scatter {
        root: usize,
        all: &'a [Byte],
        part: &'a mut [Byte],
    },
    AllToAll {
        input: &'a [Byte],
        output: &'a mut [Byte],
    },
    /// In place. The parts follow each other.
    GatherRagged {
        all: &'a mut [Byte],
        counts: &'a [c_int],
        offsets: &'a [c_int],
    },
    /// In place. `all` is whole rounds of one `block` from each rank.
    GatherStrided {
        all: &'a mut [Byte],
        block: usize,
    },
    /// A `synchronous` send ends only once it is being received.
    Send {
        dest: usize,
        tag: usize,
        data: &'a [Byte],
        synchronous: bool,
    },
    /// Of a message that is known to fit `data`. A `source` of `None` stands for any rank.
    Receive {
        source: Option<usize>,
        tag: usize,
        data: &'a mut [Byte],
    },
}

/// An empty slice of bytes may have the address 1, which is Open MPI's `MPI_IN_PLACE`, and MPICH
/// refuses two buffers at one address. So empty inputs and outputs each get an address of their own.
static NO_INPUT: u64 = 0;
static NO_OUTPUT: u64 = 1;

fn source(data: &[Byte]) -> *const c_void {
    if data.is_empty() { (&raw const NO_INPUT).cast() } else { data.as_ptr().cast() }
}

fn target(data: &mut [Byte]) -> *mut c_void {
    if data.is_empty() {
        (&raw const NO_OUTPUT).cast_mut().cast()
    } else {
        data.as_mut_ptr().cast()
    }
}

impl Comm {
    /// Runs a collective to its end inside MPI. It matches no nonblocking call on other ranks.
    ///
    /// # Safety
    ///
    /// The other ranks must do what [`MpiCall`] says of this call.
    pub(crate) unsafe fn run(&self, call: MpiCall<'_>) -> Result<()> {
        // SAFETY: the call is over when it returns.
        unsafe { self.post(call, None) }
    }

    /// Makes the blocking call, or starts the nonblocking one if there is a `request`.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`]. All that `call` borrows must stay alive and otherwise unused until the
    /// request is complete.
    pub(super) unsafe fn post(
        &self,
        call: MpiCall<'_>,
        request: Option<&mut MPI_Request>,
    ) -> Result<()> {
        macro_rules! either {
            ($blocking:ident | $nonblocking:ident ($($argument:expr),*)) => {
                // SAFETY: each arm has checked that the buffers hold what the counts say. The
                // caller keeps them alive.
                unsafe {
                    match request {
                        None => mpi!($blocking($($argument,)* self.handle)),
                        Some(request) => mpi!($nonblocking($($argument,)* self.handle, request)),
                    }
                }
            };
        }
        let in_place = constants().MPI_IN_PLACE as isize as *const c_void;
        let byte = byte();
        let holds_all = |all: &[Byte], part: &[Byte]| all.len() == part.len() * self.size;
        match call {
            MpiCall::Barrier => either!(MPI_Barrier | MPI_Ibarrier()),
            MpiCall::Broadcast { root, data } => {
                let (count, data) = (int(data.len()), target(data));
                either!(MPI_Bcast | MPI_Ibcast(data, count, byte, int(root)))
            }
            MpiCall::Reduce { kind, mut operands, reducer } => {
                let len = operands.input().len();
                let receives = !matches!(kind, ReduceKind::Root(root) if root != self.rank);
                assert_eq!(operands.output().map(|out| out.len()), receives.then_some(len));
                let (from, to) = match operands {
                    Operands::InPlace(data) => (in_place, target(data)),
                    Operands::Into(input, output) => (source(input), target(output)),
                    Operands::SendOnly(input) => (source(input), target(&mut [])),
                };
                let (count, ty, op) = (reducer.count(len), reducer.datatype, reducer.op);
                match kind {
                    ReduceKind::All => {
                        either!(MPI_Allreduce | MPI_Iallreduce(from, to, count, ty, op))
                    }
                    ReduceKind::Root(root) => {
                        either!(MPI_Reduce | MPI_Ireduce(from, to, count, ty, op, int(root)))
                    }
                    ReduceKind::Prefix => either!(MPI_Scan | MPI_Iscan(from, to, count, ty, op)),
                    ReduceKind::Before => {
                        either!(MPI_Exscan | MPI_Iexscan(from, to, count, ty, op))
                    }
                }
            }
            MpiCall::ReduceScatter { all, part, reducer } => {
                assert!(holds_all(all, part));
                let (count, ty, op) = (reducer.count(part.len()), reducer.datatype, reducer.op);
                let (from, to) = (source(all), target(part));
                either!(
                    MPI_Reduce_scatter_block | MPI_Ireduce_scatter_block(from, to, count, ty, op)
                )
            }
            MpiCall::Gather { root, part, all } => {
                assert!(root.is_some_and(|root| root != self.rank) || holds_all(all, part));
                let (from, n, to) = (source(part), int(part.len()), target(all));
                match root.map(int) {
                    None => either!(MPI_Allgather | MPI_Iallgather(from, n, byte, to, n, byte)),
                    Some(root) => {
                        either!(MPI_Gather | MPI_Igather(from, n, byte, to, n, byte, root))
                    }
                }
            }
            MpiCall::Scatter { root, all, part } => {
                assert!(root != self.rank || holds_all(all, part));
                let (from, n, to) = (source(all), int(part.len()), target(part));
                either!(MPI_Scatter | MPI_Iscatter(from, n, byte, to, n, byte, int(root)))
            }
            MpiCall::AllToAll { input, output } => {
                assert_eq!(input.len(), output.len());
                let (from, n, to) = (source(input), int(input.len() / self.size), target(output));
                either!(MPI_Alltoall | MPI_Ialltoall(from, n, byte, to, n, byte))
            }
            MpiCall::GatherRagged { all, counts, offsets } => {
                let follow = |end: c_int, (&count, &offset): (&c_int, &c_int)| {
                    end.checked_add(count).filter(|_| offset == end && count >= 0)
                };
                assert!(counts.len() == self.size && offsets.len() == self.size);
                assert_eq!(counts.iter().zip(offsets).try_fold(0, follow), Some(int(all.len())));
                let (to, counts, offsets) = (target(all), counts.as_ptr(), offsets.as_ptr());
                either!(
                    MPI_Allgatherv | MPI_Iallgatherv(in_place, 0, byte, to, counts, offsets, byte)
                )
            }
            MpiCall::GatherStrided { all, block } => {
                let round = block * self.size;
                let vector = Vector { count: all.len() / round, block, stride: round };
                let column = Derived::strided(vector, byte, block)?;
                let (to, ty) = (target(all), column.0);
                either!(MPI_Allgather | MPI_Iallgather(in_place, 0, byte, to, 1, ty))
            }
            // SAFETY: the count is the length of the buffer, which the caller keeps alive.
            MpiCall::Send { dest, tag, data, synchronous } => unsafe {
                let (count, request) = (int(data.len()), request.expect("messages are polled"));
                let (from, dest, tag) = (source(data), int(dest), int(tag));
                if synchronous {
                    mpi!(MPI_Issend(from, count, byte, dest, tag, self.handle, request))
                } else {
                    mpi!(MPI_Isend(from, count, byte, dest, tag, self.handle, request))
                }
            },
            // SAFETY: as above.
            MpiCall::Receive { source, tag, data } => unsafe {
                let (count, request) = (int(data.len()), request.expect("messages are polled"));
                let from = source.map_or(constants().MPI_ANY_SOURCE, int);
                mpi!(MPI_Irecv(target(data), count, byte, from, int(tag), self.handle, request))
            },
        }
    }
}

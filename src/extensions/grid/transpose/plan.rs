//! The reusable plan.

use std::fmt;
use std::ops::Range;

use super::region::{Block, Region, Regions, Turn};
use crate::api::Comm;
use crate::exchange::Signature;
use crate::extensions::grid::Grid;
use crate::extensions::plan::Plan;
use crate::op::Max;
use crate::runtime::{Call, Route};
use crate::types::{
    Blocks, Buffer, BufferMut, Datatype, Error, Name, Result, buffer, error, name, require,
};

/// The bytes that go to one peer in a turn, and to all: within a host, where they should stay in the
/// cache, and between hosts.
const TURN: [[usize; 2]; 2] = [[32 << 10, 1 << 20], [256 << 10, 3 << 20]];

/// A transpose that can be repeated. Make one with [`Grid::transpose`].
///
/// The array moves in pieces, which are packed straight into shared memory for the ranks of this host.
/// So the plan takes at most 12 MiB for any array, or four elements for each peer if that is more, and
/// allocates nothing after its first step.
pub struct Transpose<T, const N: usize> {
    parent: Comm,
    /// This rank's blocks in the two layouts.
    blocks: [Block; 2],
    turns: usize,
    /// By the layout that they read: the channels, and the cells that stay on this rank.
    plans: [(Plan<T, Regions>, Region); 2],
}

impl<const G: usize> Grid<G> {
    /// Plans to move an array of 2 or 3 axes between two layouts, as FFTs need.
    ///
    /// A layout lists the array's axes from the slowest in memory to the fastest. The first of them is
    /// cut along the grid's first axis as by [`block`](Self::block), the second along its second, and
    /// any others are whole. So a grid of one axis gives slabs, and one of two gives pencils. Lengths
    /// need not divide, and a rank may get nothing.
    ///
    /// Collective: the shape, the layouts and the element type must match.
    ///
    /// In C: `MPI_Alltoallw_init`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let mut plan = grid.transpose([64, 64, 64], [0, 1, 2], [0, 2, 1])?;
    /// let [mut along_x, mut along_y] = plan.blocks().map(|it| vec![0.0; it.iter().map(|it| it.len()).product()]);
    /// plan.forward(&along_x, &mut along_y)?;
    /// plan.reverse(&along_y, &mut along_x)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallw_init")]
    #[track_caller]
    pub fn transpose<T: Datatype, const N: usize>(
        &self,
        shape: [usize; N],
        from: [usize; N],
        to: [usize; N],
    ) -> Result<Transpose<T, N>> {
        const { assert!(N == 2 || N == 3, "a transpose needs an array of 2 or 3 axes") };
        const { assert!(G <= N, "the grid has more axes than the array") };
        let (comm, ranks) = (self.comm(), self.shape());
        let signature = Signature::new(name!("transpose")).ragged::<T>(0).with((4 * N + G) as u64);
        comm.collective(signature, Ok(()), |call| {
            check::<T, N, G>(call, ([shape, from, to], ranks))?;
            let block = |rank: usize, order: [usize; N]| {
                let order: [usize; 3] =
                    std::array::from_fn(|at| (at + N).checked_sub(3).map_or(2, |at| order[at]));
                let mut ranges = [0, 1, 2].map(|axis| 0..shape.get(axis).copied().unwrap_or(1));
                for (at, &axis) in order[3 - N..][..G].iter().enumerate() {
                    let place = rank / ranks[at + 1..].iter().product::<usize>() % ranks[at];
                    ranges[axis] = Blocks { len: shape[axis], ranks: ranks[at] }.span(place);
                }
                Block { ranges, order }
            };
            Transpose::open(comm, call, |rank| [from, to].map(|order| block(rank, order)))
        })
    }
}

/// Whether all ranks have these arguments, and they make sense.
fn check<T, const N: usize, const G: usize>(
    call: &Call<'_>,
    own: ([[usize; N]; 3], [usize; G]),
) -> Result<()> {
    let first = (call.broadcast_value(0, own.0)?, call.broadcast_value(0, own.1)?);
    let show = |([shape, from, to], grid): ([[usize; N]; 3], [usize; G])| {
        format!("{shape:?} from {from:?} to {to:?} on a grid of {grid:?}")
    };
    if own != first {
        let (site, [ours, theirs]) = (call.signature.site, [first, own].map(show));
        return Err(
            error!(Mismatch, "{site}: rank 0 has {ours}, but this rank has {theirs}").unshared()
        );
    }
    let ([shape, layouts @ ..], _) = own;
    let bytes =
        shape.iter().try_fold(size_of::<T>().max(1), |all, &len| all.checked_mul(len.max(1)));
    require!(bytes.is_some(), "an array of {shape:?} is too large").map_err(Error::unshared)?;
    for layout in layouts {
        let has_all = (0..N).all(|axis| layout.contains(&axis));
        require!(has_all, "the layout {layout:?} must have each of {N} axes once")
            .map_err(Error::unshared)?;
    }
    Ok(())
}

impl<T: Datatype, const N: usize> Transpose<T, N> {
    fn open(
        parent: &Comm,
        call: &Call<'_>,
        blocks_of: impl Fn(usize) -> [Block; 2],
    ) -> Result<Self> {
        let (rank, blocks) = (parent.rank(), blocks_of(parent.rank()));
        let regions = |peer: usize, from: usize, turns: usize| {
            let theirs = blocks_of(peer);
            [
                Region::new(&blocks[from], &theirs[1 - from], turns),
                Region::new(&theirs[from], &blocks[1 - from], turns),
            ]
        };
        let shares_cells =
            |&peer: &usize| peer != rank && regions(peer, 0, 1).iter().any(|it| it.piece > 0);
        let peers = Vec::from_iter((0..parent.size()).filter(shares_cells));
        let cells =
            |side: usize| peers.iter().map(|&peer| regions(peer, 0, 1)[side].piece).sum::<usize>();
        let [each, all] = TURN[usize::from(!matches!(call.comm.route, Route::Node(_)))];
        let turns =
            (cells(0).max(cells(1)) * size_of::<T>()).div_ceil(all.min(each * peers.len().max(1)));
        let turns = call.all_reduce_few(turns.max(1), Max)?;
        let open = |from: usize| {
            let wanted = peers.iter().map(|&peer| {
                let regions = regions(peer, from, turns);
                (peer, [0; 2], regions.map(|it| it.piece), Regions(regions))
            });
            Ok((Plan::open(parent, call, wanted)?, regions(rank, from, turns)[0]))
        };
        Ok(Self { plans: [open(0)?, open(1)?], parent: parent.clone(), blocks, turns })
    }

    /// This rank's block in the first layout and in the second: its indices along each axis, in the
    /// order of that layout.
    pub fn blocks(&self) -> [[Range<usize>; N]; 2] {
        self.blocks
            .each_ref()
            .map(|it| std::array::from_fn(|at| it.ranges[it.order[3 - N + at]].clone()))
    }

    /// Fills `output`, this rank's block in the second layout, from all ranks' blocks in the first.
    ///
    /// Collective. A buffer that does not have its block's length, or its shape if it has several axes,
    /// is an error on all ranks. A view that is not contiguous is packed whole.
    ///
    /// In C: `MPI_Alltoallw`.
    #[doc(alias = "MPI_Alltoallw")]
    #[track_caller]
    pub fn forward<B, O>(&mut self, input: &B, output: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.run(name!("transpose forward"), 0, input, output)
    }

    /// As [`forward`](Self::forward), from the second layout to the first. Collective.
    ///
    /// In C: `MPI_Alltoallw`.
    #[doc(alias = "MPI_Alltoallw")]
    #[track_caller]
    pub fn reverse<B, O>(&mut self, input: &B, output: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.run(name!("transpose reverse"), 1, input, output)
    }

    #[track_caller]
    fn run<B, O>(
        &mut self,
        name: &'static Name,
        from: usize,
        input: &B,
        output: &mut O,
    ) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        let shapes = self.blocks().map(|block| block.map(|range| range.len()));
        let valid = buffer::has_shape("input", input, &shapes[from]).and(buffer::has_shape(
            "output",
            output,
            &shapes[1 - from],
        ));
        let ((plan, own), parent, turns) = (&mut self.plans[from], &self.parent, self.turns);
        let (signature, len) =
            (Signature::new(name).with(plan.channels.id()), self.blocks[from].len());
        let agree = |own: Result<()>| {
            let signature = signature.ragged::<T>(len);
            parent.collective(signature, Ok(()), |call| {
                own.map_err(Error::unshared).and_then(|()| call.barrier())
            })
        };
        let mut has_begun = false;
        let mut move_all = |input: &[T], output: &mut [T]| {
            has_begun = true;
            agree(plan.channels.is_ready(false))?;
            plan.continue_call(signature.site, |channels, call| {
                (0..turns).try_for_each(|number| {
                    let turn = &mut Turn { number, input, output };
                    channels.start(call, turn);
                    own.keep(turn);
                    channels.finish(call, turn)
                })
            })
        };
        // There may be no memory to pack a view in.
        let outcome = valid.and_then(|()| {
            buffer::all_values(input, |input| {
                buffer::update_values(output, |output| move_all(input, output))
            })
        });
        if has_begun { outcome } else { agree(outcome) }
    }
}

impl<T, const N: usize> fmt::Debug for Transpose<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transpose").finish_non_exhaustive()
    }
}

//! Moves an array of 2 or 3 axes between slabs or pencils.

mod region;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use self::region::{Block, Region, Turns};
use crate::extend::{
    Call, ChannelSpec, Channels, Element, Elements, ElementsMut, Lane, Signature, Strided, require,
    signature,
};
use crate::extensions::grid::Grid;
use crate::op::Max;
use crate::{Buffer, BufferMut, Comm, Datatype, Result};

/// The bytes that go to one peer in a turn, and to all.
struct TurnSize {
    to_one: usize,
    to_all: usize,
}

/// Within a host they should stay in the cache.
const ON_ONE_HOST: TurnSize = TurnSize { to_one: 32 << 10, to_all: 1 << 20 };
const BETWEEN_HOSTS: TurnSize = TurnSize { to_one: 256 << 10, to_all: 3 << 20 };

/// A transpose that can be repeated. Make one with [`Grid::transpose`].
///
/// The array moves in pieces, which are packed straight into shared memory for the ranks of this host.
/// So the plan takes at most 12 MiB for any array, or four elements for each peer if that is more, and
/// allocates nothing after its first step.
pub struct Transpose<T, const N: usize> {
    forward: Move,
    reverse: Move,
    element: PhantomData<T>,
}

/// One direction of a transpose.
struct Move {
    comm: Comm,
    source: Block,
    target: Block,
    channels: Channels,
    /// By channel: the cells that are sent, and those that are filled.
    sent: Vec<Strided>,
    filled: Vec<Strided>,
    /// Those that stay on this rank.
    kept: Strided,
    turns: Turns,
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
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a layout does not have each axis once, or the array
    /// is too large. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid::<2>()?;
    /// let mut plan = grid.transpose::<f64, 3>([8, 8, 8], [0, 1, 2], [0, 2, 1])?;
    /// let [before, after] = plan.blocks().map(|[a, b, c]| a.len() * b.len() * c.len());
    /// let mut pencils = vec![0.0; after];
    /// plan.forward(&vec![1.0; before], &mut pencils)?;
    /// assert_eq!(pencils, vec![1.0; after]);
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
        let (comm, element) = (self.comm(), Element::of::<T>());
        comm.collective(signature!("transpose").ragged(element, 0), |call| {
            call.same_on_all(format_args!(
                "{shape:?} from {from:?} to {to:?} on a grid of {:?}",
                self.shape()
            ))?;
            let bytes = shape
                .iter()
                .fold(element.size().max(1), |all, &len| all.saturating_mul(len.max(1)));
            require!(bytes <= isize::MAX as usize, "an array of {shape:?} is too large")?;
            for layout in [from, to] {
                require!(
                    (0..N).all(|axis| layout.contains(&axis)),
                    "the layout {layout:?} must have each of {N} axes once"
                )?;
            }
            let [first, second] = [from, to].map(|order| {
                move |rank| Block {
                    order: order.into(),
                    ranges: self.block_of(rank, order.map(|axis| shape[axis])).into(),
                }
            });
            Ok(Transpose {
                forward: Move::open(comm, call, element, &first, &second)?,
                reverse: Move::open(comm, call, element, &second, &first)?,
                element: PhantomData,
            })
        })
    }
}

impl<T: Datatype, const N: usize> Transpose<T, N> {
    /// This rank's block in the first layout and in the second: its indices along each axis, in the
    /// order of that layout.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let plan = world.grid([size])?.transpose::<f64, 2>([size, 2 * size], [0, 1], [1, 0])?;
    /// let [rows, columns] = plan.blocks();
    /// assert_eq!(rows, [rank..rank + 1, 0..2 * size]);
    /// assert_eq!(columns, [2 * rank..2 * rank + 2, 0..size]);
    /// # Ok(()) });
    /// ```
    pub fn blocks(&self) -> [[Range<usize>; N]; 2] {
        [&self.forward.source, &self.forward.target]
            .map(|block| std::array::from_fn(|at| block.ranges[at].clone()))
    }

    /// Fills `output`, this rank's block in the second layout, from all ranks' blocks in the first.
    ///
    /// Collective. A view that is not contiguous is packed whole.
    ///
    /// In C: `MPI_Alltoallw`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a buffer does not have its block's length, or its
    /// shape if it has several axes. The others are [those of every call](crate::Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut plan = world.grid([size])?.transpose::<usize, 2>([size, size], [0, 1], [1, 0])?;
    /// let (row, mut column) = (vec![rank; size], vec![0; size]);
    /// plan.forward(&row, &mut column)?;
    /// assert_eq!(column, Vec::from_iter(0..size));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallw")]
    #[track_caller]
    pub fn forward<B, O>(&mut self, input: &B, output: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.forward.run(signature!("transpose forward"), input.lend(), output.lend_mut())
    }

    /// As [`forward`](Self::forward), from the second layout to the first. Collective.
    ///
    /// In C: `MPI_Alltoallw`.
    ///
    /// # Errors
    ///
    /// As for [`forward`](Self::forward).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let mut plan = world.grid([size])?.transpose::<usize, 2>([size, size], [0, 1], [1, 0])?;
    /// let (column, mut row) = (Vec::from_iter(0..size), vec![0; size]);
    /// plan.reverse(&column, &mut row)?;
    /// assert_eq!(row, vec![rank; size]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallw")]
    #[track_caller]
    pub fn reverse<B, O>(&mut self, input: &B, output: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.reverse.run(signature!("transpose reverse"), input.lend(), output.lend_mut())
    }
}

impl Move {
    /// `sources` and `targets` give each rank's block in the two layouts.
    fn open(
        comm: &Comm,
        call: &Call<'_>,
        element: Element,
        sources: &dyn Fn(usize) -> Block,
        targets: &dyn Fn(usize) -> Block,
    ) -> Result<Self> {
        let (source, target, size) = (sources(comm.rank()), targets(comm.rank()), element.size());
        let (mut peers, mut sent, mut filled) = (Vec::new(), Vec::new(), Vec::new());
        for peer in (0..comm.size()).filter(|&peer| peer != comm.rank()) {
            let outgoing = Region::new(&source, &targets(peer), size).in_the_source;
            let incoming = Region::new(&sources(peer), &target, size).in_the_target;
            if outgoing.len() + incoming.len() > 0 {
                peers.push(peer);
                sent.push(outgoing);
                filled.push(incoming);
            }
        }
        let most = if comm.report().hosts() == 1 { ON_ONE_HOST } else { BETWEEN_HOSTS };
        let bytes = |boxes: &[Strided]| boxes.iter().map(Strided::len).sum::<usize>();
        let count = bytes(&sent)
            .max(bytes(&filled))
            .div_ceil(most.to_all.min(most.to_one * peers.len().max(1)));
        let turns = Turns { count: call.all_reduce_few(count.max(1), Max)?, size };
        let lane = |cells| Lane { tag: 0, bytes: turns.piece(cells, 0).len() };
        let spec = |at: usize| ChannelSpec {
            peer: peers[at],
            send: lane(&sent[at]),
            receive: lane(&filled[at]),
            ..ChannelSpec::default()
        };
        let channels = Channels::open(call, element, (0..peers.len()).map(spec).collect())?;
        let kept = Region::new(&source, &target, size).across;
        Ok(Self { comm: comm.clone(), source, target, channels, sent, filled, kept, turns })
    }

    fn run(
        &mut self,
        signature: Signature<'_>,
        input: Elements<'_>,
        mut output: ElementsMut<'_>,
    ) -> Result<()> {
        let Self { comm, source, target, channels, sent, filled, kept, turns } = self;
        comm.collective(signature.with(channels.id()).part(&input), |call| {
            input.check_shape("input", "the plan is for", &source.shape())?;
            output.check_shape("output", "the plan is for", &target.shape())?;
            let input = input.read_all()?;
            output.fill(0..output.len(), |output| {
                call.share_outcome(Ok(()))?;
                for turn in 0..turns.count {
                    channels.start(call, |at, packed| {
                        let piece = turns.piece(&sent[at], turn);
                        sent[at].pack(&input, piece.start, &mut packed[..piece.len()]);
                    });
                    kept.copy_to(&input, turns.piece(kept, turn), output);
                    channels.finish(call, |at, packed| {
                        let piece = turns.piece(&filled[at], turn);
                        filled[at].unpack(output, piece.start, &packed[..piece.len()]);
                        Ok(())
                    })?;
                }
                Ok(())
            })
        })
    }
}

impl<T, const N: usize> fmt::Debug for Transpose<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transpose").finish_non_exhaustive()
    }
}

//! The reusable plan for several fields, in any buffers.

use std::fmt;
use std::ops::Deref;

use super::check;
use super::face::{self, Face, Fields, Folded};
use super::options::Halo;
use crate::api::Comm;
use crate::exchange::Signature;
use crate::extensions::grid::Grid;
use crate::extensions::plan::Plan;
use crate::op::Op;
use crate::runtime::Wanted;
use crate::types::{Buffer, BufferMut, Datatype, Error, Name, Result, buffer, name, require};

/// A halo exchange of several fields at once that can be repeated, and allocates nothing after its first
/// step. Make one with [`Grid::halo_fields`].
///
/// All ranks of the grid must make the same calls on it, but each waits only for its neighbours. A step that
/// one rank starts with a field of the wrong shape is that error on its neighbours too, and the plan can
/// go on with the next. Dropping the plan waits for nobody.
pub struct HaloFields<T> {
    parent: Comm,
    shape: Vec<usize>,
    fields: usize,
    faces: Vec<Wanted<Face>>,
    pub(super) plan: Plan<T, Face>,
    /// For `accumulate`, from its first call on.
    reverse: Option<Plan<T, Face>>,
}

impl<const N: usize> Grid<N> {
    /// Plans a halo exchange for a number of `fields`, which travel together, on a grid of 1 to 3 axes.
    ///
    /// Each field is a buffer with the `shape` in row-major order, such as a plain slice. Along the
    /// grid's axes that holds this rank's block with the halo around it. Any further axes are the
    /// components of a cell. Neighbours must be equally long where they touch, and no block may be
    /// shorter than the halo is wide.
    ///
    /// Collective: `halo`, the fields, the components and the element type must match. Any mistake is
    /// the same error on all ranks.
    ///
    /// In C: `MPI_Neighbor_alltoallw_init`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let grid = world.balanced_grid()?;
    /// let [rows, columns] = grid.block([600, 800]).map(|range| range.len() + 2);
    /// let [mut velocity, mut force] = [(); 2].map(|()| vec![0.0; rows * columns * 3]);
    /// let mut halo = grid.halo_fields(&[rows, columns, 3], 2, rankwise::Halo::new(1))?;
    /// halo.exchange(&mut [&mut velocity, &mut force])?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallw_init")]
    #[track_caller]
    pub fn halo_fields<T: Datatype>(
        &self,
        shape: &[usize],
        fields: usize,
        halo: Halo<N>,
    ) -> Result<HaloFields<T>> {
        self.plan_halo(name!("halo_fields"), shape, fields, halo)
    }

    #[track_caller]
    pub(super) fn plan_halo<T: Datatype>(
        &self,
        name: &'static Name,
        shape: &[usize],
        fields: usize,
        halo: Halo<N>,
    ) -> Result<HaloFields<T>> {
        const { assert!(N <= 3, "a halo needs a grid of 1 to 3 axes") };
        let parent = self.comm().clone();
        self.comm().collective(Signature::new(name).with(N as u64), Ok(()), |call| {
            let bytes = shape
                .iter()
                .chain([&fields])
                .try_fold(size_of::<T>().max(1), |all, &len| all.checked_mul(len.max(1)));
            require!(shape.len() >= N, "the shape {shape:?} has fewer axes than the grid's {N}")
                .and(require!(bytes.is_some(), "{fields} fields of {shape:?} are too large"))
                .map_err(Error::unshared)?;
            let (cells, components) =
                (std::array::from_fn(|axis| shape[axis]), shape[N..].iter().product());
            check::compare_arguments::<T, N>(
                call,
                self.shape(),
                cells,
                [fields, components],
                halo,
            )?;
            let faces = Vec::from_iter(face::faces(self, cells, [fields, components], halo));
            let plan = Plan::open(&parent, call, faces.iter().cloned())?;
            Ok(HaloFields { parent, shape: shape.into(), fields, faces, plan, reverse: None })
        })
    }
}

impl<T: Datatype> HaloFields<T> {
    /// Copies the edges of the blocks and starts to send them. It waits for nobody, and the fields are
    /// free to change afterwards.
    ///
    /// In C: `MPI_Start`.
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start<B: Buffer<Element = T> + ?Sized>(&mut self, fields: &[&B]) -> Result<()> {
        self.plan.start_turn(name!("halo start"), false, self.fit(fields), |channels, call| {
            channels.start(call, &Fields(fields));
            Ok(())
        })
    }

    /// Fills the halos with what the neighbours had when they called [`start`](Self::start).
    ///
    /// In C: `MPI_Wait`.
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish<B: BufferMut<Element = T> + ?Sized>(
        &mut self,
        fields: &mut [&mut B],
    ) -> Result<()> {
        self.plan.run(name!("halo finish"), true, self.fit(fields), |channels, call| {
            channels.finish(call, &mut Fields(fields))
        })
    }

    /// [`start`](Self::start) and [`finish`](Self::finish) in one.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn exchange<B: BufferMut<Element = T> + ?Sized>(
        &mut self,
        fields: &mut [&mut B],
    ) -> Result<()> {
        self.plan.start_turn(name!("halo exchange"), true, self.fit(fields), |channels, call| {
            channels.start(call, &Fields(&*fields));
            channels.finish(call, &mut Fields(fields))
        })
    }

    /// Folds each cell of the halos into the cell that it mirrors, which is the left operand, as after a
    /// deposit. The order is fixed, so sums repeat bit for bit. The halos stay as they are.
    ///
    /// The first call is collective over the grid.
    ///
    /// In C: `MPI_Neighbor_alltoallw`.
    #[doc(alias = "MPI_Neighbor_alltoallw")]
    #[track_caller]
    pub fn accumulate<B>(&mut self, fields: &mut [&mut B], op: impl Op<T>) -> Result<()>
    where
        B: BufferMut<Element = T> + ?Sized,
    {
        let (name, valid) = (name!("halo accumulate"), self.fit(fields));
        let plan = match &mut self.reverse {
            Some(plan) => plan,
            none => {
                let faces = self
                    .faces
                    .iter()
                    .map(|(peer, tags, lengths, face)| (*peer, *tags, *lengths, face.reversed()));
                let signature = Signature::new(name).with(self.plan.channels.id());
                none.insert(self.parent.collective(signature, Ok(()), |call| {
                    valid.clone().map_err(Error::unshared)?;
                    Plan::open(&self.parent, call, faces)
                })?)
            }
        };
        plan.start_turn(name, true, valid, |channels, call| {
            channels.start(call, &Fields(&*fields));
            channels.finish(call, &mut Folded(fields, op))
        })
    }

    #[inline]
    fn fit<B: Buffer + ?Sized>(&self, fields: &[impl Deref<Target = B>]) -> Result<()> {
        let (len, planned) = (fields.len(), self.fields);
        require!(len == planned, "there are {len} fields, but the plan is for {planned}")?;
        fields.iter().try_for_each(|field| buffer::has_shape("array", &**field, &self.shape))
    }
}

impl<T> fmt::Debug for HaloFields<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HaloFields")
            .field("shape", &self.shape)
            .field("fields", &self.fields)
            .finish_non_exhaustive()
    }
}

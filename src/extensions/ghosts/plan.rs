//! The reusable plan.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::links::{graph, owner};
use crate::extend::{Element, counts, signature, site};
use crate::extensions::neighbors::{Plan, Returns};
use crate::op::Op;
use crate::{Buffer, BufferMut, Comm, Datatype, Result};

/// An exchange of ghosts that can be repeated, and allocates nothing after its first step. Make one
/// with [`Comm::ghosts`].
///
/// All ranks must make the same calls on it, but each waits only for the ranks that it shares elements
/// with. A step that one rank starts with a buffer of the wrong length is that error on all of those too,
/// and the plan can go on with the next, which first waits for their part of that one. Dropping the plan waits for nobody.
pub struct Ghosts<T> {
    parent: Comm,
    /// Where each rank's range of global indices ends.
    ends: Rc<[usize]>,
    plan: Plan<T>,
}

/// # Ghosts
///
/// Copies of other ranks' elements by global index, for unstructured meshes and sparse matrices.
impl Comm {
    /// Plans to keep copies of some elements of a distributed array. The ranks own consecutive ranges
    /// of it in rank order, and this one owns `owned_len` elements. Ghost k is a copy of the element
    /// with the global index `needed[k]`. Indices may come in any order, repeat, and be this rank's own.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Dist_graph_create`, `MPI_Neighbor_alltoallv_init`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if an index is past the end. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (owned, needed) = ([2 * rank, 2 * rank + 1], [2 * size - 1, 0]);
    /// let mut plan = world.ghosts::<usize>(owned.len(), &needed)?;
    /// let mut ghosts = [0; 2];
    /// plan.forward(&owned, &mut ghosts)?;
    /// assert_eq!(ghosts, needed);
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Dist_graph_create", "MPI_Neighbor_alltoallv_init"))]
    #[track_caller]
    pub fn ghosts<T: Datatype>(&self, owned_len: usize, needed: &[usize]) -> Result<Ghosts<T>> {
        self.collective(signature!("ghosts").ragged(Element::of::<T>(), 0), |call| {
            let ends: Rc<[usize]> = counts::ends(&call.all_gather_value(owned_len)?)[..].into();
            let plan = Plan::open(call, Rc::new(graph(call, &ends, needed)?), Returns::Fold)?;
            Ok(Ghosts { parent: self.clone(), ends, plan })
        })
    }
}

impl<T: Datatype> Ghosts<T> {
    /// A plan of the same ghosts for another field, which may be under way beside this one. It shares
    /// the lists of indices.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Neighbor_alltoallv_init`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let pressure = world.ghosts::<f64>(2, &[0])?;
    /// let mut flags = pressure.for_type::<bool>()?;
    /// let mut ghosts = [false];
    /// flags.forward(&[true, false], &mut ghosts)?;
    /// assert_eq!(ghosts, [true]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallv_init")]
    #[track_caller]
    pub fn for_type<U: Datatype>(&self) -> Result<Ghosts<U>> {
        let signature =
            signature!("Ghosts::for_type").ragged(Element::of::<U>(), 0).with(self.plan.id());
        self.parent.collective(signature, |call| {
            let plan = Plan::open(call, self.plan.graph.clone(), Returns::Fold)?;
            Ok(Ghosts { parent: self.parent.clone(), ends: self.ends.clone(), plan })
        })
    }

    /// The global indices of this rank's own elements.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let rank = world.rank();
    /// let plan = world.ghosts::<f64>(2, &[0])?;
    /// assert_eq!(plan.owned(), 2 * rank..2 * rank + 2);
    /// # Ok(()) });
    /// ```
    pub fn owned(&self) -> Range<usize> {
        counts::span(&self.ends, self.parent.rank())
    }

    /// The rank that owns a global index, or `None` if that is past the end.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let plan = world.ghosts::<f64>(2, &[0])?;
    /// assert_eq!((plan.owner(1), plan.owner(2 * world.size())), (Some(0), None));
    /// # Ok(()) });
    /// ```
    pub fn owner(&self, index: usize) -> Option<usize> {
        Some(owner(&self.ends, index)).filter(|&rank| rank < self.parent.size())
    }

    /// Sets each ghost to its element.
    ///
    /// In C: `MPI_Neighbor_alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a buffer does not have the planned length, here or
    /// on one of the ranks that share elements with this one. [`State`](crate::ErrorKind::State) if an
    /// exchange is under way, or one has failed half way. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// let mut plan = world.ghosts::<usize>(2, &[2 * next])?;
    /// let mut ghosts = [0];
    /// plan.forward(&[rank, 7], &mut ghosts)?;
    /// assert_eq!(ghosts, [next]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallv")]
    #[track_caller]
    pub fn forward<B, O>(&mut self, owned: &B, ghosts: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.plan.forward(site!("forward"), Some(owned.lend()), Some(ghosts.lend_mut()))
    }

    /// Starts a [`forward`](Self::forward) with copies of the elements, and waits for nobody.
    ///
    /// In C: `MPI_Ineighbor_alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a buffer does not have the planned length, which the
    /// ranks that share elements with this one get too when they finish.
    /// [`State`](crate::ErrorKind::State) if an exchange is under way, or one has failed half way. The
    /// others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// let mut plan = world.ghosts::<usize>(2, &[2 * next])?;
    /// let mut ghosts = [0];
    /// plan.start_forward(&[rank, 7])?;
    /// plan.finish_forward(&mut ghosts)?;
    /// assert_eq!(ghosts, [next]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[track_caller]
    pub fn start_forward<B: Buffer<Element = T> + ?Sized>(&mut self, owned: &B) -> Result<()> {
        self.plan.forward(site!("start_forward"), Some(owned.lend()), None)
    }

    /// Sets each ghost to what its element was when the owner started.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a buffer does not have the planned length, or one of
    /// the ranks that share elements with this one could not start. [`State`](crate::ErrorKind::State)
    /// if no exchange is under way. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// let mut plan = world.ghosts::<usize>(2, &[2 * next])?;
    /// let mut ghosts = [0];
    /// plan.start_forward(&[rank, 7])?;
    /// plan.finish_forward(&mut ghosts)?;
    /// assert_eq!(ghosts, [next]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish_forward<O: BufferMut<Element = T> + ?Sized>(
        &mut self,
        ghosts: &mut O,
    ) -> Result<()> {
        self.plan.forward(site!("finish_forward"), None, Some(ghosts.lend_mut()))
    }

    /// Folds every ghost into its element, which is the left operand. Ghosts come in the order of their
    /// ranks and then of their places, so sums repeat bit for bit on any MPI and path.
    ///
    /// In C: `MPI_Neighbor_alltoallv`.
    ///
    /// # Errors
    ///
    /// As for [`forward`](Self::forward).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// let mut plan = world.ghosts::<usize>(2, &[2 * next])?;
    /// let mut owned = [1, 2];
    /// plan.reverse(&[10], &mut owned, Sum)?;
    /// assert_eq!(owned, [11, 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallv")]
    #[track_caller]
    pub fn reverse<B, O>(&mut self, ghosts: &B, owned: &mut O, op: impl Op<T>) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.plan.reverse(
            site!("reverse"),
            Some(ghosts.lend()),
            Some(owned.lend_mut()),
            &|places, to, packed| places.fold(to, packed, &op),
        )
    }

    /// Starts a [`reverse`](Self::reverse) with copies of the ghosts, and waits for nobody.
    ///
    /// In C: `MPI_Ineighbor_alltoallv`.
    ///
    /// # Errors
    ///
    /// As for [`start_forward`](Self::start_forward).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// let mut plan = world.ghosts::<usize>(2, &[2 * next])?;
    /// let mut owned = [1, 2];
    /// plan.start_reverse(&[10])?;
    /// plan.finish_reverse(&mut owned, Sum)?;
    /// assert_eq!(owned, [11, 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[track_caller]
    pub fn start_reverse<B: Buffer<Element = T> + ?Sized>(&mut self, ghosts: &B) -> Result<()> {
        self.plan.reverse(site!("start_reverse"), Some(ghosts.lend()), None, &|_, _, _| {})
    }

    /// Folds in the ghosts as they were when their ranks started.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// As for [`finish_forward`](Self::finish_forward).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// let mut plan = world.ghosts::<usize>(2, &[2 * next])?;
    /// let mut owned = [1, 2];
    /// plan.start_reverse(&[10])?;
    /// plan.finish_reverse(&mut owned, Sum)?;
    /// assert_eq!(owned, [11, 2]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish_reverse<O>(&mut self, owned: &mut O, op: impl Op<T>) -> Result<()>
    where
        O: BufferMut<Element = T> + ?Sized,
    {
        self.plan.reverse(
            site!("finish_reverse"),
            None,
            Some(owned.lend_mut()),
            &|places, to, packed| places.fold(to, packed, &op),
        )
    }
}

impl<T> fmt::Debug for Ghosts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ghosts")
            .field("ghosts", &self.plan.graph.received.len)
            .finish_non_exhaustive()
    }
}

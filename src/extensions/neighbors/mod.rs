//! Repeated exchanges with ranks that the sender picks.

mod indices;
mod plan;

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

pub(crate) use indices::Indices;
pub(crate) use plan::{Array, Graph, Link, Plan, Returns};

use crate::extend::{Call, Element, require, signature, site};
use crate::{Buffer, BufferMut, Comm, Datatype, Result};

/// An exchange with neighbours that can be repeated, and allocates nothing after its first step. Make one
/// with [`Comm::neighbors`].
///
/// All ranks must make the same calls on it, but each waits only for its *neighbours*: the ranks that it
/// sends to or receives from. A step that one rank starts with a buffer of the wrong length is that error
/// on its neighbours too. The plan can go on with the next step, which first waits for their part of that
/// one. Dropping the plan waits for nobody.
pub struct Neighbors<T> {
    plan: Plan<T>,
    sources: Vec<(usize, usize)>,
}

/// # Neighbours
///
/// The plan under halos, ghosts and transposes, for patterns of your own.
impl Comm {
    /// Plans to send parts of one buffer to some ranks. `sends` has the destination and the length of each
    /// part, in the order in which they follow each other. The receivers learn what comes.
    ///
    /// A destination may be this rank, and may have several parts. A part may be empty. A rank sends its
    /// lengths only to its destinations, so the set-up takes no time or memory for each other rank.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Dist_graph_create`, `MPI_Neighbor_alltoallv_init`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if any destination is no rank. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// // Each rank sends two numbers to rank 0.
    /// let mut plan = world.neighbors::<usize>([(0, 2)])?;
    /// let mut received = vec![0; plan.sources().iter().map(|&(_, len)| len).sum()];
    /// plan.forward(&[rank, 7], &mut received)?;
    /// assert_eq!(received.len(), if rank == 0 { 2 * size } else { 0 });
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Dist_graph_create", "MPI_Neighbor_alltoallv_init"))]
    #[track_caller]
    pub fn neighbors<T: Datatype>(
        &self,
        sends: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Neighbors<T>> {
        let (sends, element) = (Vec::from_iter(sends), Element::of::<T>());
        self.collective(signature!("neighbors").ragged(element, 0), |call| {
            let sources = learn_sources(call, &sends)?;
            let graph = Rc::new(graph(&sends, &sources, element)?);
            Ok(Neighbors { plan: Plan::open(call, graph, Returns::Replace)?, sources })
        })
    }
}

fn learn_sources(call: &Call<'_>, sends: &[(usize, usize)]) -> Result<Vec<(usize, usize)>> {
    let mut lengths = BTreeMap::<usize, Vec<usize>>::new();
    for &(dest, len) in sends {
        lengths.entry(dest).or_default().push(len);
    }
    let messages = Vec::from_iter(lengths.iter().map(|(&dest, lengths)| (dest, lengths.lend())));
    let mut sources = Vec::new();
    for (source, lengths) in call.sparse_exchange::<usize>(&messages)? {
        sources.extend(lengths.into_iter().map(|len| (source, len)));
    }
    Ok(sources)
}

fn graph(sends: &[(usize, usize)], sources: &[(usize, usize)], element: Element) -> Result<Graph> {
    let mut links = BTreeMap::<usize, Link>::new();
    let mut array = |parts: &[(usize, usize)], role, side: fn(&mut Link) -> &mut Indices| {
        let mut end = 0_usize;
        for &(peer, len) in parts {
            let part = end..end.saturating_add(len);
            end = part.end;
            require!(
                element.bytes(0..end).end.max(end) <= isize::MAX as usize,
                "the {role} are too many"
            )?;
            side(links.entry(peer).or_insert(Link { peer, ..Link::default() })).push(part);
        }
        Result::<_>::Ok(Array { len: end, role })
    };
    let sent = array(sends, "sent elements", |link| &mut link.sent)?;
    let received = array(sources, "received elements", |link| &mut link.received)?;
    Ok(Graph { links: links.into_values().collect(), sent, received })
}

impl<T: Datatype> Neighbors<T> {
    /// The source and the length of each part that arrives here, in rank order. Several parts of one rank
    /// keep its order.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let plan = world.neighbors::<usize>([(next, 1)])?;
    /// assert_eq!(plan.sources(), [(before, 1)]);
    /// # Ok(()) });
    /// ```
    pub fn sources(&self) -> &[(usize, usize)] {
        &self.sources
    }

    /// Sends each part of `sent` to its destination, and fills `received` with those of the [`sources`](Self::sources).
    ///
    /// In C: `MPI_Neighbor_alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a buffer does not have the planned length, here or on a
    /// neighbour. Long parts of other neighbours may have arrived then. [`State`](crate::ErrorKind::State) if a
    /// step is under way, or one has failed half way. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut plan = world.neighbors::<usize>([(next, 1)])?;
    /// let mut received = [0];
    /// plan.forward(&[rank], &mut received)?;
    /// assert_eq!(received, [before]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallv")]
    #[track_caller]
    pub fn forward<B, O>(&mut self, sent: &B, received: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.plan.forward(site!("forward"), Some(sent.lend()), Some(received.lend_mut()))
    }

    /// Starts a [`forward`](Self::forward) with a copy of `sent`, and waits for nobody.
    ///
    /// In C: `MPI_Ineighbor_alltoallv`.
    ///
    /// # Errors
    ///
    /// As for [`forward`](Self::forward). The neighbours get a wrong length when they finish.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut plan = world.neighbors::<usize>([(next, 1)])?;
    /// let mut received = [0];
    /// plan.start_forward(&[rank])?;
    /// plan.finish_forward(&mut received)?;
    /// assert_eq!(received, [before]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[track_caller]
    pub fn start_forward<B: Buffer<Element = T> + ?Sized>(&mut self, sent: &B) -> Result<()> {
        self.plan.forward(site!("start_forward"), Some(sent.lend()), None)
    }

    /// Waits for the parts that the sources have started, and fills `received` with them.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if a neighbour could not start, or if `received` does not have
    /// the planned length; then the step stays under way. [`State`](crate::ErrorKind::State) if none is under
    /// way. The others are [those of every call](Comm#errors).
    ///
    /// See [`start_forward`](Self::start_forward) for an example.
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish_forward<O: BufferMut<Element = T> + ?Sized>(
        &mut self,
        received: &mut O,
    ) -> Result<()> {
        self.plan.forward(site!("finish_forward"), None, Some(received.lend_mut()))
    }

    /// Sends each part of `received` back to its source, where it takes the place of that part of `sent`.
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
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut plan = world.neighbors::<usize>([(next, 1)])?;
    /// let mut answers = [0];
    /// plan.reverse(&[10 * before + rank], &mut answers)?;
    /// assert_eq!(answers, [10 * rank + next]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Neighbor_alltoallv")]
    #[track_caller]
    pub fn reverse<B, O>(&mut self, received: &B, sent: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        self.plan.reverse(
            site!("reverse"),
            Some(received.lend()),
            Some(sent.lend_mut()),
            &Indices::unpack::<T>,
        )
    }

    /// Starts a [`reverse`](Self::reverse) with a copy of `received`, and waits for nobody.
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
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, before) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut plan = world.neighbors::<usize>([(next, 1)])?;
    /// let mut answers = [0];
    /// plan.start_reverse(&[10 * before + rank])?;
    /// plan.finish_reverse(&mut answers)?;
    /// assert_eq!(answers, [10 * rank + next]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[track_caller]
    pub fn start_reverse<B: Buffer<Element = T> + ?Sized>(&mut self, received: &B) -> Result<()> {
        self.plan.reverse(
            site!("start_reverse"),
            Some(received.lend()),
            None,
            &Indices::unpack::<T>,
        )
    }

    /// Waits for the parts that the destinations have started to send back, and fills `sent` with them.
    ///
    /// In C: `MPI_Wait`.
    ///
    /// # Errors
    ///
    /// As for [`finish_forward`](Self::finish_forward).
    ///
    /// See [`start_reverse`](Self::start_reverse) for an example.
    #[doc(alias = "MPI_Wait")]
    #[track_caller]
    pub fn finish_reverse<O: BufferMut<Element = T> + ?Sized>(
        &mut self,
        sent: &mut O,
    ) -> Result<()> {
        self.plan.reverse(
            site!("finish_reverse"),
            None,
            Some(sent.lend_mut()),
            &Indices::unpack::<T>,
        )
    }
}

impl<T> fmt::Debug for Neighbors<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Neighbors").field("sources", &self.sources).finish_non_exhaustive()
    }
}

//! The reusable plan.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;

use super::links::{Link, Links};
use crate::extend::{
    Byte, Call, ChannelSpec, Channels, Element, Elements, ElementsMut, Lane, Phase, Site, counts,
    signature, site,
};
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
    links: Rc<Links>,
    forward: Channels,
    reverse: Channels,
    element: PhantomData<T>,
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
            let links = Rc::new(Links::new(call, owned_len, needed)?);
            Ghosts::open(self, call, links)
        })
    }
}

impl<T: Datatype> Ghosts<T> {
    fn open(parent: &Comm, call: &Call<'_>, links: Rc<Links>) -> Result<Self> {
        let element = Element::of::<T>();
        let lane = |len: usize| Lane { tag: 0, bytes: len.saturating_mul(element.size()) };
        let forward = |Link { peer, owned, ghosts }: &Link| ChannelSpec {
            peer: *peer,
            send: lane(owned.len()),
            receive: lane(ghosts.len()),
            sent_span: owned.span(element),
            filled_span: ghosts.span(element),
        };
        let reverse = |Link { peer, owned, ghosts }: &Link| ChannelSpec {
            peer: *peer,
            send: lane(ghosts.len()),
            receive: lane(owned.len()),
            ..ChannelSpec::default()
        };
        Ok(Self {
            forward: Channels::open(call, element, links.peers.iter().map(forward).collect())?,
            reverse: Channels::open(call, element, links.peers.iter().map(reverse).collect())?,
            parent: parent.clone(),
            links,
            element: PhantomData,
        })
    }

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
            signature!("Ghosts::for_type").ragged(Element::of::<U>(), 0).with(self.forward.id());
        self.parent
            .collective(signature, |call| Ghosts::open(&self.parent, call, self.links.clone()))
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
        counts::span(&self.links.ends, self.parent.rank())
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
        Some(self.links.owner(index)).filter(|&rank| rank < self.parent.size())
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
        self.step_forward(site!("forward"), Some(owned.lend()), Some(ghosts.lend_mut()))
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
        self.step_forward(site!("start_forward"), Some(owned.lend()), None)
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
        self.step_forward(site!("finish_forward"), None, Some(ghosts.lend_mut()))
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
        self.step_back(
            site!("reverse"),
            Some(ghosts.lend()),
            Some(owned.lend_mut()),
            &|link, to, packed| link.owned.fold(to, packed, &op),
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
        self.step_back(site!("start_reverse"), Some(ghosts.lend()), None, &|_, _, _| {})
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
        self.step_back(
            site!("finish_reverse"),
            None,
            Some(owned.lend_mut()),
            &|link, to, packed| link.owned.fold(to, packed, &op),
        )
    }

    fn step_forward(
        &mut self,
        site: Site,
        owned: Option<Elements<'_>>,
        ghosts: Option<ElementsMut<'_>>,
    ) -> Result<()> {
        let step = Step {
            site,
            valid: self.links.check(owned.as_ref(), ghosts.as_deref()),
            pack: &|link, from, packed| link.owned.pack::<T>(from, packed),
            unpack: &|link, to, packed| link.ghosts.unpack::<T>(to, packed),
        };
        step.run(&mut self.forward, &self.links.peers, owned, ghosts)
    }

    fn step_back(
        &mut self,
        site: Site,
        ghosts: Option<Elements<'_>>,
        owned: Option<ElementsMut<'_>>,
        unpack: &Unpack<'_>,
    ) -> Result<()> {
        let valid = self.links.check(owned.as_deref(), ghosts.as_ref());
        let step = Step {
            site,
            valid,
            pack: &|link, from, packed| link.ghosts.pack::<T>(from, packed),
            unpack,
        };
        step.run(&mut self.reverse, &self.links.peers, ghosts, owned)
    }
}

/// Copies a link's values from the array into a packed buffer.
type Pack<'a> = dyn Fn(&Link, &[Byte], &mut [Byte]) + 'a;

/// Puts the values that are packed for a link into the array.
type Unpack<'a> = dyn Fn(&Link, &mut [Byte], &mut [Byte]) + 'a;

/// One call of a plan, in either direction.
struct Step<'a> {
    site: Site,
    valid: Result<()>,
    pack: &'a Pack<'a>,
    unpack: &'a Unpack<'a>,
}

impl Step<'_> {
    /// Starts a turn if there is an array to send `from`, and finishes one if there is one `to` fill.
    fn run(
        self,
        channels: &mut Channels,
        links: &[Link],
        from: Option<Elements<'_>>,
        mut to: Option<ElementsMut<'_>>,
    ) -> Result<()> {
        let phase = match (&from, &to) {
            (_, None) => Phase::Start,
            (None, _) => Phase::Finish,
            _ => Phase::Both,
        };
        channels.step(self.site, phase, |channels, call| {
            self.valid?;
            let from = from.as_ref().map(Elements::read_all).transpose()?;
            let pack = |at: usize, from: &[Byte], packed: &mut [Byte]| {
                (self.pack)(&links[at], from, packed)
            };
            let Some(to) = &mut to else {
                let from = from.expect("a step has an array");
                channels.start(call, |at, packed| pack(at, &from, packed));
                return Ok(());
            };
            to.update(|to| {
                if let Some(from) = &from {
                    channels.start_in_place(call, Some(from), to, pack);
                }
                channels.finish(call, |at, packed| {
                    (self.unpack)(&links[at], to, packed);
                    Ok(())
                })
            })
        })
    }
}

impl<T> fmt::Debug for Ghosts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ghosts").field("ghosts", &self.links.ghost_count).finish_non_exhaustive()
    }
}

//! The reusable plan.

use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::links::Links;
use super::places::{Folded, Places};
use crate::api::Comm;
use crate::exchange::Signature;
use crate::extensions::plan::Plan;
use crate::op::Op;
use crate::runtime::{Call, Channels};
use crate::types::{Buffer, BufferMut, Datatype, Result, buffer, counts, name, require};

/// An exchange of ghosts that can be repeated, and allocates nothing after its first step. Make one
/// with [`Comm::ghosts`].
///
/// All ranks must make the same calls on it, but each waits only for the ranks that it shares elements
/// with. A step that one rank starts with a buffer of the wrong length is that error on all of those too,
/// and the plan can go on with the next, which first waits for their part of that one. Dropping the plan waits for nobody.
pub struct Ghosts<T> {
    parent: Comm,
    links: Rc<Links>,
    /// By direction.
    plans: [Plan<T, Places>; 2],
}

/// The directions, which are also the indices of the arrays that they read.
const FORWARD: usize = 0;
const REVERSE: usize = 1;

impl Comm {
    /// Plans to keep copies of some elements of a distributed array. The ranks own consecutive ranges
    /// of it in rank order, and this one owns `owned_len` elements. Ghost k is a copy of the element
    /// with the global index `needed[k]`. Indices may come in any order, repeat, and be this rank's own.
    ///
    /// Collective: the element type must match. An index past the end is an error on all ranks.
    ///
    /// In C: `MPI_Dist_graph_create`, `MPI_Neighbor_alltoallv_init`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let (mut owned, needed) = (vec![1.0; 10], [0, 15, 3]);
    /// let mut plan = world.ghosts::<f64>(owned.len(), &needed)?;
    /// let mut ghosts = vec![0.0; needed.len()];
    /// plan.forward(&owned, &mut ghosts)?;
    /// plan.reverse(&ghosts, &mut owned, rankwise::op::Sum)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias("MPI_Dist_graph_create", "MPI_Neighbor_alltoallv_init"))]
    #[track_caller]
    pub fn ghosts<T: Datatype>(&self, owned_len: usize, needed: &[usize]) -> Result<Ghosts<T>> {
        self.collective(Signature::new(name!("ghosts")).ragged::<T>(0), Ok(()), |call| {
            Ghosts::open(self, call, Rc::new(Links::new(call, owned_len, needed)?))
        })
    }
}

impl<T: Datatype> Ghosts<T> {
    fn open(parent: &Comm, call: &Call<'_>, links: Rc<Links>) -> Result<Self> {
        let open = |direction: usize| {
            let wanted = links.peers.iter().map(|(&peer, sides)| {
                let places =
                    Places { from: sides[direction].clone(), to: sides[1 - direction].clone() };
                (peer, [0; 2], [places.from.len(), places.to.len()], places)
            });
            Plan::open(parent, call, wanted)
        };
        Ok(Self { plans: [open(FORWARD)?, open(REVERSE)?], parent: parent.clone(), links })
    }

    /// A plan of the same ghosts for another field, which may be under way beside this one. It shares
    /// the lists of indices.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Neighbor_alltoallv_init`.
    #[doc(alias = "MPI_Neighbor_alltoallv_init")]
    #[track_caller]
    pub fn for_type<U: Datatype>(&self) -> Result<Ghosts<U>> {
        let signature = Signature::new(name!("Ghosts::for_type"))
            .ragged::<U>(0)
            .with(self.plans[FORWARD].channels.id());
        self.parent.collective(signature, Ok(()), |call| {
            Ghosts::open(&self.parent, call, self.links.clone())
        })
    }

    /// The global indices of this rank's own elements.
    pub fn owned(&self) -> Range<usize> {
        counts::span(&self.links.ends, self.parent.rank())
    }

    /// The rank that owns a global index, or `None` if that is past the end.
    pub fn owner(&self, index: usize) -> Option<usize> {
        Some(self.links.owner(index)).filter(|&rank| rank < self.parent.size())
    }

    /// Sets each ghost to its element.
    ///
    /// In C: `MPI_Neighbor_alltoallv`.
    #[doc(alias = "MPI_Neighbor_alltoallv")]
    #[inline]
    #[track_caller]
    pub fn forward<B, O>(&mut self, owned: &B, ghosts: &mut O) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        let valid = self.fits(FORWARD, owned).and_then(|()| self.fits(REVERSE, ghosts));
        self.plans[FORWARD].start_turn(name!("forward"), true, valid, |plan, call| {
            buffer::update_values(ghosts, |ghosts| {
                buffer::all_values(owned, |owned| plan.exchange_into(call, owned, ghosts))
            })
        })
    }

    /// Starts a [`forward`](Self::forward) with copies of the elements, and waits for nobody.
    ///
    /// In C: `MPI_Ineighbor_alltoallv`.
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[inline]
    #[track_caller]
    pub fn start_forward<B: Buffer<Element = T> + ?Sized>(&mut self, owned: &B) -> Result<()> {
        let valid = self.fits(FORWARD, owned);
        self.plans[FORWARD]
            .start_turn(name!("start_forward"), false, valid, |plan, call| start(plan, call, owned))
    }

    /// Sets each ghost to what its element was when the owner started.
    ///
    /// In C: `MPI_Wait`.
    #[doc(alias = "MPI_Wait")]
    #[inline]
    #[track_caller]
    pub fn finish_forward<O: BufferMut<Element = T> + ?Sized>(
        &mut self,
        ghosts: &mut O,
    ) -> Result<()> {
        let valid = self.fits(REVERSE, ghosts);
        self.plans[FORWARD].run(name!("finish_forward"), true, valid, |plan, call| {
            buffer::update_values(ghosts, |ghosts| plan.finish(call, ghosts))
        })
    }

    /// Folds every ghost into its element, which is the left operand. Ghosts come in the order of their
    /// ranks and then of their places, so sums repeat bit for bit on any MPI and path.
    ///
    /// In C: `MPI_Neighbor_alltoallv`.
    #[doc(alias = "MPI_Neighbor_alltoallv")]
    #[inline]
    #[track_caller]
    pub fn reverse<B, O>(&mut self, ghosts: &B, owned: &mut O, op: impl Op<T>) -> Result<()>
    where
        B: Buffer<Element = T> + ?Sized,
        O: BufferMut<Element = T> + ?Sized,
    {
        let valid = self.fits(REVERSE, ghosts).and_then(|()| self.fits(FORWARD, owned));
        self.plans[REVERSE].start_turn(name!("reverse"), true, valid, |plan, call| {
            buffer::update_values(owned, |owned| {
                start(plan, call, ghosts).and_then(|()| plan.finish(call, &mut Folded(owned, op)))
            })
        })
    }

    /// Starts a [`reverse`](Self::reverse) with copies of the ghosts, and waits for nobody.
    ///
    /// In C: `MPI_Ineighbor_alltoallv`.
    #[doc(alias = "MPI_Ineighbor_alltoallv")]
    #[inline]
    #[track_caller]
    pub fn start_reverse<B: Buffer<Element = T> + ?Sized>(&mut self, ghosts: &B) -> Result<()> {
        let valid = self.fits(REVERSE, ghosts);
        self.plans[REVERSE].start_turn(name!("start_reverse"), false, valid, |plan, call| {
            start(plan, call, ghosts)
        })
    }

    /// Folds in the ghosts as they were when their ranks started.
    ///
    /// In C: `MPI_Wait`.
    #[doc(alias = "MPI_Wait")]
    #[inline]
    #[track_caller]
    pub fn finish_reverse<O>(&mut self, owned: &mut O, op: impl Op<T>) -> Result<()>
    where
        O: BufferMut<Element = T> + ?Sized,
    {
        let valid = self.fits(FORWARD, owned);
        self.plans[REVERSE].run(name!("finish_reverse"), true, valid, |plan, call| {
            buffer::update_values(owned, |owned| plan.finish(call, &mut Folded(owned, op)))
        })
    }

    /// Whether `buf` is as long as the array that `direction` reads.
    #[inline(always)]
    fn fits(&self, direction: usize, buf: &(impl Buffer + ?Sized)) -> Result<()> {
        let (role, planned) = match direction {
            FORWARD => ("owned elements", self.owned().len()),
            _ => ("ghosts", self.links.ghost_count),
        };
        let len = buffer::len(buf);
        require!(len == planned, "there are {len} {role}, but the plan is for {planned}")
    }
}

#[inline(always)]
fn start<B: Buffer + ?Sized>(
    plan: &mut Channels<B::Element, Places>,
    call: &Call<'_>,
    from: &B,
) -> Result<()> {
    buffer::all_values(from, |values| {
        plan.start(call, values);
        Ok(())
    })
}

impl<T> fmt::Debug for Ghosts<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ghosts").field("ghosts", &self.links.ghost_count).finish_non_exhaustive()
    }
}

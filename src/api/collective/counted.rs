//! The ragged collectives on borrowed buffers with counts.

use std::ops::Range;

use crate::api::Comm;
use crate::exchange::{Signature, Site, signature};
use crate::runtime::Call;
use crate::types::{
    Buffer, BufferMut, Demands, Destination, Elements, Result, Room, Spare, Writer, counts, error,
    require,
};

/// How many elements arrive from each rank in a [`_counted`](Comm#parts-with-counts) call.
///
/// - `&counts`, of a slice, an array or a `Vec`, are counts that the caller knows. They must add up
///   to the length of the buffer, and be what the other ranks send.
/// - `&mut counts`, of a `Vec`, is filled in by the call. The parts go to the start of the buffer,
///   which may be longer than they are. If that is an **empty** `Vec`, it gets exactly their length.
///   So clear a `Vec` before you use it again.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of counts",
    note = "pass `&counts` of `usize` if you know them, or a `&mut Vec<usize>` to learn them"
)]
pub trait Counts: Sealed {}

#[diagnostic::on_unimplemented(message = "`{Self}` cannot be made a list of counts")]
pub trait Sealed {
    fn lend(&mut self) -> Lent<'_>;
}

pub enum Lent<'a> {
    Known(&'a [usize]),
    ToLearn(&'a mut Vec<usize>),
}

impl<C: AsRef<[usize]> + ?Sized> Counts for &C {}

impl<C: AsRef<[usize]> + ?Sized> Sealed for &C {
    fn lend(&mut self) -> Lent<'_> {
        Lent::Known((*self).as_ref())
    }
}

impl Counts for &mut Vec<usize> {}

impl Sealed for &mut Vec<usize> {
    fn lend(&mut self) -> Lent<'_> {
        Lent::ToLearn(self)
    }
}

/// A borrowed buffer that takes one part from each of the `senders`.
struct Counted<'a> {
    room: Room<'a>,
    counts: Lent<'a>,
    senders: Range<usize>,
    site: Site,
}

impl<'a> Counted<'a> {
    fn new(
        call: &Call<'_>,
        room: Room<'a>,
        counts: Lent<'a>,
        senders: Range<usize>,
    ) -> Result<Self> {
        if let Lent::Known(known) = counts
            && !senders.is_empty()
        {
            let len = if let Room::Fixed(buffer) = &room { buffer.len() } else { 0 };
            counts::cover("receive", known, senders.len(), len)?;
        }
        Ok(Self { room, counts, senders, site: call.signature.site })
    }
}

impl Destination for Counted<'_> {
    fn demands(&self) -> Option<Demands<'_>> {
        let counts = if let Lent::Known(known) = self.counts { Some(known) } else { None };
        let room = if let Room::Fixed(buffer) = &self.room { Some(buffer.len()) } else { None };
        Some(Demands { room, counts })
    }

    fn fill(&mut self, sent: &[usize], write: &mut Writer<'_>) -> Result<()> {
        if let Lent::Known(known) = self.counts
            && let Some(at) = (0..sent.len()).find(|&at| known[at] != sent[at])
        {
            let (site, rank) = (self.site, self.senders.start + at);
            return Err(error!(
                Mismatch,
                "{site} expects {} elements from rank {rank}, which sends {}", known[at], sent[at]
            ));
        }
        match &mut self.room {
            Room::Fixed(buffer) => {
                let (total, room) = (counts::total(sent), buffer.len());
                require!(
                    total <= room,
                    "{total} elements arrive, but the buffer has room for {room}"
                )?;
                buffer.fill(0..total, write)?;
            }
            Room::Growing(values) => values.fill(sent, write)?,
        }
        if let Lent::ToLearn(counts) = &mut self.counts {
            sent.clone_into(counts);
        }
        Ok(())
    }
}

/// # Parts with counts
///
/// These are the `_ragged` calls for buffers that stay the caller's. Parts follow each other in rank
/// order, so there are no displacements. After these errors, which all ranks get, no buffer has changed:
///
/// - [`Mismatch`](crate::ErrorKind::Mismatch) if known [`Counts`] differ from what is sent.
/// - [`Argument`](crate::ErrorKind::Argument) if counts are not one for each rank or do not add up to
///   their buffer's length, or if the parts that arrive do not fit.
impl Comm {
    /// Cuts `send` by `send_counts` and sends part r to rank r, while `receive` takes a part from
    /// each rank.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// As for [all calls with counts](Comm#parts-with-counts).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (send, send_counts) = (vec![rank; 2 * size], vec![2; size]);
    /// let (mut receive, mut counts) = (Vec::new(), Vec::new());
    /// world.all_to_all_counted(&send, &send_counts, &mut receive, &mut counts)?;
    /// assert_eq!(counts, vec![2; size]);
    /// assert_eq!((receive.len(), receive[0]), (2 * size, 0));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_counted<B, O>(
        &self,
        send: &B,
        send_counts: &[usize],
        receive: &mut O,
        mut receive_counts: impl Counts,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let send = send.lend();
        self.collective(signature!("all_to_all_counted").part(&send), |call| {
            let out = &mut Counted::new(
                call,
                receive.lend_room(),
                receive_counts.lend(),
                0..self.size(),
            )?;
            call.all_to_all_ragged(&send, send_counts, out)
        })
    }

    /// Fills `receive` with all ranks' `send`, whatever their lengths.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// # Errors
    ///
    /// As for [all calls with counts](Comm#parts-with-counts).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let counts = Vec::from_iter(1..=size);
    /// let mut all = vec![0; counts.iter().sum()];
    /// world.all_gather_counted(&vec![rank; rank + 1], &mut all, &counts)?;
    /// assert_eq!(all.last(), Some(&(size - 1)));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_counted<B, O>(
        &self,
        send: &B,
        receive: &mut O,
        mut counts: impl Counts,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        self.gather_with_counts(
            signature!("all_gather_counted"),
            send.lend(),
            receive.lend_room(),
            counts.lend(),
        )
    }

    /// Fills the root's `receive` with all ranks' `send`, whatever their lengths. On the other ranks
    /// `receive` and `counts` may be empty, and counts that are to be filled in end up so.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    ///
    /// # Errors
    ///
    /// As for [all calls with counts](Comm#parts-with-counts).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (mut all, mut counts) = (vec![0; size * size], Vec::<usize>::new());
    /// world.gather_counted(0, &vec![rank; rank + 1], &mut all, &mut counts)?;
    /// if rank == 0 {
    ///     assert_eq!(counts, Vec::from_iter(1..=size));
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_counted<B, O>(
        &self,
        root: usize,
        send: &B,
        receive: &mut O,
        mut counts: impl Counts,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        self.gather_with_counts(
            signature!("gather_counted").root(root),
            send.lend(),
            receive.lend_room(),
            counts.lend(),
        )
    }

    fn gather_with_counts<'a>(
        &self,
        signature: Signature<'_>,
        send: Elements<'_>,
        receive: Room<'a>,
        counts: Lent<'a>,
    ) -> Result<()> {
        self.collective(signature.part(&send), |call| {
            let senders = 0..if call.gets_the_result() { self.size() } else { 0 };
            call.gather_ragged(&send, &mut Counted::new(call, receive, counts, senders)?)
        })
    }

    /// Cuts the root's `send` by `send_counts`, and gives part r to rank r. Returns the length of
    /// this rank's part. On the other ranks `send` and `send_counts` are not used, and may be empty.
    ///
    /// A `count` that is given must be that length, and that of `receive`. With `None` the part goes
    /// to the start of `receive`, which may be longer, or an empty `Vec` that gets its length.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// # Errors
    ///
    /// As for [all calls with counts](Comm#parts-with-counts).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (whole, counts) = (Vec::from_iter(0..2 * size), vec![2; size]);
    /// let mut part = [0; 10];
    /// let len = world.scatter_counted(0, &whole, &counts, &mut part, None)?;
    /// assert_eq!(part[..len], [2 * rank, 2 * rank + 1]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_counted<B, O>(
        &self,
        root: usize,
        send: &B,
        send_counts: &[usize],
        receive: &mut O,
        count: impl Into<Option<usize>>,
    ) -> Result<usize>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (send, count) = (send.lend(), count.into());
        let len = if self.rank() == root { send.len() } else { 0 };
        self.collective(
            signature!("scatter_counted").ragged(send.element(), len).root(root),
            |call| {
                let mut learnt = Spare::default();
                let counts = if count.is_some() {
                    Lent::Known(count.as_slice())
                } else {
                    Lent::ToLearn(&mut learnt)
                };
                call.scatter_ragged(
                    root,
                    &send,
                    send_counts,
                    &mut Counted::new(call, receive.lend_room(), counts, root..root + 1)?,
                )?;
                Ok(count.unwrap_or_else(|| learnt[0]))
            },
        )
    }
}

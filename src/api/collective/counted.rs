//! The ragged collectives on borrowed buffers with counts.

use crate::api::Comm;
use crate::exchange::{Signature, Site};
use crate::types::counts::{self, Destination};
use crate::types::{Buffer, BufferMut, Byte, Error, Result, buffer, error, name, require};

/// How many elements arrive from each rank in a [`_counted`](Comm#parts-with-counts) call.
///
/// - `&counts`, of a slice, an array or a `Vec`, are counts that the caller knows. They must add up
///   to the length of the buffer, and be what the other ranks send.
/// - `&mut counts`, of a `Vec`, is filled in by the call. The parts go to the start of the buffer,
///   which may be longer than they are.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of counts",
    note = "pass `&counts` of `usize` if you know them, or a `&mut Vec<usize>` to learn them"
)]
pub trait Counts: Sealed {}

#[diagnostic::on_unimplemented(message = "`{Self}` cannot be made a list of counts")]
pub trait Sealed {
    fn known(&self) -> Option<&[usize]>;
    fn learn(&mut self, _: &[usize]) {}
}

impl<C: AsRef<[usize]> + ?Sized> Counts for &C {}
impl<C: AsRef<[usize]> + ?Sized> Sealed for &C {
    fn known(&self) -> Option<&[usize]> {
        Some((*self).as_ref())
    }
}

impl Counts for &mut Vec<usize> {}
impl Sealed for &mut Vec<usize> {
    fn known(&self) -> Option<&[usize]> {
        None
    }

    fn learn(&mut self, counts: &[usize]) {
        counts.clone_into(self);
    }
}

/// The count of a scatter's one part.
impl Sealed for &mut Option<usize> {
    fn known(&self) -> Option<&[usize]> {
        self.as_ref().map(std::slice::from_ref)
    }

    fn learn(&mut self, counts: &[usize]) {
        **self = Some(counts[0]);
    }
}

/// A borrowed buffer that takes one part from each rank from `first` on.
struct Counted<'a, O: ?Sized, C> {
    buffer: &'a mut O,
    counts: C,
    first: usize,
    site: Site,
}

impl<O: BufferMut + ?Sized, C: Sealed> Counted<'_, O, C> {
    /// Whether the counts, if they are known, cut the buffer into `parts`.
    fn fits(&self, parts: usize) -> Result<()> {
        let len = buffer::len(self.buffer);
        self.counts.known().map_or(Ok(()), |known| counts::cover("receive", known, parts, len))
    }
}

impl<O: BufferMut + ?Sized, C: Sealed> Destination for Counted<'_, O, C> {
    fn demands(&self) -> Option<(usize, Option<&[usize]>)> {
        Some((buffer::len(self.buffer), self.counts.known()))
    }

    fn fill(
        &mut self,
        sent: &[usize],
        write: impl FnOnce(&mut [Byte]) -> Result<()>,
    ) -> Result<()> {
        let mut pairs = (self.first..).zip(self.counts.known().unwrap_or(sent).iter().zip(sent));
        if let Some((rank, (known, sent))) = pairs.find(|(_, (known, sent))| known != sent) {
            let site = self.site;
            let error = error!(
                Mismatch,
                "{site} expects {known} elements from rank {rank}, which sends {sent}"
            );
            return Err(error.unshared());
        }
        let (total, room) = (counts::total(sent), buffer::len(self.buffer));
        require!(total <= room, "{total} elements arrive, but the buffer has room for {room}")
            .map_err(Error::unshared)?;
        buffer::fill(self.buffer, 0..total, write)?;
        self.counts.learn(sent);
        Ok(())
    }
}

/// # Parts with counts
///
/// These are the `_ragged` calls for buffers that stay the caller's. Parts follow each other in rank
/// order, so there are no displacements. [`Counts`] that differ from what is sent, or parts that do
/// not fit, are an error on all ranks, and no buffer changes.
impl Comm {
    /// Cuts `send` by `send_counts` and sends part r to rank r, while `receive` takes a part from
    /// each rank.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let (send, send_counts) = (vec![0.5; 3], vec![1, 2]);
    /// let (mut receive, mut counts) = (vec![0.0; 100], Vec::new());
    /// world.all_to_all_counted(&send, &send_counts, &mut receive, &mut counts)?;
    ///
    /// receive.truncate(counts.iter().sum());
    /// world.all_to_all_counted(&send, &send_counts, &mut receive, &counts)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_counted<B, O>(
        &self,
        send: &B,
        send_counts: &[usize],
        receive: &mut O,
        receive_counts: impl Counts,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (len, size) = (buffer::len(send), self.size());
        let signature = Signature::new(name!("all_to_all_counted")).ragged::<B::Element>(len);
        let out = &mut Counted {
            buffer: receive,
            counts: receive_counts,
            first: 0,
            site: signature.site,
        };
        let valid = counts::cover("send", send_counts, size, len).and_then(|()| out.fits(size));
        self.collective(signature, Ok(()), |call| {
            valid.map_err(Error::unshared)?;
            buffer::all_values(send, |values| call.all_to_all_ragged((values, send_counts), out))
        })
    }

    /// Fills `receive` with all ranks' `send`, whatever their lengths.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Allgatherv`.
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_counted<B, O>(
        &self,
        send: &B,
        receive: &mut O,
        counts: impl Counts,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let len = buffer::len(send);
        let signature = Signature::new(name!("all_gather_counted")).ragged::<B::Element>(len);
        let out = &mut Counted { buffer: receive, counts, first: 0, site: signature.site };
        let valid = out.fits(self.size());
        self.collective(signature, Ok(()), |call| {
            valid.map_err(Error::unshared)?;
            buffer::all_values(send, |part| call.gather_ragged(None, part, out))
        })
    }

    /// Fills the root's `receive` with all ranks' `send`, whatever their lengths. On the other ranks
    /// `receive` and `counts` may be empty, and counts that are to be filled in end up so.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_counted<B, O>(
        &self,
        root: usize,
        send: &B,
        receive: &mut O,
        counts: impl Counts,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let len = buffer::len(send);
        let signature = Signature::new(name!("gather_counted")).ragged::<B::Element>(len);
        let out = &mut Counted { buffer: receive, counts, first: 0, site: signature.site };
        let valid = if self.rank() == root { out.fits(self.size()) } else { Ok(()) };
        self.collective(signature.root(root), self.has("root", root), |call| {
            valid.map_err(Error::unshared)?;
            buffer::all_values(send, |part| call.gather_ragged(Some(root), part, out))
        })
    }

    /// Cuts the root's `send` by `send_counts`, and gives part r to rank r. Returns the length of
    /// this rank's part. On the other ranks `send` and `send_counts` are not used, and may be empty.
    ///
    /// A `count` that is given must be that length, and that of `receive`. With `None` the part goes
    /// to the start of `receive`, which may be longer.
    ///
    /// Collective: the root and the element type must match.
    ///
    /// In C: `MPI_Scatterv`.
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
        let (is_root, mut count) = (self.rank() == root, count.into());
        let len = if is_root { buffer::len(send) } else { 0 };
        let signature = Signature::new(name!("scatter_counted")).ragged::<B::Element>(len);
        let out =
            &mut Counted { buffer: receive, counts: &mut count, first: root, site: signature.site };
        self.collective(signature.root(root), self.has("root", root), |call| {
            out.fits(1).map_err(Error::unshared)?;
            if !is_root {
                return call.scatter_ragged::<B::Element>(root, (&[], &[]), out);
            }
            counts::cover("send", send_counts, self.size(), len).map_err(Error::unshared)?;
            buffer::all_values(send, |values| call.scatter_ragged(root, (values, send_counts), out))
        })?;
        Ok(count.expect("the call has learnt it"))
    }
}

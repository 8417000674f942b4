//! Blocking messages between two ranks.

use super::tag::Tag;
use crate::api::Comm;
use crate::exchange::{Signature, Site, signature, site};
use crate::runtime::{ANY_TAG, Address, Call, Found, SendMode};
use crate::types::{Buffer, BufferMut, Datatype, Element, Elements, Result};

/// Where a message comes from, and how long it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The rank that sent it.
    pub source: usize,
    /// The number of elements in it.
    pub len: usize,
    /// Its tag.
    pub tag: usize,
}

impl Envelope {
    fn of(found: &Found, len: usize) -> Self {
        Self { source: found.source(), len, tag: found.header.key.tag as usize }
    }

    /// What a probe for `sought` says of the message that it has `found`.
    fn probed(element: Element, sought: Address, found: &Found) -> Result<Self> {
        let len = match found.len_as(element) {
            Err(_) if sought.tag == ANY_TAG => found.bytes.checked_div(element.size()).unwrap_or(0),
            len => len?,
        };
        Ok(Self::of(found, len))
    }
}

/// # Messages
///
/// One rank sends, and one receives. A [`Tag`] tells messages between the same two ranks apart.
impl Comm {
    /// Sends `buf` to `dest`. A long message may wait until `dest` receives it, or waits in any call
    /// itself. So two ranks can send to each other first, although
    /// [`send_receive`](Self::send_receive) spares them a copy.
    ///
    /// Not collective. Messages with the same ranks and tag arrive in order. One to this rank itself
    /// is copied, and never waits.
    ///
    /// In C: `MPI_Send`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send(next, 0, &[rank, 7])?;
    /// assert_eq!(world.receive::<usize>(previous, 0)?, [previous, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Send")]
    #[track_caller]
    pub fn send<B: Buffer + ?Sized>(&self, dest: usize, tag: impl Tag, buf: &B) -> Result<()> {
        self.send_as(site!("send"), dest, tag.widen(), buf.lend(), SendMode::Standard)
    }

    /// As [`send`](Self::send), but returns only once `dest` has begun to receive the message. One to
    /// this rank itself needs a receive that has been started. Not collective.
    ///
    /// In C: `MPI_Ssend`.
    ///
    /// # Errors
    ///
    /// Only [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let request = world.start_receive(previous, 0, vec![0_usize])?;
    /// world.send_synchronous(next, 0, &[rank])?;
    /// assert_eq!(request.wait()?, [previous]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Ssend")]
    #[track_caller]
    pub fn send_synchronous<B>(&self, dest: usize, tag: impl Tag, buf: &B) -> Result<()>
    where
        B: Buffer + ?Sized,
    {
        self.send_as(
            site!("send_synchronous"),
            dest,
            tag.widen(),
            buf.lend(),
            SendMode::Synchronous,
        )
    }

    pub(crate) fn send_as(
        &self,
        site: Site,
        dest: usize,
        tag: Option<i128>,
        buf: Elements<'_>,
        mode: SendMode,
    ) -> Result<()> {
        self.message(Signature::new(site).part(&buf), |call| {
            call.send(call.address("destination", dest, tag)?, &buf, mode, || Ok(()))
        })
    }

    /// Receives the next message from `source` with this tag, whatever its length. Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) if the message has another type. It is used up. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send(next, 0, &vec![1.5_f64; rank + 1])?;
    /// let values: Vec<f64> = world.receive(previous, 0)?;
    /// assert_eq!(values.len(), previous + 1);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive<T: Datatype>(&self, source: usize, tag: impl Tag) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.receive_ragged_into(source, tag, &mut values)?;
        Ok(values)
    }

    /// As [`receive`](Self::receive), from whichever rank comes first. Returns the values and that
    /// rank. Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// As for [`receive`](Self::receive).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// world.send(next, 0, &[rank, 7])?;
    /// let (values, source) = world.receive_any::<usize>(0)?;
    /// assert_eq!(values, [source, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_any<T: Datatype>(&self, tag: impl Tag) -> Result<(Vec<T>, usize)> {
        let mut values = Vec::new();
        let source = self.receive_ragged_into(None, tag, &mut values)?;
        Ok((values, source))
    }

    /// As [`receive`](Self::receive), and says where the message came from. A `source` of `None` means
    /// any rank, and the tag may be [`AnyTag`](crate::AnyTag). Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// As for [`receive`](Self::receive).
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::AnyTag;
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send(next, 5, &[rank, 7])?;
    /// let (values, envelope) = world.receive_with_envelope::<usize>(None, AnyTag)?;
    /// assert_eq!((envelope.source, envelope.tag, values.len()), (previous, 5, 2));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_with_envelope<T: Datatype>(
        &self,
        source: impl Into<Option<usize>>,
        tag: impl Tag,
    ) -> Result<(Vec<T>, Envelope)> {
        let mut values = Vec::new();
        let envelope = self.receive_as(signature!("receive"), source.into(), tag, &mut values)?;
        Ok((values, envelope))
    }

    /// As [`receive`](Self::receive), reusing the memory of `out`. A `source` of `None` means any
    /// rank. Returns the sender. Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// As for [`receive`](Self::receive).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// world.send(next, 0, &[rank, 7])?;
    /// let mut values = Vec::<usize>::new();
    /// let source = world.receive_ragged_into(None, 0, &mut values)?;
    /// assert_eq!(values, [source, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_ragged_into<T: Datatype>(
        &self,
        source: impl Into<Option<usize>>,
        tag: impl Tag,
        out: &mut Vec<T>,
    ) -> Result<usize> {
        Ok(self.receive_as(signature!("receive"), source.into(), tag, out)?.source)
    }

    pub(crate) fn receive_as<T: Datatype>(
        &self,
        signature: Signature<'_>,
        source: Option<usize>,
        tag: impl Tag,
        out: &mut Vec<T>,
    ) -> Result<Envelope> {
        let found = self.message(signature, |call| {
            call.receive(call.sought(source, tag.widen())?, Element::of::<T>(), out)
        })?;
        Ok(Envelope::of(&found, out.len()))
    }

    /// Receives a message with the type and the length of `out`, and with its shape if both have
    /// several axes that are longer than 1. Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) for any other message. It is used up, and `out` stays as it is.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send(next, 0, &[rank, 7])?;
    /// let mut values = [0_usize; 2];
    /// world.receive_into(previous, 0, &mut values)?;
    /// assert_eq!(values, [previous, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_into<B: BufferMut + ?Sized>(
        &self,
        source: usize,
        tag: impl Tag,
        out: &mut B,
    ) -> Result<()> {
        let mut out = out.lend_mut();
        self.message(signature!("receive_into").part(&out), |call| {
            call.receive_into(call.sought(Some(source), tag.widen())?, &mut out)
        })
    }

    /// Sends `buf` to `dest` while it receives a message of any length from `source`, so that a
    /// ring of ranks cannot deadlock. Not collective.
    ///
    /// In C: `MPI_Sendrecv`.
    ///
    /// # Errors
    ///
    /// As for [`receive`](Self::receive).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let received = world.send_receive(next, previous, 0, &[rank])?;
    /// assert_eq!(received, [previous]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Sendrecv")]
    #[track_caller]
    pub fn send_receive<B: Buffer + ?Sized>(
        &self,
        dest: usize,
        source: usize,
        tag: impl Tag,
        buf: &B,
    ) -> Result<Vec<B::Element>> {
        let mut values = Vec::new();
        let receive = &mut |call: &Call<'_>, from| {
            call.receive(from, Element::of::<B::Element>(), &mut values).map(drop)
        };
        self.send_while(dest, source, tag.widen(), buf.lend(), receive)?;
        Ok(values)
    }

    /// As [`send_receive`](Self::send_receive), for a message that is exactly as long as `out`.
    /// Not collective.
    ///
    /// In C: `MPI_Sendrecv`.
    ///
    /// # Errors
    ///
    /// As for [`receive_into`](Self::receive_into).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let mut received = [0_usize];
    /// world.send_receive_into(next, previous, 0, &[rank], &mut received)?;
    /// assert_eq!(received, [previous]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Sendrecv")]
    #[track_caller]
    pub fn send_receive_into<B, O>(
        &self,
        dest: usize,
        source: usize,
        tag: impl Tag,
        buf: &B,
        out: &mut O,
    ) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut + ?Sized,
    {
        self.send_while(dest, source, tag.widen(), buf.lend(), &mut |call, from| {
            call.receive_into(from, &mut out.lend_mut())
        })
    }

    #[track_caller]
    fn send_while(
        &self,
        dest: usize,
        source: usize,
        tag: Option<i128>,
        buf: Elements<'_>,
        receive: &mut dyn FnMut(&Call<'_>, Address) -> Result<()>,
    ) -> Result<()> {
        self.message(signature!("send_receive").part(&buf), |call| {
            let to = call.address("destination", dest, tag)?;
            let from = call.address("source", source, tag)?;
            call.send(to, &buf, SendMode::Standard, || receive(call, from))
        })
    }

    /// Waits for a message of `T`, and leaves it to be received. A `source` of `None` means any
    /// rank. Not collective.
    ///
    /// With [`AnyTag`](crate::AnyTag) a message of another type is no error, so that its tag can say
    /// what to receive. The length then counts the `T`s that its bytes would fill.
    ///
    /// In C: `MPI_Probe`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) if the message has another type, unless the tag is `AnyTag`. It
    /// stays to be received. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// world.send(next, 0, &[rank, 7])?;
    /// let envelope = world.probe::<usize>(None, 0)?;
    /// let mut values = vec![0_usize; envelope.len];
    /// world.receive_into(envelope.source, 0, &mut values)?;
    /// assert_eq!(values, [envelope.source, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Probe")]
    #[track_caller]
    pub fn probe<T: Datatype>(
        &self,
        source: impl Into<Option<usize>>,
        tag: impl Tag,
    ) -> Result<Envelope> {
        let source = source.into();
        self.message(signature!("probe"), |call| {
            let from = call.sought(source, tag.widen())?;
            Envelope::probed(Element::of::<T>(), from, &call.probe(from))
        })
    }

    /// As [`probe`](Self::probe), but returns `None` at once if no message has arrived. Not collective.
    ///
    /// In C: `MPI_Iprobe`.
    ///
    /// # Errors
    ///
    /// As for [`probe`](Self::probe).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send(next, 0, &[rank, 7])?;
    /// while world.try_probe::<usize>(previous, 0)?.is_none() {
    ///     // Do other work.
    /// }
    /// assert_eq!(world.receive::<usize>(previous, 0)?, [previous, 7]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Iprobe")]
    #[track_caller]
    pub fn try_probe<T: Datatype>(
        &self,
        source: impl Into<Option<usize>>,
        tag: impl Tag,
    ) -> Result<Option<Envelope>> {
        let source = source.into();
        self.message(signature!("try_probe"), |call| {
            let from = call.sought(source, tag.widen())?;
            let Some(found) = call.try_probe(from) else {
                self.runtime.serve();
                return Ok(None);
            };
            Envelope::probed(Element::of::<T>(), from, &found).map(Some)
        })
    }
}

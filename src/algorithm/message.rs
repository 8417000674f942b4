//! Blocking point-to-point messages.
//!
//! A message is one MPI message of bytes. On a framed channel it is a header and then pieces.

use std::any::type_name;
use std::slice;
use std::time::Instant;

use super::exchange::BURST;
use crate::base::error::{Result, error};
use crate::check::message_header::Header;
use crate::data::bytes::{self, Byte};
use crate::data::datatype::Datatype;
use crate::data::pieces::pieces;
use crate::data::scratch::Scratch;
use crate::profile::Path;
use crate::runtime::Awaited;
use crate::runtime::call::Call;
use crate::sys::{self, MpiCall, Peer, library};

/// Below this many bytes, a receive that is safe for any message costs less than a probe does.
const SHORT: usize = 4000;

/// A message that waits to be received.
pub(crate) struct Arrival {
    pub(crate) source: usize,
    bytes: usize,
    header: Option<Header>,
}

impl Arrival {
    /// The number of elements, if the message can be read as `T`.
    #[inline]
    pub(crate) fn len<T: Datatype>(&self) -> Result<usize> {
        let Self { source, bytes, .. } = *self;
        let len = bytes.checked_div(size_of::<T>()).unwrap_or(0);
        match &self.header {
            Some(sent) if size_of::<T>() == 0 => {
                sent.fits(&Header::new::<T>(sent.len), source).map(|()| sent.len)
            }
            Some(sent) => sent.fits(&Header::new::<T>(len), source).map(|()| len),
            None if len * size_of::<T>() == bytes => Ok(len),
            None => Err(error!(
                Data,
                "rank {source} sent {bytes} bytes, which is no whole number of {} of {} bytes",
                type_name::<T>(),
                size_of::<T>()
            )),
        }
    }
}

impl Call<'_> {
    #[inline(always)]
    fn step(&self, step: MpiCall<'_>) -> Result<()> {
        let mut wait = self.wait();
        sys::run_one(&self.comm.raw, step, |peer| wait.idle(Awaited::Step(peer)))
    }

    fn steps<'s, R>(
        &'s self,
        steps: impl Iterator<Item = MpiCall<'s>>,
        meanwhile: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let (mut wait, steps) = (self.wait(), steps.map(|step| (&self.comm.raw, step)));
        sys::run_all(steps, meanwhile, |peer| wait.idle(Awaited::Step(peer)))
    }

    #[inline(always)]
    pub(crate) fn send<T: Datatype>(&self, dest: usize, tag: usize, values: &[T]) -> Result<()> {
        self.path.set(Path::Mpi);
        let (data, send) =
            (bytes::of(values), |data| MpiCall::Send { dest, tag, data, synchronous: false });
        if !self.comm.framed {
            return self.step(send(data));
        }
        let (header, frame) = (Header::new::<T>(values.len()), self.comm.frame());
        self.step(MpiCall::Send { dest, tag, data: bytes::of_one(&header), synchronous: false })?;
        pieces(data.len(), frame.saturating_mul(BURST)).try_for_each(|burst| {
            let data = &data[burst];
            self.steps(pieces(data.len(), frame).map(|piece| send(&data[piece])), || Ok(()))
        })
    }

    /// Sends while `meanwhile` runs, so that two ranks can send to each other.
    #[inline]
    pub(crate) fn send_while<T: Datatype, R>(
        &self,
        dest: usize,
        tag: usize,
        values: &[T],
        meanwhile: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let header = self.comm.framed.then(|| Header::new::<T>(values.len()));
        let data = bytes::of(values);
        let pieces = pieces(data.len(), self.comm.frame()).map(|piece| &data[piece]);
        let messages = header.iter().map(bytes::of_one).chain(pieces);
        self.steps(
            messages.map(|data| MpiCall::Send { dest, tag, data, synchronous: false }),
            meanwhile,
        )
    }

    /// The next message from `source`, or from any rank, if one has arrived. It stays to be received.
    #[inline]
    pub(crate) fn try_probe(&self, source: Option<usize>, tag: usize) -> Result<Option<Arrival>> {
        self.path.set(Path::Mpi);
        let state = self.comm;
        if !state.framed {
            self.runtime.requests.borrow_mut().make_way_for_receive(state, source, tag);
            let found = state.raw.probe(source, tag)?;
            return Ok(found.map(|(source, bytes)| Arrival { source, bytes, header: None }));
        }
        let arrival =
            |source, header: Header| Arrival { source, bytes: header.bytes, header: Some(header) };
        let wanted =
            |entry: &&(usize, usize, Header)| source.is_none_or(|s| s == entry.0) && entry.1 == tag;
        if let Some(&(source, _, header)) = state.opened.borrow().iter().find(wanted) {
            return Ok(Some(arrival(source, header)));
        }
        let Some((source, _)) = state.raw.probe(source, tag)? else { return Ok(None) };
        let mut header: Header = bytes::blank();
        bytes::overwrite(slice::from_mut(&mut header), |data| {
            self.step(MpiCall::ReceiveGuarded { source, tag, data })
        })?;
        state.opened.borrow_mut().push((source, tag, header.genuine(source)?));
        Ok(Some(arrival(source, header)))
    }

    #[inline]
    pub(crate) fn probe(&self, source: Option<usize>, tag: usize) -> Result<Arrival> {
        let awaited =
            source.map_or(Awaited::AnySource, |source| Awaited::Step(Peer::Source(source)));
        let (mut wait, start) = (self.wait(), self.comm.settings.profile.then(Instant::now));
        loop {
            if let Some(arrival) = self.try_probe(source, tag)? {
                if let Some(start) = start {
                    self.waited.set((start.elapsed(), Some(arrival.source)));
                }
                return Ok(arrival);
            }
            wait.idle(awaited);
        }
    }

    /// Receives a message of any length into `values`. Returns its sender.
    #[inline]
    pub(crate) fn receive<T: Datatype>(
        &self,
        source: Option<usize>,
        tag: usize,
        values: &mut Vec<T>,
    ) -> Result<usize> {
        let arrival = self.probe(source, tag)?;
        if self.comm.settings.profile {
            self.comm.job.recorder.received.set(arrival.bytes);
        }
        match arrival.len::<T>() {
            // Each step checks that it got all of its bytes.
            Ok(len) => bytes::refill(values, len, |data| self.take(&arrival, tag, data))?,
            Err(error) => return self.discard(&arrival, tag).and(Err(error)),
        }
        Ok(arrival.source)
    }

    /// Receives a message of exactly `len` elements of `T` into `data`.
    #[inline(always)]
    pub(crate) fn receive_exact<T: Datatype>(
        &self,
        source: usize,
        tag: usize,
        len: usize,
        data: &mut [Byte],
    ) -> Result<()> {
        let state = self.comm;
        let blind = !library::built().should_probe(data.len(), SHORT);
        if blind && !state.framed && !state.settings.profile {
            self.runtime.requests.borrow_mut().make_way_for_receive(state, Some(source), tag);
            return self.step(MpiCall::ReceiveGuarded { source, tag, data });
        }
        let arrival = self.probe(Some(source), tag)?;
        let fits = match arrival.header {
            Some(header) => header.fits(&Header::new::<T>(len), source),
            None if arrival.bytes == data.len() => Ok(()),
            None => Err(error!(
                Data,
                "rank {source} sent {} bytes, which does not fit {len} × {}",
                arrival.bytes,
                type_name::<T>()
            )),
        };
        match fits {
            Ok(()) => self.take(&arrival, tag, data),
            Err(error) => self.discard(&arrival, tag).and(Err(error)),
        }
    }

    #[inline]
    fn take(&self, arrival: &Arrival, tag: usize, data: &mut [Byte]) -> Result<()> {
        let (source, frame) = (arrival.source, self.comm.frame());
        if arrival.header.is_some() {
            self.comm.take_opened(source, tag);
        }
        if data.len() <= frame {
            return self.step(MpiCall::Receive { source, tag, data });
        }
        data.chunks_mut(frame.saturating_mul(BURST)).try_for_each(|burst| {
            self.steps(
                burst.chunks_mut(frame).map(|data| MpiCall::Receive { source, tag, data }),
                || Ok(()),
            )
        })
    }

    /// Takes in a message that does not fit, so that its sender and later messages go on.
    #[cold]
    fn discard(&self, arrival: &Arrival, tag: usize) -> Result<()> {
        self.take(arrival, tag, &mut Scratch::new(arrival.bytes))
    }
}

//! Sends and receives that have been started.
//!
//! The endpoint owns their buffers until they are over. So forgetting or dropping a request frees
//! nothing that MPI still uses, and waits for nobody.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use super::arrivals::{Arrival, Body, Claim};
use super::header::Notice;
use super::transfer::{Direction, Memory, Owner, Transfer};
use super::wire::THOROUGH_LOOK;
use super::{AT_A_TIME, Contents, Destination, EAGER, Endpoint, Found, Header, Key, Source, State};
use crate::sys::life;
use crate::types::{Byte, Owned, Result, Text, bytes, copy};

/// A sender that reads no packets looks for a [`Notice::Throttle`] after so many bytes.
const LOOK_FOR_NOTICES_AFTER: usize = 4 << 20;
/// How long a rank waits for [`Notice::Understood`]. A sender that is silent for longer is outside
/// rankwise, and looks for the notice before it gives MPI its next long message.
const CONFIRMATION_TIME: Duration = Duration::from_millis(20);
/// MPI may need many calls to fetch a packet that has come: Open MPI can read its sockets in only one of 8.
const THOROUGH_LOOKS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendMode {
    Standard,
    /// The send ends only once a receive has matched it.
    Synchronous,
}

pub(super) struct Request {
    /// A rank of the job.
    peer: usize,
    data: Owned,
    stage: Stage,
    outcome: Result<()>,
    /// Whether nobody will ask for the outcome, so that the request is freed once it is over.
    is_released: bool,
}

#[derive(Clone, Copy)]
enum Stage {
    /// A receive that no message has matched.
    Posted {
        key: Key,
        room: Contents,
    },
    /// This transfer ends it.
    Moving(usize),
    /// A short send, which needs MPI to be done with the packets to its peer.
    Leaving,
    Over,
}

impl State {
    #[inline]
    fn add(&mut self, peer: usize, data: Owned, stage: Stage) -> usize {
        self.requests.insert(Request { peer, data, stage, outcome: Ok(()), is_released: false })
    }

    /// Whether the message that has matched a posted receive fits it. If not, that is its outcome.
    #[inline]
    fn check(&mut self, index: usize, found: &Found) -> bool {
        let Request { stage, data, outcome, .. } = &mut self.requests[index];
        let Stage::Posted { room, .. } = stage else { unreachable!("it was posted") };
        *outcome = found.fits(room, data.span().1);
        outcome.is_ok()
    }

    #[inline]
    pub(super) fn deliver_short(&mut self, index: usize, found: &Found, payload: &[Byte]) {
        if self.check(index, found) {
            copy(self.requests[index].data.bytes(), payload);
        }
        self.requests[index].stage = Stage::Over;
    }

    /// Gives a message to a receive that has been taken out of `posted`.
    pub(super) fn deliver(&mut self, index: usize, arrival: Arrival) {
        let found = arrival.found;
        let owner = Owner::Request(index);
        let fits = self.check(index, &found);
        let data = &mut self.requests[index].data;
        let transfer = match &arrival.body {
            &Body::AtSender(offer) if fits => {
                let memory = Memory::Lent(data.span().0);
                // SAFETY: the buffer is a receive's, and has the offer's bytes. The request keeps it
                // for as long as it is `Moving`. The arrival is used up here.
                Some(unsafe { self.accept(found.peer, offer, Direction::Receive, memory, owner) })
            }
            Body::Here(sent) if fits => {
                copy(data.bytes(), sent);
                self.discard(arrival, owner)
            }
            // What is being taken in is copied to the buffer in the end, if it fits.
            _ => self.discard(arrival, owner),
        };
        self.requests[index].stage = transfer.map_or(Stage::Over, Stage::Moving);
    }

    #[inline]
    pub(super) fn advance_transfers(&mut self) {
        while let Some(transfer) = self.transfers.poll_in_turn() {
            self.conclude(transfer);
        }
    }

    fn conclude(&mut self, Transfer { owner, direction, memory, .. }: Transfer) {
        self.counts.ended += 1;
        let own = match memory {
            Memory::Own(own) => own,
            Memory::Lent(_) => Vec::new(),
        };
        match owner {
            Owner::Arrival(index) => return self.arrivals.set_body(index, Body::Here(own)),
            Owner::Request(index) if self.requests[index].is_released => {
                self.requests.remove(index);
            }
            Owner::Request(index) => {
                let request = &mut self.requests[index];
                if direction == Direction::Receive && !own.is_empty() && request.outcome.is_ok() {
                    copy(request.data.bytes(), &own);
                }
                request.stage = Stage::Over;
            }
            Owner::Nobody if direction == Direction::Send => self.left_bytes -= own.len(),
            Owner::Nobody => {}
        }
        self.pool.keep(own);
    }
}

impl Endpoint {
    /// Sends `data` and returns true, if it can go into a ring and no earlier packet needs this rank's
    /// calls. The send is then over.
    #[inline]
    pub(crate) fn send_at_once(
        &mut self,
        to: &Destination,
        contents: &Contents,
        data: &[Byte],
    ) -> bool {
        self.introduce(to, contents);
        let is_sent = self.has_sent_all_to(to.peer)
            && !self.is_throttled(to.peer, data.len())
            && self.wire.write_to_the_ring(to, Header::new(to.key, contents), [&[], data]);
        self.state.counts.begun += u64::from(is_sent);
        is_sent
    }

    #[inline]
    fn introduce(&mut self, to: &Destination, contents: &Contents) {
        let fingerprint = contents.fingerprint;
        let named = (to.peer, fingerprint);
        if let Some(name) = contents.name
            && self.last_named.replace(named) != Some(named)
            && self.named.insert(named)
        {
            let notice = Notice::TypeName { fingerprint, name: Text::new(name()) };
            self.notify(to.peer, &notice, to.may_use_a_ring);
        }
    }

    #[inline]
    fn is_throttled(&mut self, peer: usize, bytes: usize) -> bool {
        if bytes <= EAGER {
            return false;
        }
        if self.sent_unheard > LOOK_FOR_NOTICES_AFTER {
            // No transfer moves here: a receive could copy all its data while the peer waits for this send.
            self.read_up_to(AT_A_TIME);
        }
        self.sent_unheard += bytes;
        self.state.throttled_by.contains(&peer)
    }

    /// Starts to send `data`, and returns the index of the request.
    #[inline]
    pub(crate) fn start_send(
        &mut self,
        to: &Destination,
        contents: &Contents,
        data: Owned,
        mode: SendMode,
    ) -> Result<usize> {
        self.introduce(to, contents);
        let (header, sent) = (Header::new(to.key, contents), data.read());
        match mode {
            SendMode::Standard if to.peer == self.state.rank => {
                self.state.arrive(to.peer, &header, sent, &mut Claim::default())?;
            }
            SendMode::Standard if self.send_at_once(to, contents, sent) => {}
            SendMode::Standard
                if self.wire.is_short(to, sent.len())
                    && !self.is_throttled(to.peer, sent.len()) =>
            {
                self.post(to, header, [&[], sent]);
            }
            _ => return self.start_long_send(to, contents, data, mode),
        }
        Ok(self.state.add(to.peer, data, Stage::Leaving))
    }

    /// Reads the notice of `peer` that it may block, if that has stopped waiting for an answer.
    fn look_for_a_warning(&mut self, peer: usize) {
        self.read_up_to(AT_A_TIME);
        // A notice that has come since the last thorough look is recent, so its rank still reads headers.
        let is_recent = |look: Instant| look.elapsed() < CONFIRMATION_TIME / 4;
        if self.wire.has_a_ring_from(peer) || self.last_thorough_look.is_some_and(is_recent) {
            return;
        }
        self.last_thorough_look = Some(Instant::now());
        self.wire.thorough_calls = THOROUGH_LOOKS * THOROUGH_LOOK;
        self.read_up_to(THOROUGH_LOOKS * AT_A_TIME);
    }

    fn start_long_send(
        &mut self,
        to: &Destination,
        contents: &Contents,
        data: Owned,
        mode: SendMode,
    ) -> Result<usize> {
        self.look_for_a_warning(to.peer);
        let state = &mut self.state;
        let (start, len) = data.span();
        let is_synchronous = mode == SendMode::Synchronous;
        let may_block =
            state.transfers.is_beside_other_code || state.blocking_peers.contains(&to.peer);
        let memory = if may_block && !is_synchronous {
            Memory::Own(state.pool.copy_of(data.read())?)
        } else {
            Memory::Lent(start)
        };
        let offer =
            state.transfers.offer(len, to.cap, is_synchronous, self.wire.is_connected(to.peer))?;
        let key = Key { tag: to.key.tag | Header::LONG, ..to.key };
        self.post(to, Header::new(key, contents), [bytes::of_one(&offer), &[]]);
        let index = self.state.add(to.peer, data, Stage::Moving(offer.tag));
        let owner = Owner::Request(index);
        // SAFETY: the buffer has the offer's bytes. The request keeps it for as long as it is `Moving`,
        // which it stops being early only if the transfer has a copy.
        unsafe { self.state.transfers.start(to.peer, offer, Direction::Send, memory, owner) };
        Ok(index)
    }

    /// Starts to receive into `data`, which has `room` for one kind of message, from one source with
    /// one tag. Returns the index of the request. `data` must be writable.
    #[inline]
    pub(crate) fn start_receive(&mut self, from: &Source, room: &Contents, data: Owned) -> usize {
        let peer = from.peer.expect("a started receive has one source");
        let key = from.key;
        let index = self.state.add(peer, data, Stage::Posted { key, room: *room });
        if let Some(arrival) = self.state.arrivals.first(&key) {
            let arrival = self.state.remove_arrival(arrival);
            self.state.deliver(index, arrival);
            self.send_notices();
        } else {
            self.state.posted.push(key, index);
            if self.state.transfers.is_beside_other_code {
                self.warn_of_blocking(peer);
            }
        }
        index
    }

    /// Tells `peer`, once, that its sends must not wait for this rank to read their headers.
    fn warn_of_blocking(&mut self, peer: usize) {
        if peer == self.state.rank || !self.state.warned_peers.insert(peer) {
            return;
        }
        self.notify(peer, &Notice::MayBlock, true);
        // This also reads the header of a send that the peer has begun without knowing.
        let start = Instant::now();
        while !self.state.confirmed_by.contains(&peer) && start.elapsed() < CONFIRMATION_TIME {
            self.progress();
            std::thread::yield_now();
        }
    }

    /// Prepares for other code that blocks this rank in MPI, where it reads no packets.
    pub(crate) fn expect_other_code(&mut self) {
        if self.state.transfers.is_beside_other_code {
            return;
        }
        self.state.transfers.expect_other_code();
        self.progress();
        let requests = self.state.requests.iter().map(|(_, request)| request);
        let posted = requests.filter(|it| matches!(it.stage, Stage::Posted { .. }));
        for peer in Vec::from_iter(posted.map(|request| request.peer)) {
            self.warn_of_blocking(peer);
        }
    }

    /// Whether a request is over. It looks about `tries` times.
    #[inline]
    pub(crate) fn test(&mut self, index: usize, tries: u32) -> bool {
        let peer = self.state.requests[index].peer;
        self.is_over(index)
            || self.listen(Some(peer), tries, &mut Claim::default(), |this, _| this.is_over(index))
    }

    #[inline]
    fn is_over(&mut self, index: usize) -> bool {
        let Request { peer, stage, .. } = self.state.requests[index];
        match stage {
            Stage::Over | Stage::Posted { .. } => {}
            Stage::Leaving => {
                if self.has_sent_all_to(peer)
                    || (self.state.blocking_peers.contains(&peer)
                        && std::mem::take(&mut self.leaves_copies))
                {
                    self.state.requests[index].stage = Stage::Over;
                }
            }
            Stage::Moving(transfer) => self.move_on(index, transfer),
        }
        matches!(self.state.requests[index].stage, Stage::Over)
    }

    fn move_on(&mut self, index: usize, transfer: usize) {
        if let Some(transfer) = self.state.transfers.poll(transfer) {
            return self.state.conclude(transfer);
        }
        let State { requests, transfers, pool, blocking_peers, left_bytes, .. } = &mut self.state;
        let (request, transfer) = (&mut requests[index], transfers.get_mut(transfer));
        if transfer.direction != Direction::Send || !blocking_peers.contains(&request.peer) {
            return;
        }
        match &transfer.memory {
            Memory::Own(copy) if std::mem::take(&mut self.leaves_copies) => {
                *left_bytes += copy.len();
                transfer.owner = Owner::Nobody;
                request.stage = Stage::Over;
            }
            Memory::Lent(_) if transfer.place.is_none() => {
                let copy = pool.copy_of(request.data.read());
                transfer.memory = Memory::Own(copy.unwrap_or_else(|why| life::fail(why)));
            }
            _ => {}
        }
    }

    /// Hands back the buffer and the outcome of a request that is over, and frees it.
    #[inline]
    pub(crate) fn complete(&mut self, index: usize) -> (Owned, Result<()>) {
        assert!(matches!(self.state.requests[index].stage, Stage::Over));
        let Request { data, outcome, .. } = self.state.requests.remove(index);
        (data, outcome)
    }

    /// Ends a receive and leaves its buffer as it is, unless its message has come.
    pub(crate) fn withdraw(&mut self, index: usize) {
        if self.is_posted(index) {
            self.progress();
        }
        let request = &mut self.state.requests[index];
        if let Stage::Posted { key, .. } = request.stage {
            self.state.posted.remove(&key, index);
            request.stage = Stage::Over;
        }
    }

    /// Whether it is a receive that no message has matched.
    pub(crate) fn is_posted(&self, index: usize) -> bool {
        matches!(self.state.requests[index].stage, Stage::Posted { .. })
    }

    /// Lets go of a request. A receive that no message has matched is withdrawn, and all else goes on.
    /// Its buffer must not be borrowed.
    pub(crate) fn release(&mut self, index: usize) {
        self.withdraw(index);
        let request = &mut self.state.requests[index];
        if let Stage::Moving(_) = request.stage {
            request.is_released = true;
        } else {
            self.state.requests.remove(index);
        }
    }
}

//! Matches messages as they come, and keeps those that no receive has asked for yet.
#![allow(unsafe_code)]

use rustc_hash::FxHashSet;
use slab::Slab;

use super::header::{Notice, Offer, Origin};
use super::transfer::{Direction, Memory, Owner};
use super::{
    ANY, EAGER, Endpoint, Found, Header, Key, Queues, Source, State, WAVES, library_context,
    user_context,
};
use crate::sys::life;
use crate::types::{Byte, Result, bytes};

/// The bytes of unreceived messages that a rank holds before the senders of long ones have to wait. Only
/// a job in which no rank could go on otherwise gets more. Short ones never wait, as in MPI.
pub(super) const ALLOWANCE: usize = 32 << 20;
/// How many messages that were never received are remembered for reports.
const REMEMBERED: usize = 4;

pub(super) enum Body {
    Here(Vec<Byte>),
    AtSender(Offer),
    /// This transfer is taking it in.
    Coming(usize),
}

pub(super) struct Arrival {
    pub(super) found: Found,
    pub(super) body: Body,
}

#[derive(Default)]
pub(super) struct Arrivals {
    all: Slab<Arrival>,
    /// Each arrival is in one queue of each, by [`Key::with_wildcards`].
    queues: [Queues<Key>; 4],
    /// Those whose senders wait and need not, by their origin. The library's own are taken in only
    /// to end a stall, since a plan or a service is about to ask for them.
    at_senders: Queues<Origin>,
    /// The bytes of those that are here or coming, and what a stall has added to the allowance.
    held: usize,
    extra_allowance: usize,
    /// The peers that have been sent [`Notice::Throttle`].
    throttled: FxHashSet<usize>,
    /// The ids whose messages can be received, and the highest that has ever been among them.
    open: FxHashSet<u64>,
    newest: u64,
    /// Set once the user's program is over, which closes all its contexts.
    has_returned: bool,
    /// The first of the user's messages that came to a closed context.
    lost: Vec<Found>,
}

/// A probe or a blocking receive. The latter gets a short message straight from its packet.
#[derive(Default)]
pub(super) struct Claim<'a> {
    /// `None` once a message has matched it, so that no later one overtakes that.
    key: Option<Key>,
    take: Option<&'a mut Take<'a>>,
    taken: Option<Found>,
}

type Take<'a> = dyn FnMut(&Found, &[Byte]) + 'a;

impl Arrivals {
    #[inline]
    pub(super) fn first(&self, key: &Key) -> Option<usize> {
        if self.all.is_empty() { None } else { self.queues[key.wildcards()].first(key) }
    }

    /// All that a receive with this key matches, from the oldest on.
    fn matching(&self, key: &Key) -> impl Iterator<Item = usize> {
        self.queues[key.wildcards()].iter(key)
    }

    pub(super) fn oldest_at_a_sender(&self) -> Option<usize> {
        self.at_senders.first(&Origin::User).or(self.at_senders.first(&Origin::Library))
    }

    pub(super) fn set_body(&mut self, index: usize, body: Body) {
        self.all[index].body = body;
    }

    fn allowance(&self) -> usize {
        ALLOWANCE + self.extra_allowance
    }

    /// A message can come before this rank has opened its context, but never one of a lower id.
    fn is_closed(&self, key: &Key) -> bool {
        let is_past = (1..=self.newest).contains(&key.id()) && !self.open.contains(&key.id());
        is_past || (self.has_returned && key.origin() == Origin::User)
    }

    fn insert(&mut self, arrival: Arrival) {
        let (index, key) = (self.all.vacant_key(), arrival.found.header.key);
        for (queues, key) in self.queues.iter_mut().zip(key.with_wildcards()) {
            queues.push(key, index);
        }
        match arrival.body {
            Body::AtSender(Offer { is_synchronous: true, .. }) => {}
            Body::AtSender(_) => self.at_senders.push(key.origin(), index),
            Body::Here(_) | Body::Coming(_) => self.held += arrival.found.bytes,
        }
        self.all.insert(arrival);
    }
}

impl State {
    /// Gives a message to the first receive that matches it, or else keeps it.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        peer: usize,
        header: &Header,
        payload: &[Byte],
        claim: &mut Claim<'_>,
    ) -> Result<()> {
        let mut found = Found { header: *header, peer, bytes: payload.len() };
        let mut offer = None;
        if header.key.tag & Header::LONG != 0 {
            let long: Offer = bytes::read(payload).expect("a long message has an offer");
            found.header.key.tag &= !Header::LONG;
            found.bytes = long.bytes;
            offer = Some(long);
        }
        let key = &found.header.key;
        if let Some(request) = self.posted.first(key) {
            self.posted.remove(key, request);
            match offer {
                None => self.deliver_short(request, &found, payload),
                Some(offer) => {
                    self.deliver(request, Arrival { found, body: Body::AtSender(offer) })
                }
            }
            return Ok(());
        }
        if claim.key.is_some_and(|wanted| wanted.matches(key)) {
            claim.key = None;
            if let (Some(take), None) = (&mut claim.take, offer) {
                take(&found, payload);
                claim.taken = Some(found);
                return Ok(());
            }
        }
        self.keep(found, offer, payload)
    }

    #[inline(never)]
    fn keep(&mut self, found: Found, offer: Option<Offer>, payload: &[Byte]) -> Result<()> {
        let body = match offer {
            Some(offer) => Body::AtSender(offer),
            None => Body::Here(self.pool.copy_of(payload)?),
        };
        let arrival = Arrival { found, body };
        let arrivals = &mut self.arrivals;
        if arrivals.is_closed(&found.header.key) && !arrival.is_synchronous() {
            self.lose(arrival);
            return Ok(());
        }
        arrivals.insert(arrival);
        let is_a_flood = arrivals.held > arrivals.allowance() && payload.len() > EAGER;
        if is_a_flood && arrivals.throttled.insert(found.peer) {
            self.notices.push_back((found.peer, Notice::Throttle));
        }
        Ok(())
    }

    pub(super) fn remove_arrival(&mut self, index: usize) -> Arrival {
        let arrivals = &mut self.arrivals;
        let arrival = arrivals.all.remove(index);
        let key = arrival.found.header.key;
        for (queues, key) in arrivals.queues.iter_mut().zip(key.with_wildcards()) {
            queues.remove(&key, index);
        }
        match arrival.body {
            Body::AtSender(Offer { is_synchronous: true, .. }) => {}
            Body::AtSender(_) => arrivals.at_senders.remove(&key.origin(), index),
            Body::Here(_) | Body::Coming(_) => arrivals.held -= arrival.found.bytes,
        }
        if arrivals.held == 0 {
            arrivals.extra_allowance = 0;
        }
        // The tables of a flood go back to the system.
        if arrivals.all.is_empty() && arrivals.all.capacity() > 4096 {
            arrivals.all = Slab::new();
            arrivals.queues = Default::default();
            arrivals.at_senders = Queues::default();
        }
        self.counts.steps += u64::from(key.context != WAVES);
        self.resume_senders_if_there_is_room();
        arrival
    }

    fn resume_senders_if_there_is_room(&mut self) {
        let arrivals = &mut self.arrivals;
        if !arrivals.throttled.is_empty() && arrivals.held <= arrivals.allowance() / 2 {
            self.notices.extend(arrivals.throttled.drain().map(|peer| (peer, Notice::Resume)));
        }
    }

    /// Throws away a message that nothing can receive any more.
    fn lose(&mut self, arrival: Arrival) {
        if arrival.found.header.key.origin() == Origin::User
            && self.arrivals.lost.len() < REMEMBERED
        {
            self.arrivals.lost.push(arrival.found);
        }
        self.discard(arrival, Owner::Nobody);
    }

    /// Uses a message up. Returns the transfer that does so, if it needs one.
    pub(super) fn discard(&mut self, arrival: Arrival, owner: Owner) -> Option<usize> {
        match arrival.body {
            Body::Here(data) => {
                self.pool.keep(data);
                None
            }
            Body::Coming(transfer) => {
                self.transfers.get_mut(transfer).owner = owner;
                Some(transfer)
            }
            Body::AtSender(offer) => {
                let own = self.pool.take(offer.first_piece()).unwrap_or_else(|why| life::fail(why));
                let peer = arrival.found.peer;
                // SAFETY: no memory is lent. The offer has come from that peer, and is used up here.
                Some(unsafe {
                    self.accept(peer, offer, Direction::Discard, Memory::Own(own), owner)
                })
            }
        }
    }

    /// Starts to receive the data of an offer.
    ///
    /// # Safety
    ///
    /// As for `Transfers::start`.
    pub(super) unsafe fn accept(
        &mut self,
        peer: usize,
        offer: Offer,
        direction: Direction,
        memory: Memory,
        owner: Owner,
    ) -> usize {
        self.counts.begun += 2;
        if offer.is_deferred {
            self.notices.push_back((peer, Notice::ClearToSend { tag: offer.tag }));
        }
        // SAFETY: the caller vouches for the memory and the offer.
        unsafe { self.transfers.start(peer, offer, direction, memory, owner) }
    }

    /// Starts to fetch a message into this rank's own memory, if it is still with its sender.
    fn take_in(&mut self, index: usize) -> Result<()> {
        let Arrival { found, body: Body::AtSender(offer) } = self.arrivals.all[index] else {
            return Ok(());
        };
        let memory = Memory::Own(self.pool.take(offer.bytes)?);
        // SAFETY: no memory is lent. The offer has come from that peer, and is replaced below.
        let transfer = unsafe {
            self.accept(found.peer, offer, Direction::Receive, memory, Owner::Arrival(index))
        };
        self.arrivals.at_senders.remove(&found.header.key.origin(), index);
        self.arrivals.held += offer.bytes;
        self.arrivals.set_body(index, Body::Coming(transfer));
        Ok(())
    }

    /// The last message may exceed the allowance, if its sender's `may_exceed` it. So one of any length
    /// needs no wave, which ranks that have no part in it could hold up.
    pub(super) fn take_in_what_fits(&mut self, may_exceed: impl Fn(usize) -> bool) {
        while let Some(index) = self.arrivals.at_senders.first(&Origin::User)
            && let Some(room) = self.arrivals.allowance().checked_sub(self.arrivals.held)
        {
            let Found { bytes, peer, .. } = self.arrivals.all[index].found;
            if (bytes > room && !may_exceed(peer)) || self.take_in(index).is_err() {
                break;
            }
        }
    }

    /// Takes in the oldest message that is with its sender, and allows as much again as this rank then
    /// holds. So a flood that is needed passes in few steps.
    pub(super) fn raise_the_allowance(&mut self) -> Result<()> {
        if let Some(index) = self.arrivals.oldest_at_a_sender() {
            self.take_in(index)?;
            self.arrivals.extra_allowance = 2 * self.arrivals.held;
            self.resume_senders_if_there_is_room();
        }
        Ok(())
    }
}

impl Arrival {
    fn is_synchronous(&self) -> bool {
        matches!(self.body, Body::AtSender(Offer { is_synchronous: true, .. }))
    }
}

impl Endpoint {
    /// Lets the contexts of `id` receive. It must be higher than all before it.
    pub(crate) fn open(&mut self, id: u64) {
        self.state.arrivals.open.insert(id);
        self.state.arrivals.newest = id;
    }

    /// Throws away all messages for the contexts of `id`, now and when they come.
    pub(crate) fn close_id(&mut self, id: u64) {
        self.state.arrivals.open.remove(&id);
        self.lose_all(user_context(id));
        self.lose_all(library_context(id));
    }

    /// Does the same for all the user's messages, since the program is over.
    pub(crate) fn close_user_contexts(&mut self) {
        self.state.arrivals.has_returned = true;
        for id in self.state.arrivals.open.clone() {
            self.lose_all(user_context(id));
        }
    }

    fn lose_all(&mut self, context: u64) {
        let key = Key { context, source: ANY, tag: ANY };
        let state = &mut self.state;
        for index in Vec::from_iter(state.arrivals.matching(&key)) {
            if !state.arrivals.all[index].is_synchronous() {
                let arrival = state.remove_arrival(index);
                state.lose(arrival);
            }
        }
        self.send_notices();
    }

    /// The first few of the user's messages that have not been received.
    pub(crate) fn unreceived(&self) -> Vec<Found> {
        let Arrivals { all, lost, .. } = &self.state.arrivals;
        let kept =
            all.iter().map(|(_, it)| &it.found).filter(|it| it.header.key.origin() == Origin::User);
        kept.chain(lost).take(REMEMBERED).copied().collect()
    }

    /// The next message `from` a source, which stays to be received. It looks about `tries` times.
    #[inline]
    pub(crate) fn probe(&mut self, from: &Source, tries: u32) -> Option<Found> {
        self.find(from, tries, None)
    }

    /// As [`Self::probe`]. If the message's data is here, this also lends that to `take`, and uses it up.
    #[inline]
    pub(crate) fn take(&mut self, from: &Source, tries: u32, take: &mut Take<'_>) -> Option<Found> {
        self.find(from, tries, Some(take))
    }

    #[inline]
    fn find<'a>(
        &mut self,
        from: &Source,
        tries: u32,
        take: Option<&'a mut Take<'a>>,
    ) -> Option<Found> {
        let mut claim = Claim { key: Some(from.key), take, taken: None };
        if self.state.arrivals.first(&from.key).is_none() {
            self.listen(from.peer, tries, &mut claim, |_, claim| claim.key.is_none());
            if claim.taken.is_some() {
                return claim.taken;
            }
        }
        let index = self.state.arrivals.first(&from.key)?;
        let Arrival { found, ref body } = self.state.arrivals.all[index];
        if let (Body::Here(data), Some(take)) = (body, claim.take) {
            take(&found, data);
            let arrival = self.state.remove_arrival(index);
            self.state.discard(arrival, Owner::Nobody);
            self.send_notices();
        }
        Some(found)
    }

    /// For rankwise's own messages of any length: the first that is here whole and follows no other of
    /// its sender. It takes long ones in, but reads no packets.
    pub(crate) fn take_whole(&mut self, from: &Source) -> Option<(Found, Vec<Byte>)> {
        /// A message is passed over while its data comes, as long as no more than these go before it.
        const AT_ONCE: usize = 8;
        let state = &mut self.state;
        for place in 0..AT_ONCE {
            let index = state.arrivals.matching(&from.key).nth(place)?;
            let Arrival { found, body } = &state.arrivals.all[index];
            if matches!(body, Body::Here(_))
                && state.arrivals.first(&found.header.key) == Some(index)
            {
                let Arrival { found, body: Body::Here(data) } = state.remove_arrival(index) else {
                    unreachable!("its data is here")
                };
                return Some((found, data));
            }
            state.take_in(index).unwrap_or_else(|why| life::fail(why));
        }
        None
    }
}

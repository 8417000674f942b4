//! Sends to ranks that do not expect it, with transfers only between those pairs.
//!
//! A rank's only message to another goes straight from its buffer into the result. Several travel in
//! one *parcel*, in which each is its length and then its elements. Long ones leave only their length
//! there, and follow one by one.

use super::Announcement;
use crate::op::BitOr;
use crate::runtime::{Agreed, Call};
use crate::sys::life;
use crate::types::{
    Byte, Datatype, Element, Elements, Owned, Packed, Result, Scratch, Spare, bytes,
};

/// Memory for so many bytes is taken for granted, as it is for the lists here.
const SHORT: usize = 4096;

/// From so many bytes on, two copies of a message cost more than a transfer of its own.
const LONG: usize = 32 << 10;

const WORD: usize = size_of::<usize>();

impl Call<'_> {
    /// Returns the messages for this rank with their sources. `messages` must be sorted by destination.
    pub(crate) fn sparse_exchange<T: Datatype>(
        &self,
        messages: &[(usize, Elements<'_>)],
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let typed = |(source, mut data): (usize, Owned)| {
            let (values, valid) = data.take_vec();
            valid.map(|()| (source, values))
        };
        self.sparse_exchange_bytes(messages, Element::of::<T>(), Owned::zeroed::<T>)?
            .into_iter()
            .map(typed)
            .collect()
    }

    /// `make` gives the memory for so many such elements.
    fn sparse_exchange_bytes(
        &self,
        messages: &[(usize, Elements<'_>)],
        element: Element,
        make: fn(usize) -> Result<Owned>,
    ) -> Result<Vec<(usize, Owned)>> {
        let mut own = Spare::default();
        let mut outgoing = Spare::default();
        let mut following = Spare::default();
        for same in messages.chunk_by(|a, b| a.0 == b.0) {
            let peer = same[0].0;
            self.check_rank("destination", peer)?;
            if let [(_, only)] = same {
                own.push(Announcement { peer, messages: 1, len: only.len() });
                outgoing.push(only.read_all()?);
                continue;
            }
            let parcel = pack_parcel(same)?;
            own.push(Announcement { peer, messages: same.len(), len: parcel.len() });
            outgoing.push(Packed::Copied(parcel));
            for (_, buf) in same.iter().filter(|(_, buf)| buf.size() >= LONG) {
                following.push((peer, buf.read_all()?));
            }
        }

        let is_short =
            |it: &Announcement| it.messages <= 1 && it.len.saturating_mul(element.size()) <= SHORT;
        let (heard, agreed) = self.announce(&own, &is_short)?;
        let room = |it: &Announcement| match it.messages {
            1 => Ok((it.peer, make(it.len)?)),
            _ => Ok((it.peer, Owned::zeroed::<u8>(it.len)?)),
        };
        let mut incoming: Vec<_> = match heard.iter().map(room).collect() {
            Err(why) if agreed.is_some() => life::fail(why),
            incoming => incoming?,
        };
        let (agreed, any_parcel) = match agreed {
            Some(agreed) => (agreed, false),
            None => self.agree_and_reduce(heard.iter().any(|it| it.messages > 1), BitOr)?,
        };
        agreed.transfer(
            own.iter().zip(&*outgoing).map(|(it, data)| (it.peer, &data[..])),
            incoming.iter_mut().map(|(source, data)| (*source, data.bytes())),
        );
        if !any_parcel {
            return Ok(incoming);
        }

        drop(outgoing);
        let (mut all, mut follows) = (Vec::new(), Vec::new());
        for (it, (source, mut data)) in heard.iter().zip(incoming) {
            if it.messages == 1 {
                all.push((source, data));
                follows.push(false);
                continue;
            }
            let mut rest = &*data.bytes();
            while let Some(word) = rest.split_off(..WORD) {
                let mut values = make(bytes::read(word)?)?;
                let room = values.bytes();
                if room.len() < LONG {
                    room.copy_from_slice(
                        rest.split_off(..room.len()).expect("the parcel is whole"),
                    );
                }
                follows.push(room.len() >= LONG);
                all.push((source, values));
            }
        }
        let awaited = all.iter_mut().zip(follows).filter(|(_, follows)| *follows);
        let mut awaited =
            Vec::from_iter(awaited.map(|((source, data), _)| (*source, data.bytes())));
        // A rank may have had no memory for its messages.
        transfer_in_order(&self.agree(0)?, &following, &mut awaited);
        Ok(all)
    }
}

fn pack_parcel(messages: &[(usize, Elements<'_>)]) -> Result<Scratch> {
    let room_for = |buf: &Elements<'_>| WORD + if buf.size() < LONG { buf.size() } else { 0 };
    let mut parcel = Scratch::try_new(messages.iter().map(|(_, buf)| room_for(buf)).sum())?;
    let mut rest = &mut parcel[..];
    for (_, buf) in messages {
        let room = rest.split_off_mut(..room_for(buf)).expect("room for all");
        room[..WORD].copy_from_slice(bytes::of_one(&buf.len()));
        if buf.size() < LONG {
            buf.pack(None, 0, &mut room[WORD..]);
        }
    }
    Ok(parcel)
}

/// Each transfer moves the next message of every peer. Both lists must be sorted by peer.
fn transfer_in_order(
    agreed: &Agreed<'_>,
    sends: &[(usize, Packed<'_>)],
    receives: &mut [(usize, &mut [Byte])],
) {
    let mut sends = Vec::from_iter(sends.chunk_by(|a, b| a.0 == b.0).map(|same| same.iter()));
    let mut receives =
        Vec::from_iter(receives.chunk_by_mut(|a, b| a.0 == b.0).map(|same| same.iter_mut()));
    while !sends.is_empty() || !receives.is_empty() {
        agreed.transfer(
            sends.iter_mut().filter_map(Iterator::next).map(|(dest, data)| (*dest, &data[..])),
            receives.iter_mut().filter_map(Iterator::next).map(|(from, data)| (*from, &mut **data)),
        );
        sends.retain(|rest| rest.len() > 0);
        receives.retain(|rest| rest.len() > 0);
    }
}

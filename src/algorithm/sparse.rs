//! Sends to ranks that do not expect it, with transfers only between those pairs.
//!
//! A rank's only message to another goes straight from its buffer into the result. Several travel in
//! one *parcel*, in which each is its length and then its elements.

use super::Announcement;
use crate::exchange::Payload;
use crate::op::{BitOr, Operands, Typed};
use crate::runtime::Call;
use crate::sys::life;
use crate::types::{Datatype, Element, Elements, Owned, Packed, Result, Scratch, Spare, bytes};

/// Memory for so many bytes is taken for granted, as it is for the lists here.
const SHORT: usize = 4096;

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
        for same in messages.chunk_by(|a, b| a.0 == b.0) {
            let peer = same[0].0;
            self.check_rank("destination", peer)?;
            let it = Announcement {
                peer,
                messages: same.len(),
                len: same.iter().map(|(_, buf)| buf.len()).sum(),
            };
            outgoing.push(match same {
                [(_, only)] => only.read_all()?,
                several => pack_parcel(several, parcel_size(&it, element))?,
            });
            own.push(it);
        }

        let is_short =
            |it: &Announcement| it.messages <= 1 && it.len.saturating_mul(element.size()) <= SHORT;
        let (heard, agreed) = self.announce(&own, &is_short)?;
        let room = |it: &Announcement| match it.messages {
            1 => Ok((it.peer, make(it.len)?)),
            _ => Ok((it.peer, Owned::zeroed::<u8>(parcel_size(it, element))?)),
        };
        let mut incoming: Vec<_> = match heard.iter().map(room).collect() {
            Err(why) if agreed.is_some() => life::fail(why),
            incoming => incoming?,
        };
        let mut any_parcel = [u8::from(heard.iter().any(|it| it.messages > 1))];
        let any = Operands::InPlace(bytes::of_numbers(&mut any_parcel));
        let agreed = agreed.map_or_else(
            || self.exchange(0, Payload::reduce(any, &Typed::<u8, _>::new(BitOr))),
            Ok,
        )?;
        agreed.transfer(
            own.iter().zip(&*outgoing).map(|(it, data)| (it.peer, &data[..])),
            incoming.iter_mut().map(|(source, data)| (*source, data.bytes())),
        );
        if any_parcel == [0] {
            return Ok(incoming);
        }

        drop(outgoing);
        let mut all = Vec::new();
        for (it, (source, mut data)) in heard.iter().zip(incoming) {
            if it.messages == 1 {
                all.push((source, data));
                continue;
            }
            let mut rest = &*data.bytes();
            while let Some(word) = rest.split_off(..WORD) {
                let mut values = make(bytes::read(word)?)?;
                let room = values.bytes();
                room.copy_from_slice(rest.split_off(..room.len()).expect("the parcel is whole"));
                all.push((source, values));
            }
        }
        // A rank may have had no memory for its messages.
        self.share_outcome(Ok(all))
    }
}

fn parcel_size(announced: &Announcement, element: Element) -> usize {
    announced.len.saturating_mul(element.size()).saturating_add(announced.messages * WORD)
}

fn pack_parcel<'a>(messages: &[(usize, Elements<'_>)], size: usize) -> Result<Packed<'a>> {
    let mut parcel = Scratch::try_new(size)?;
    let mut rest = &mut parcel[..];
    for (_, buf) in messages {
        let room =
            rest.split_off_mut(..WORD + buf.len() * buf.element().size()).expect("room for all");
        room[..WORD].copy_from_slice(bytes::of_one(&buf.len()));
        buf.pack(None, 0, &mut room[WORD..]);
    }
    Ok(Packed::Copied(parcel))
}

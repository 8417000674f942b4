//! Sends to ranks that do not expect it, with transfers only between those pairs.
//!
//! The first message to a rank goes straight from its buffer into the result. Any others travel in
//! one parcel, in which each is a label and then its elements. Long ones leave only their label
//! there, and follow one by one.

use std::any::type_name;

use super::announce::Announcement;
use crate::exchange::Payload;
use crate::op::{BitOr, Operands, Typed};
use crate::runtime::{Agreed, Call};
use crate::sys::life;
use crate::types::{
    Buffer, Byte, Datatype, Elements, Error, Owned, Result, buffer, bytes, error, fitting,
};

/// Memory for so many bytes is taken for granted, as it is for the lists here.
const SHORT: usize = 4096;
/// From so many bytes on, two copies of a message cost more than a transfer of its own.
const LONG: usize = 32 << 10;

/// A message's elements, and which transfer brings them. In transfer 0 they are in the parcel.
type Label = [usize; 2];

/// A message that is received: its source, its transfer, and its elements.
type Incoming = (usize, usize, Owned);

fn contiguous<B: Buffer>(buf: &B) -> Option<&[Byte]> {
    match buf.lend() {
        Elements::Slice(values) => Some(bytes::of(values)),
        Elements::NonContiguous(_) => None,
    }
}

/// What this rank sends beside its first messages.
#[derive(Default)]
struct Rest<'a> {
    parcels: Vec<(usize, Vec<Byte>)>,
    /// The long messages, each with its destination and its transfer.
    long: Vec<(usize, usize, &'a [Byte])>,
}

impl Call<'_> {
    /// `messages` must be sorted by destination.
    pub(crate) fn sparse_exchange<T: Datatype, B: Buffer<Element = T>>(
        &self,
        messages: &[(usize, B)],
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let (mut announcements, mut rest) = (Vec::new(), Rest::default());
        let by_rank = || messages.chunk_by(|a, b| a.0 == b.0);
        // An announcement has the bytes of the parcel, a bit for whether the first message travels
        // apart from that, and that message's length.
        for same in by_rank() {
            let (dest, first) = &same[0];
            let is_apart = usize::from(contiguous(first).is_some());
            let parcel = rest.pack(*dest, &same[is_apart..])?;
            announcements.push((*dest, [parcel << 1 | is_apart, buffer::len(first)]));
        }
        let is_short = |&[word, len]: &Announcement| {
            word <= 1 && len <= fitting::<T>(SHORT) && size_of::<T>() <= SHORT
        };
        let mut heard = Vec::new();
        let agreed = self.announce(&announcements, &mut heard, is_short)?;

        let (mut incoming, mut parcels) = (Vec::<Incoming>::with_capacity(heard.len()), Vec::new());
        for &(source, [word, len]) in &heard {
            if word & 1 == 1 {
                let values = match bytes::zeroed::<T>(len) {
                    Err(error) if agreed.is_some() => life::fail(error),
                    values => values?,
                };
                incoming.push((source, 0, Owned::new(values)));
            }
            if word >> 1 > 0 {
                parcels.push((source, Owned::new(bytes::zeroed::<u8>(word >> 1)?)));
            }
        }
        let mut any_parcel = [u8::from(!parcels.is_empty())];
        let agree = |data: &mut [Byte]| {
            let op = Typed::<u8, _>::new(BitOr);
            let kernel = Some(&op);
            self.agree_with(0, Payload { operands: Operands::InPlace(data), kernel })
        };
        let agreed = agreed.map_or_else(|| bytes::overwrite(&mut any_parcel, agree), Ok)?;
        agreed.transfer(
            by_rank().filter_map(|same| Some((same[0].0, contiguous(&same[0].1)?))),
            incoming.iter_mut().map(|(source, _, data)| (*source, data.bytes())),
        );
        if any_parcel != [0] {
            agreed.exchange_rest::<T>(rest, parcels, &mut incoming)?;
            incoming.sort_by_key(|(source, ..)| *source);
        }
        let result = |(source, _, mut data): Incoming| {
            let (values, valid) = data.take_vec();
            valid.map(|()| (source, values))
        };
        incoming.into_iter().map(result).collect()
    }
}

impl<'a> Rest<'a> {
    /// Adds the parcel for `dest`, and returns its bytes.
    fn pack<B: Buffer>(&mut self, dest: usize, messages: &'a [(usize, B)]) -> Result<usize> {
        if messages.is_empty() {
            return Ok(0);
        }
        let long = |buf: &'a B| contiguous(buf).filter(|data| data.len() >= LONG);
        let short = messages.iter().filter(|(_, buf)| long(buf).is_none());
        let data: usize = short.map(|(_, buf)| buffer::len(buf) * size_of::<B::Element>()).sum();
        let (mut parcel, mut transfers) =
            (bytes::room(messages.len() * size_of::<Label>() + data)?, 0);
        for (_, buf) in messages {
            let mut label = [buffer::len(buf), 0];
            if let Some(data) = long(buf) {
                transfers += 1;
                label[1] = transfers;
                self.long.push((dest, transfers, data));
            }
            parcel.extend_from_slice(bytes::of_one(&label));
            if label[1] == 0 {
                buffer::read_all(buf, |data| {
                    parcel.extend_from_slice(data);
                    Ok(())
                })?;
            }
        }
        let len = parcel.len();
        self.parcels.push((dest, parcel));
        Ok(len)
    }
}

impl Agreed<'_> {
    /// Moves the parcels and then the long messages, and adds all to `incoming`.
    fn exchange_rest<T: Datatype>(
        &self,
        mut rest: Rest<'_>,
        mut parcels: Vec<(usize, Owned)>,
        incoming: &mut Vec<Incoming>,
    ) -> Result<()> {
        self.transfer(
            rest.parcels.iter().map(|(dest, parcel)| (*dest, &parcel[..])),
            parcels.iter_mut().map(|(source, parcel)| (*source, parcel.bytes())),
        );
        drop(rest.parcels);
        for (source, mut parcel) in parcels {
            let mut parcel = &*parcel.bytes();
            while !parcel.is_empty() {
                incoming.push(unpack::<T>(source, &mut parcel).map_err(Error::unshared)?);
            }
        }
        // A rank may have had no memory for its messages.
        let agreed = self.agree(0)?;
        let mut long = Vec::from_iter(incoming.iter_mut().filter(|it| it.1 > 0));
        long.sort_by_key(|it| it.1);
        rest.long.sort_by_key(|it| it.1);
        let (mut sends, mut receives) =
            (rest.long.into_iter().peekable(), long.into_iter().peekable());
        for transfer in 1.. {
            if sends.peek().is_none() && receives.peek().is_none() {
                break;
            }
            let sends = std::iter::from_fn(|| sends.next_if(|it| it.1 == transfer));
            let receives = std::iter::from_fn(|| receives.next_if(|it| it.1 == transfer));
            agreed.transfer(
                sends.map(|(dest, _, data)| (dest, data)),
                receives.map(|(source, _, data)| (*source, data.bytes())),
            );
        }
        Ok(())
    }
}

/// Takes the first message off a parcel.
fn unpack<T: Datatype>(source: usize, parcel: &mut &[Byte]) -> Result<Incoming> {
    let mut take = |len: usize| {
        let misfit = || error!(Data, "rank {source} sent another type than {}", type_name::<T>());
        parcel.split_off(..len).ok_or_else(misfit)
    };
    let [len, transfer]: Label = bytes::read(take(size_of::<Label>())?)?;
    let mut data = Owned::new(bytes::zeroed::<T>(len)?);
    if transfer == 0 {
        data.bytes().copy_from_slice(take(len * size_of::<T>())?);
    }
    Ok((source, transfer, data))
}

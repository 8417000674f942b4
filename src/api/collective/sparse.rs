//! Messages to a few ranks that do not know of them in advance.
//!
//! All messages to one rank travel as one parcel, in which each is its length and then its elements.

use std::any::type_name;

use crate::api::Comm;
use crate::base::{Error, Result, error, name};
use crate::check::Signature;
use crate::data::{Buffer, Byte, Datatype, buffer, bytes};

impl Comm {
    /// Sends each buffer to the rank that it is paired with. Returns the messages that were sent
    /// here, each with its source, sorted by source and then in the order in which they were given.
    ///
    /// A rank need not know who sends to it. The cost grows with its peers, and only as the logarithm
    /// of `size()`. Messages may be empty, go to this rank itself, or share a destination. If any
    /// rank names a destination that does not exist, all get the same error and nothing is delivered.
    ///
    /// Collective, also for ranks that send nothing: the element type must match.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let leaving = [(0, vec![1.5, 2.5]), (world.rank() / 2, vec![3.5])];
    /// for (source, particles) in world.sparse_exchange(leaving)? {
    ///     println!("{} particles from rank {source}", particles.len());
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn sparse_exchange<T: Datatype, B: Buffer<Element = T>>(
        &self,
        messages: impl IntoIterator<Item = (usize, B)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let mut messages = Vec::from_iter(messages);
        messages.sort_by_key(|(dest, _)| *dest);
        let len = messages.iter().map(|(_, buf)| buffer::len(buf)).sum();
        let parcels = messages.chunk_by(|a, b| a.0 == b.0).map(|same| {
            self.has("destination", same[0].0).and_then(|()| Ok((same[0].0, pack(same)?)))
        });
        let parcels: Result<Vec<_>> = parcels.collect();
        drop(messages);

        let signature = Signature::new(name!("sparse_exchange")).ragged::<T>(len);
        self.collective(signature, Ok(()), |call| {
            let (all, places) = call.exchange_parcels(parcels.map_err(Error::unshared)?)?;
            let mut received = Vec::with_capacity(places.len());
            for (source, place) in places {
                let mut parcel = &all[place];
                while !parcel.is_empty() {
                    received.push((source, unpack(source, &mut parcel).map_err(Error::unshared)?));
                }
            }
            // A rank may have had no memory for its messages.
            call.barrier().map(|()| received)
        })
    }
}

fn pack<B: Buffer>(messages: &[(usize, B)]) -> Result<Vec<Byte>> {
    let size = |buf| size_of::<usize>() + buffer::len::<B>(buf) * size_of::<B::Element>();
    let mut parcel = bytes::room(messages.iter().map(|(_, buf)| size(buf)).sum())?;
    for (_, buf) in messages {
        parcel.extend_from_slice(bytes::of_one(&buffer::len(buf)));
        buffer::read_all(buf, |data| {
            parcel.extend_from_slice(data);
            Ok(())
        })?;
    }
    Ok(parcel)
}

/// Takes the first message off a parcel.
fn unpack<T: Datatype>(source: usize, parcel: &mut &[Byte]) -> Result<Vec<T>> {
    let mut take = |len: usize| {
        let misfit = || error!(Data, "rank {source} sent another type than {}", type_name::<T>());
        parcel.split_off(..len).ok_or_else(misfit)
    };
    let len: usize = bytes::read(take(size_of::<usize>())?)?;
    let data = take(len.saturating_mul(size_of::<T>()))?;
    let mut values = bytes::zeroed(len)?;
    bytes::overwrite(&mut values, |out| {
        out.copy_from_slice(data);
        Ok(())
    })?;
    Ok(values)
}

//! Objects between two ranks.

use std::mem;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::decode::decode;
use super::encode::encode;
use crate::extend::{SendMode, Signature, Site, Spare, error, signature};
use crate::{Buffer, Comm, Request, Result, Tag};

/// Starts a message that holds the sender's error. No value starts with this byte.
const FAILED: &[u8] = b"\xc1failed:";

/// The bytes to send for `value` at `site`, and whether they are not those of an error.
fn message<T: Serialize + ?Sized>(site: Site, value: &T) -> (Spare<u8>, Result<()>) {
    match encode([value]) {
        Ok(parts) => (parts.bytes, Ok(())),
        Err(error) => {
            (FAILED.iter().copied().chain(error.to_string().bytes()).collect(), Err(error.at(site)))
        }
    }
}

/// # Object messages
///
/// With the feature `serde`, these pass an [object](#objects) from one rank to another.
impl Comm {
    /// As [`send`](Self::send), for an [object](#objects). Not collective.
    ///
    /// In C: `MPI_Send`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) if `value` fails to encode. The error is sent in its place, so
    /// that both ranks get it. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send_object(next, 0, &("mesh", vec![64_u32, 64]))?;
    /// let (name, shape): (String, Vec<u32>) = world.receive_object(previous, 0)?;
    /// assert_eq!((name.as_str(), shape), ("mesh", vec![64, 64]));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Send")]
    #[track_caller]
    pub fn send_object<T>(&self, dest: usize, tag: impl Tag, value: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        let signature = signature!("send_object");
        let (bytes, encoded) = message(signature.site, value);
        self.send_as(signature.site, dest, tag.widen(), bytes.lend(), SendMode::Standard)
            .and(encoded)
    }

    /// As [`send_object`](Self::send_object), without waiting. `value` is encoded at once, so it is
    /// free again when this returns. Not collective.
    ///
    /// In C: `MPI_Isend`.
    ///
    /// # Errors
    ///
    /// As for [`send_object`](Self::send_object).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// let request = world.start_send_object(next, 0, "hello")?;
    /// assert_eq!(world.receive_object::<String>(previous, 0)?, "hello");
    /// request.wait()?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Isend")]
    #[track_caller]
    pub fn start_send_object<T>(&self, dest: usize, tag: impl Tag, value: &T) -> Result<Request<()>>
    where
        T: Serialize + ?Sized,
    {
        let signature = signature!("start_send_object");
        let (mut bytes, encoded) = message(signature.site, value);
        let request = self.start_send_as(signature, dest, tag, mem::take(&mut *bytes))?;
        encoded.map(|()| request.without_its_buffer())
    }

    /// Receives the next [object](#objects) from `source` with this tag. Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) if the message is not a `T`, or its sender failed to encode it.
    /// It is used up. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    /// world.send_object(next, 0, &Some(rank))?;
    /// assert_eq!(world.receive_object::<Option<usize>>(previous, 0)?, Some(previous));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_object<T: DeserializeOwned>(&self, source: usize, tag: impl Tag) -> Result<T> {
        let signature = signature!("receive_object");
        Ok(self.receive_decoded(signature, Some(source), tag)?.0)
    }

    /// As [`receive_object`](Self::receive_object), from whichever rank comes first. Returns the
    /// value and that rank. Not collective.
    ///
    /// In C: `MPI_Recv`.
    ///
    /// # Errors
    ///
    /// As for [`receive_object`](Self::receive_object).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let next = (rank + 1) % size;
    /// world.send_object(next, 0, &format!("from {rank}"))?;
    /// let (text, source) = world.receive_any_object::<String>(0)?;
    /// assert_eq!(text, format!("from {source}"));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_any_object<T: DeserializeOwned>(&self, tag: impl Tag) -> Result<(T, usize)> {
        self.receive_decoded(signature!("receive_any_object"), None, tag)
    }

    fn receive_decoded<T: DeserializeOwned>(
        &self,
        signature: Signature<'_>,
        source: Option<usize>,
        tag: impl Tag,
    ) -> Result<(T, usize)> {
        let mut bytes = Spare::default();
        let source = self.receive_as(signature, source, tag, &mut bytes)?.source;
        let value = match bytes.strip_prefix(FAILED).map(String::from_utf8_lossy) {
            Some(why) => Err(error!(Data, "rank {source}: {why}")),
            None => decode(source, &bytes),
        };
        value.map(|value| (value, source)).map_err(|why| why.at(signature.site))
    }
}

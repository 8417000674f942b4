//! Collectives of objects.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::decode::{decode, decode_all};
use super::encode::{Encoded, encode};
use crate::extend::{Call, Signature, signature};
use crate::{Buffer, Comm, Ragged, Result};

/// # Objects
///
/// With the feature `serde`, any serialisable value can travel. For plain numbers the calls that
/// take a [`Buffer`](crate::Buffer) are much faster.
///
/// All of serde's data model travels as it is, `Some(None)`, NaN and −0.0 included. So do `flatten`,
/// every form of enum, skipped fields and maps with any keys. The limits:
///
/// - serde cannot decode `i128` and `u128` inside a flattened field or an untagged or internally
///   tagged enum. That is an error. An untagged enum arrives as the first variant that fits.
/// - A value has at most 256 levels of structs, sequences, maps and variants with data, and 1,024 of
///   `Some` and newtypes.
/// - Type names do not travel, so a value arrives as any type that its shape fits.
impl Comm {
    /// Replaces every other rank's `value` with the root's.
    ///
    /// Collective: the root must match.
    ///
    /// In C: `MPI_Bcast`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) on all ranks if a value fails to encode or to decode on any.
    /// After an error `value` is as it was. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let mut name = if world.rank() == 0 { String::from("mesh") } else { String::new() };
    /// world.broadcast_object(0, &mut name)?;
    /// assert_eq!(name, "mesh");
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast_object<T>(&self, root: usize, value: &mut T) -> Result<()>
    where
        T: Serialize + DeserializeOwned,
    {
        let signature = signature!("broadcast_object").root(root);
        let is_root = self.rank() == root;
        let incoming =
            self.transfer(signature, encode(is_root.then_some(&*value)), |call, mut own| {
                call.broadcast_ragged(root, &mut own.bytes).map(|()| own.bytes)
            })?;
        let decoded = (!is_root).then(|| decode(root, &incoming)).transpose();
        if let Some(decoded) = self.share_second_half(signature, decoded)? {
            *value = decoded;
        }
        Ok(())
    }

    /// All ranks' values in rank order, on the root. The others get `None`.
    ///
    /// Collective: the root must match.
    ///
    /// In C: `MPI_Gatherv`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) on all ranks if a value fails to encode or to decode on any.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// if let Some(lines) = world.gather_objects(0, &format!("rank {}", world.rank()))? {
    ///     assert_eq!((lines.len(), lines[0].as_str()), (world.size(), "rank 0"));
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_objects<T>(&self, root: usize, value: &T) -> Result<Option<Vec<T>>>
    where
        T: Serialize + DeserializeOwned,
    {
        let all = self.gather_encoded(signature!("gather_objects").root(root), encode([value]))?;
        Ok((self.rank() == root).then_some(all))
    }

    /// All ranks' values in rank order. Collective.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// # Errors
    ///
    /// [`Data`](crate::ErrorKind::Data) on all ranks if a value fails to encode or to decode on any.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let greetings = world.all_gather_objects(&format!("hello from {}", world.rank()))?;
    /// assert_eq!(greetings[0], "hello from 0");
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Allgatherv")]
    #[track_caller]
    pub fn all_gather_objects<T>(&self, value: &T) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        self.gather_encoded(signature!("all_gather_objects"), encode([value]))
    }

    /// Gives rank r the root's `values[r]`. The other ranks' `values` is not used, and may be `None`.
    ///
    /// Collective: the root must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if the root's `values` is `None`, or not `size()` long.
    /// [`Data`](crate::ErrorKind::Data) on all ranks if a value fails to encode or to decode on any.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let files = (rank == 0).then(|| Vec::from_iter((0..size).map(|r| format!("mesh.{r}"))));
    /// let file = world.scatter_objects(0, files.as_deref())?;
    /// assert_eq!(file, format!("mesh.{rank}"));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_objects<T>(&self, root: usize, values: Option<&[T]>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let signature = signature!("scatter_objects").root(root);
        let values = values.filter(|_| self.rank() == root);
        let incoming =
            self.transfer(signature, encode(values.unwrap_or_default()), |call, own| {
                call.on_the_root(values)?;
                let mut part = Vec::<u8>::new();
                call.scatter_ragged(root, &own.bytes.lend(), &own.counts, &mut part).map(|()| part)
            })?;
        self.share_second_half(signature, decode(root, &incoming))
    }

    /// Sends `values[r]` to rank r, and returns what each rank sent here. Collective.
    ///
    /// In C: `MPI_Alltoallv`.
    ///
    /// # Errors
    ///
    /// [`Argument`](crate::ErrorKind::Argument) if any rank does not have `size()` values.
    /// [`Data`](crate::ErrorKind::Data) on all ranks if a value fails to encode or to decode on any.
    /// The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let notes = Vec::from_iter((0..size).map(|dest| format!("{rank} to {dest}")));
    /// let received = world.all_to_all_objects(&notes)?;
    /// assert_eq!(received[0], format!("0 to {rank}"));
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_objects<T>(&self, values: &[T]) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        let signature = signature!("all_to_all_objects");
        let incoming = self.transfer(signature, encode(values), |call, own| {
            let mut parts = Ragged::new();
            call.all_to_all_ragged(&own.bytes.lend(), &own.counts, &mut parts).map(|()| parts)
        })?;
        self.share_second_half(signature, decode_all(&incoming))
    }

    fn gather_encoded<T: DeserializeOwned>(
        &self,
        signature: Signature<'_>,
        outgoing: Result<Encoded>,
    ) -> Result<Vec<T>> {
        let incoming = self.transfer(signature, outgoing, |call, own| {
            let mut parts = Ragged::new();
            call.gather_ragged(&own.bytes.lend(), &mut parts).map(|()| parts)
        })?;
        self.share_second_half(signature, decode_all(&incoming))
    }

    /// Lets `body` send `outgoing`, as one collective. If that is an error on any rank, so is the result on all.
    fn transfer<R>(
        &self,
        mut signature: Signature<'_>,
        outgoing: Result<Encoded>,
        body: impl FnOnce(&Call<'_>, Encoded) -> Result<R>,
    ) -> Result<R> {
        signature.bytes = outgoing.as_ref().map_or(0, |parts| parts.bytes.len());
        self.collective(signature, |call| body(call, outgoing?))
    }
}

//! Collectives of objects.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::decode::{decode, decode_all};
use super::encode::encode;
use super::spare;
use crate::api::Comm;
use crate::exchange::Signature;
use crate::runtime::Call;
use crate::types::{Error, Ragged, Result, name, require};

/// # Objects
///
/// With the feature `serde`, any serialisable value can travel. For plain numbers the calls that
/// take a [`Buffer`](crate::Buffer) are much faster.
///
/// In a collective, a value that fails to encode or to decode on any rank is an error on all, of the
/// kind [`Data`](crate::ErrorKind::Data).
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
    /// Replaces every other rank's `value` with the root's. After an error `value` is as it was.
    ///
    /// Collective: the root must match.
    ///
    /// In C: `MPI_Bcast`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let mut arguments: Vec<String> = std::env::args().collect();
    /// world.broadcast_object(0, &mut arguments)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast_object<T>(&self, root: usize, value: &mut T) -> Result<()>
    where
        T: Serialize + DeserializeOwned,
    {
        let (signature, is_root) = (Signature::new(name!("broadcast_object")), self.rank() == root);
        let outgoing = encode(is_root.then_some(&*value));
        let incoming = self.transfer(signature, Some(root), outgoing, |call, own, out| {
            out.values = own.values;
            call.broadcast_ragged(root, &mut out.values)
        })?;
        let decoded = (!is_root).then(|| decode(root, incoming.values())).transpose();
        spare::keep(incoming.into_values());
        if let Some(decoded) = self.all_decoded(signature, decoded)? {
            *value = decoded;
        }
        Ok(())
    }

    /// All ranks' values in rank order, on the root. The others get `None`.
    ///
    /// Collective: the root must match.
    ///
    /// In C: `MPI_Gatherv`.
    #[doc(alias = "MPI_Gatherv")]
    #[track_caller]
    pub fn gather_objects<T>(&self, root: usize, value: &T) -> Result<Option<Vec<T>>>
    where
        T: Serialize + DeserializeOwned,
    {
        let signature = Signature::new(name!("gather_objects"));
        let incoming =
            self.transfer(signature, Some(root), encode([value]), |call, own, out| {
                call.gather_ragged(Some(root), &own.values, out)
            })?;
        self.all_decoded(
            signature,
            (self.rank() == root).then(|| decode_all(&incoming)).transpose(),
        )
    }

    /// All ranks' values in rank order. Collective.
    ///
    /// In C: `MPI_Allgatherv`.
    ///
    /// ```no_run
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
        let signature = Signature::new(name!("all_gather_objects"));
        let incoming = self.transfer(signature, None, encode([value]), |call, own, out| {
            call.gather_ragged(None, &own.values, out)
        })?;
        self.all_decoded(signature, decode_all(&incoming))
    }

    /// Gives rank r the root's `values[r]`. The other ranks' `values` is not used, and may be
    /// `None`. A mistake of the root's is an error on all.
    ///
    /// Collective: the root must match.
    ///
    /// In C: `MPI_Scatterv`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let files = (world.rank() == 0).then(|| vec![String::from("mesh"); world.size()]);
    /// let file = world.scatter_objects(0, files.as_deref())?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Scatterv")]
    #[track_caller]
    pub fn scatter_objects<T>(&self, root: usize, values: Option<&[T]>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let signature = Signature::new(name!("scatter_objects"));
        let outgoing = match values.filter(|_| self.rank() == root) {
            Some(values) => self.encode_for_each(values),
            None => require!(self.rank() != root, "the root passed None for the values")
                .map(|()| Ragged::new()),
        };
        let incoming = self.transfer(signature, Some(root), outgoing, |call, own, out| {
            own.with_counts(|counts| {
                call.scatter_ragged(root, (&own.values, counts), &mut out.values)
            })
        })?;
        self.all_decoded(signature, decode(root, incoming.values()))
    }

    /// Sends `values[r]` to rank r, and returns what each rank sent here. It is an error on all if
    /// any rank does not have `size()` values. Collective.
    ///
    /// In C: `MPI_Alltoallv`.
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_objects<T>(&self, values: &[T]) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned,
    {
        let signature = Signature::new(name!("all_to_all_objects"));
        let outgoing = self.encode_for_each(values);
        let incoming = self.transfer(signature, None, outgoing, |call, own, out| {
            own.with_counts(|counts| call.all_to_all_ragged((&own.values, counts), out))
        })?;
        self.all_decoded(signature, decode_all(&incoming))
    }

    /// Lets `body` send `outgoing` and fill the result, as one collective. If `outgoing` is an error
    /// on any rank, so is the result on all.
    fn transfer(
        &self,
        mut signature: Signature<'_>,
        root: Option<usize>,
        outgoing: Result<Ragged<u8>>,
        body: impl FnOnce(&Call<'_>, Ragged<u8>, &mut Ragged<u8>) -> Result<()>,
    ) -> Result<Ragged<u8>> {
        signature.bytes = outgoing.as_ref().map_or(0, |parts| parts.values.len());
        let valid = root.map_or(Ok(()), |root| self.has("root", root));
        self.collective(root.map_or(signature, |root| signature.root(root)), valid, |call| {
            let mut incoming = Ragged::new();
            body(call, outgoing.map_err(Error::unshared)?, &mut incoming).map(|()| incoming)
        })
    }

    /// The second half of a call: what this rank has `decoded`, unless that is an error on any.
    fn all_decoded<T>(&self, signature: Signature<'_>, decoded: Result<T>) -> Result<T> {
        let own = decoded.as_ref().map(drop).map_err(|why| why.clone().unshared());
        self.collective(signature, Ok(()), |call| {
            self.state.job.recorder.continues.set(self.state.settings.profile);
            own.and_then(|()| call.barrier())
        })?;
        decoded
    }

    fn encode_for_each<T: Serialize>(&self, values: &[T]) -> Result<Ragged<u8>> {
        let (len, size) = (values.len(), self.size());
        require!(len == size, "there are {len} values for {size} ranks")?;
        encode(values)
    }
}

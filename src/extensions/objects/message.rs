//! Objects between two ranks.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::decode::decode;
use super::encode::encode;
use super::spare;
use crate::api::{Comm, Request, Tag};
use crate::exchange::Signature;
use crate::runtime::{Contents, Kind, SendMode};
use crate::types::{Owned, Result, bytes, error, name};

/// Starts a message that holds the sender's error. No value starts with this byte.
const FAILED: &[u8] = b"\xc1failed:";

/// The bytes to send for `value`, and whether they are not those of an error.
fn message<T: Serialize + ?Sized>(value: &T) -> (Vec<u8>, Result<()>) {
    match encode([value]) {
        Ok(parts) => (parts.into_values(), Ok(())),
        Err(error) => ([FAILED, error.to_string().as_bytes()].concat(), Err(error)),
    }
}

impl Comm {
    /// As [`send`](Self::send), for an [object](#objects). Not collective.
    ///
    /// If `value` fails to encode, the error is sent in its place, so that both ranks get it.
    ///
    /// In C: `MPI_Send`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// match world.rank() {
    ///     0 => world.send_object(1, 7, &("mesh", [64, 64]))?,
    ///     1 => println!("{:?}", world.receive_object::<(String, Vec<u32>)>(0, 7)?),
    ///     _ => {}
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Send")]
    #[track_caller]
    pub fn send_object<T>(&self, dest: usize, tag: impl Tag, value: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        let (to, valid) = self.address("destination", dest, tag);
        let ((bytes, outcome), mut signature) =
            (message(value), Signature::new(name!("send_object")));
        signature.bytes = bytes.len();
        let sent = self.call(Kind::Message, signature, valid, |call| {
            call.send(to, &Contents::of_buffer(&bytes), bytes::of(&bytes), || outcome)
        });
        spare::keep(bytes);
        sent
    }

    /// As [`send_object`](Self::send_object), without waiting. `value` is encoded at once, so it is
    /// free again when this returns. Not collective.
    ///
    /// In C: `MPI_Isend`.
    #[doc(alias = "MPI_Isend")]
    #[track_caller]
    pub fn start_send_object<T>(&self, dest: usize, tag: impl Tag, value: &T) -> Result<Request<()>>
    where
        T: Serialize + ?Sized,
    {
        let (to, valid) = self.address("destination", dest, tag);
        let ((bytes, outcome), signature) =
            (message(value), Signature::new(name!("start_send_object")));
        let contents = Contents::of_buffer(&bytes);
        let handle = self.call(Kind::Message, signature.buffer(&bytes), valid, |call| {
            call.start_send(to, &contents, Owned::new(bytes), SendMode::Standard)
        })?;
        outcome.map(|()| Request::of_nothing(handle)).map_err(|error| error.at(signature.site))
    }

    /// Receives the next [object](#objects) from `source` with this tag. Not collective.
    ///
    /// A message that is not a `T` is used up, and is an error.
    ///
    /// In C: `MPI_Recv`.
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_object<T: DeserializeOwned>(&self, source: usize, tag: impl Tag) -> Result<T> {
        let signature = Signature::new(name!("receive_object"));
        Ok(self.receive_decoded(signature, Some(source), tag)?.0)
    }

    /// As [`receive_object`](Self::receive_object), from whichever rank comes first. Returns the
    /// value and that rank. Not collective.
    ///
    /// In C: `MPI_Recv`.
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_any_object<T: DeserializeOwned>(&self, tag: impl Tag) -> Result<(T, usize)> {
        self.receive_decoded(Signature::new(name!("receive_any_object")), None, tag)
    }

    fn receive_decoded<T: DeserializeOwned>(
        &self,
        signature: Signature<'_>,
        source: Option<usize>,
        tag: impl Tag,
    ) -> Result<(T, usize)> {
        let ((from, valid), mut bytes) = (self.sought(source, tag), spare::take());
        let found =
            self.call(Kind::Message, signature, valid, |call| call.receive(from, &mut bytes))?;
        let source = found.source();
        let value = match bytes.strip_prefix(FAILED).map(String::from_utf8_lossy) {
            Some(why) => Err(error!(Data, "rank {source}: {why}")),
            None => decode(source, &bytes),
        };
        spare::keep(bytes);
        value.map(|value| (value, source)).map_err(|why| why.at(signature.site))
    }
}

//! Objects between two ranks.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::{decode, encode};
use crate::api::{Comm, Tag};
use crate::base::{Result, error, name};
use crate::check::Signature;
use crate::data::Ragged;
use crate::runtime::Kind;

/// Starts a message that holds the sender's error. No MessagePack value starts with this byte.
const FAILED: &[u8] = b"\xc1failed:";

impl Comm {
    /// As [`send`](Self::send), for an [object](#objects). Not collective.
    ///
    /// If `value` fails to encode, the error is sent in its place, so that both ranks get it.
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
    #[track_caller]
    pub fn send_object<T>(&self, dest: usize, tag: impl Tag, value: &T) -> Result<()>
    where
        T: Serialize + ?Sized,
    {
        let (tag, valid) = self.address("destination", Some(dest), tag);
        let encoded = encode([value]).map(Ragged::into_values);
        let mut signature = Signature::new(name!("send_object"));
        signature.bytes = encoded.as_ref().map_or(0, Vec::len);
        self.call(Kind::Message, signature, valid, |call| match encoded {
            Ok(bytes) => call.send(dest, tag, &bytes, || Ok(())),
            Err(error) => {
                call.send(dest, tag, &[FAILED, error.to_string().as_bytes()].concat(), || {
                    Err(error)
                })
            }
        })
    }

    /// Receives the next [object](#objects) from `source` with this tag. Not collective.
    ///
    /// A message that is not a `T` is used up, and is an error.
    #[track_caller]
    pub fn receive_object<T: DeserializeOwned>(&self, source: usize, tag: impl Tag) -> Result<T> {
        let signature = Signature::new(name!("receive_object"));
        Ok(self.receive_decoded(signature, Some(source), tag)?.0)
    }

    /// As [`receive_object`](Self::receive_object), from whichever rank comes first. Returns the
    /// value and that rank. Not collective.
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
        let ((tag, valid), mut bytes) = (self.address("source", source, tag), Vec::new());
        let source = self
            .call(Kind::Message, signature, valid, |call| call.receive(source, tag, &mut bytes))?;
        match bytes.strip_prefix(FAILED).map(String::from_utf8_lossy) {
            Some(why) => Err(error!(Data, "{}: rank {source}: {why}", signature.site)),
            None => Ok((decode(signature.site, source, &bytes)?, source)),
        }
    }
}

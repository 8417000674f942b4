//! Values as bytes: MessagePack with named fields.
//!
//! `flatten` and untagged enums need a format that describes itself. They also read their contents
//! as if the format were human-readable, so it must be written that way, or an IP address in a
//! flattened struct would not come back.

use std::any::type_name;

use rmp_serde::{Deserializer, Serializer, decode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::base::{Result, error};
use crate::check::Site;
use crate::data::Ragged;

/// The most levels of sequences and maps.
const DEPTH: usize = 256;

/// Serialises each value into a part of its own.
pub(super) fn encode<'a, T: Serialize + ?Sized + 'a>(
    values: impl IntoIterator<Item = &'a T>,
) -> Result<Ragged<u8>> {
    let mut parts = Ragged::new();
    for value in values {
        let start = parts.values.len();
        let mut writer = Serializer::new(&mut parts.values).with_struct_map().with_human_readable();
        let written = value.serialize(&mut writer).map_err(|why| why.to_string());
        written
            .and_then(|()| check(&parts.values[start..]))
            .map_err(|why| error!(Data, "cannot encode a {}: {why}", type_name::<T>()))?;
        parts.ends.push(parts.values.len());
    }
    Ok(parts)
}

/// Deserialises the value that `source` sent to the call at `site`.
pub(super) fn decode<T: DeserializeOwned>(site: Site, source: usize, bytes: &[u8]) -> Result<T> {
    let mut reader = Deserializer::from_read_ref(bytes).with_human_readable();
    let value = check(bytes).and_then(|()| T::deserialize(&mut reader).map_err(|e| e.to_string()));
    value.map_err(|why| {
        let (len, wanted) = (bytes.len(), type_name::<T>());
        error!(Data, "{site}: the {len} bytes from rank {source} are no {wanted}: {why}")
    })
}

/// Deserialises one value from each rank.
pub(super) fn decode_all<T: DeserializeOwned>(site: Site, parts: &Ragged<u8>) -> Result<Vec<T>> {
    parts.parts().enumerate().map(|(source, part)| decode(site, source, part)).collect()
}

/// Whether `bytes` hold exactly one value, of a bounded depth.
///
/// Decoding alone is not enough: it passes claimed lengths on to visitors that may allocate them,
/// and does not count the depth of enums.
fn check(mut bytes: &[u8]) -> Result<(), String> {
    let mut reader = Deserializer::new(&mut bytes);
    reader.set_max_depth(DEPTH + 1);
    match IgnoredAny::deserialize(&mut reader) {
        Ok(_) if bytes.is_empty() => Ok(()),
        Ok(_) => Err(format!("{} bytes follow the end of the value", bytes.len())),
        Err(decode::Error::DepthLimitExceeded) => {
            Err(format!("the value is nested more than {DEPTH} levels deep"))
        }
        Err(decode::Error::InvalidMarkerRead(_) | decode::Error::InvalidDataRead(_)) => {
            Err("the value is cut short".into())
        }
        Err(why) => Err(why.to_string()),
    }
}

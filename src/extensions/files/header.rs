//! The start of a file, which says what it holds.

use std::io::Read;

use ndarray_npy::npy::header::{Header, Layout as Order};

use super::data_error;
use super::dtype::{self, Items};
use super::source::read_error;
use crate::Result;
use crate::extend::{Element, error};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST: usize = 64 << 10;
/// The parser's time doubles with each level of brackets, and this bounds it.
const MOST_WORK: usize = 1 << 21;

/// The header for an array of `shape`, with such elements.
pub(super) fn make(element: Element, shape: &[usize]) -> Result<Vec<u8>> {
    dtype::check(element)?;
    let Items { axes, layout } = Items::of(element.layout);
    let shape = [shape, &axes].concat();
    let header =
        Header { type_descriptor: dtype::describe(layout), layout: Order::Standard, shape };
    match header.to_bytes() {
        Ok(bytes) if bytes.len() <= LONGEST && is_shallow(&header.to_string()) => Ok(bytes),
        _ => Err(error!(
            Argument,
            "the type needs a header of over {LONGEST} bytes, or one that is nested too deeply"
        )),
    }
}

/// The bytes of the header with which the `file` starts.
pub(super) fn fetch(label: &str, mut file: impl Read) -> Result<Vec<u8>> {
    let mut next = |len: usize| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = (&mut file).take(len as u64).read_to_end(&mut bytes);
        read.map_err(|why| read_error(label, why))?;
        Ok(bytes)
    };
    let refuse = |found: String| Err(data_error(label, found));
    let start = next(MAGIC.len() + 2)?;
    let width = match start.strip_prefix(MAGIC) {
        Some(&[1, 0]) => 2,
        Some(&[2 | 3, 0]) => 4,
        Some(&[major, minor]) => {
            return refuse(format!("it has the unknown version {major}.{minor}"));
        }
        _ if start.is_empty() => return refuse("it is empty".into()),
        _ if start.starts_with(b"PK") => {
            return refuse("it is a zip archive, such as an .npz: use open_npz".into());
        }
        _ => {
            return refuse(format!(
                "it is no .npy file: it starts with \"{}\"",
                start.escape_ascii()
            ));
        }
    };
    let digits = next(width)?;
    let len = digits.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    if len > LONGEST {
        return refuse(format!("its header has {len} bytes, but at most {LONGEST} are read"));
    }
    let text = next(len)?;
    if digits.len() < width || text.len() < len {
        return refuse("it is too short: it ends inside its header".into());
    }
    Ok([start, digits, text].concat())
}

/// The header whose `bytes` have been fetched.
pub(super) fn parse(label: &str, bytes: &[u8]) -> Result<Header> {
    let version = bytes[MAGIC.len()];
    let text = &bytes[MAGIC.len() + if version == 1 { 4 } else { 6 }..];
    // NumPy writes the first two versions in Latin-1, which the parser takes only as UTF-8. Under
    // Python 2 a length may end in L.
    let text = match version {
        3 => String::from_utf8_lossy(text).into_owned(),
        _ => String::from_iter(text.iter().copied().map(char::from))
            .replace("L,", ",")
            .replace("L)", ")"),
    };
    if !is_shallow(&text) {
        return Err(data_error(label, "its header is nested too deeply"));
    }
    let as_version_3 =
        [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    Header::from_reader(&mut &as_version_3[..]).map_err(|_| {
        data_error(label, format!("its header is not understood: {}", text.trim_end()))
    })
}

/// Whether the parser can read `text` within [`MOST_WORK`].
fn is_shallow(text: &str) -> bool {
    let mut depth = 0_u32;
    let mut work = 0;
    let mut quote = None;
    let mut bytes = text.trim_end().bytes();
    while work <= MOST_WORK
        && let Some(byte) = bytes.next()
    {
        match (quote, byte) {
            // This escape can hide a quote. The parser refuses it, but too late.
            (Some(_), b'\\') => {
                let escaped = bytes.next();
                if escaped == Some(b'N') {
                    return false;
                }
            }
            (Some(open), _) if open == byte => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[') => depth += 1,
            (None, b')' | b']') => depth = depth.saturating_sub(1),
            // A brace may be a set too. No dtype has one, so this need not end.
            (None, b'{') if work > 0 => depth += 2,
            _ => {}
        }
        work += 2 << depth;
    }
    work <= MOST_WORK
}

//! The bytes of one array with its header: a whole `.npy` file, or a member of an archive.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use flate2::read::DeflateDecoder;
use rawzip::{FileReader, RangeReader};

use super::open::OpenFile;
use super::{data_error, header, io_error};
use crate::{Error, Result};

#[derive(Clone, Copy, Default, PartialEq, rankwise_derive::Datatype)]
#[repr(u8)]
pub(super) enum Storage {
    #[default]
    WholeFile,
    Member,
    CompressedMember,
}

/// Where in a file the bytes are.
#[derive(Clone, Copy, Default, rankwise_derive::Datatype)]
#[repr(C)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Their number once they are inflated, which is only a claim until [`Source::check_claimed_len`] has run.
    pub(super) len: usize,
    pub(super) checksum: u32,
    pub(super) storage: Storage,
}

pub(super) struct Source {
    pub(super) label: String,
    pub(super) extent: Extent,
    file: Arc<FileReader>,
    rest: Option<Rest>,
}

/// What comes after the last read of a compressed member.
struct Rest {
    stream: Box<dyn Read>,
    start: usize,
}

/// The system's errors have a number. The others say that bytes are wrong or missing.
pub(super) fn read_error(label: &str, why: io::Error) -> Error {
    match why.raw_os_error() {
        Some(_) => io_error(label, "cannot read it", why),
        None => data_error(label, format_args!("it is damaged: {why}")),
    }
}

impl Source {
    pub(super) fn whole(file: &OpenFile) -> Self {
        let end = file.metadata.len();
        let extent = Extent { end, len: end as usize, ..Extent::default() };
        Self { label: file.label.clone(), extent, file: file.file.clone(), rest: None }
    }

    pub(super) fn member(file: &OpenFile, name: &str, extent: Extent) -> Self {
        Self { label: file.label_of(name), extent, file: file.file.clone(), rest: None }
    }

    fn stream(&self) -> Box<dyn Read> {
        let stored = RangeReader::new(self.file.clone(), self.extent.start..self.extent.end);
        match self.extent.storage {
            Storage::CompressedMember => Box::new(DeflateDecoder::new(stored)),
            _ => Box::new(BufReader::new(stored)),
        }
    }

    pub(super) fn header(&self) -> Result<Vec<u8>> {
        header::fetch(&self.label, self.stream())
    }

    /// Whether a compressed member has as many bytes as it claims. It takes no memory for them.
    pub(super) fn check_claimed_len(&self) -> Result<()> {
        if self.extent.storage == Storage::CompressedMember {
            skip(&mut self.stream(), self.extent.len)
                .map_err(|why| read_error(&self.label, why))?;
        }
        Ok(())
    }

    /// A compressed member is inflated up to that place, and from its start if it has been read further.
    pub(super) fn read_at(&mut self, at: usize, room: &mut [u8]) -> Result<()> {
        let mut read = || {
            if self.extent.storage != Storage::CompressedMember {
                // Unlike the zip crate's `read_exact_at`, this tries again after a signal.
                let place = self.extent.start + at as u64..self.extent.end;
                return RangeReader::new(&self.file, place).read_exact(room);
            }
            let usable = self.rest.take().filter(|rest| rest.start <= at);
            let Rest { mut stream, start } =
                usable.unwrap_or_else(|| Rest { stream: self.stream(), start: 0 });
            skip(&mut stream, at - start)?;
            stream.read_exact(room)?;
            self.rest = Some(Rest { stream, start: at + room.len() });
            Ok(())
        };
        read().map_err(|why| read_error(&self.label, why))
    }
}

fn skip(stream: &mut dyn Read, len: usize) -> io::Result<()> {
    if io::copy(&mut stream.take(len as u64), &mut io::sink())? < len as u64 {
        return Err(io::Error::other("it has fewer bytes than the archive claims"));
    }
    Ok(())
}

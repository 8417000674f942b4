//! The records of a zip archive, which lie around its members.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use rawzip::path::ZipFilePath;
use rawzip::{
    CompressionMethod, DataDescriptorOutput, FileReader, RangeReader, ZipArchive,
    ZipArchiveEntryWayfinder, ZipArchiveWriter, ZipLocator,
};

use super::open::OpenFile;
use super::source::{Extent, Storage};
use super::write::NewFile;
use super::{data_error, header, io_error};
use crate::extend::{pieces, require};
use crate::{Error, Result};

const LONGEST_NAME: usize = 255;

/// The arrays of an archive that is read.
pub(super) struct Directory {
    archive: ZipArchive<Arc<FileReader>>,
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Entry {
    /// Without `.npy`, as NumPy shows it.
    pub(super) name: String,
    way: ZipArchiveEntryWayfinder,
    checksum: u32,
    method: CompressionMethod,
}

fn zip_error(label: &str, why: rawzip::Error) -> Error {
    match why.into_kind() {
        rawzip::ErrorKind::IO(why) if why.raw_os_error().is_some() => {
            io_error(label, "cannot read it", why)
        }
        why => data_error(label, format_args!("it is damaged, cut short or no .npz file: {why}")),
    }
}

impl Directory {
    /// `None` if the file is an `.npy` file.
    pub(super) fn read(file: &OpenFile) -> Result<Option<Self>> {
        let mut start = Vec::new();
        let read =
            RangeReader::new(&file.file, 0..header::MAGIC.len() as u64).read_to_end(&mut start);
        read.map_err(|why| io_error(&file.label, "cannot read it", why))?;
        if start == header::MAGIC {
            return Ok(None);
        }
        let read = || {
            let buffer = &mut vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
            let archive = ZipLocator::new()
                .locate_in_reader(file.file.clone(), buffer, file.metadata.len())
                .map_err(|(_, why)| why)?;
            let mut records = archive.entries(buffer);
            let mut entries = Vec::new();
            while let Some(record) = records.next_entry()? {
                let name = String::from_utf8_lossy(record.file_path().as_bytes());
                entries.extend(name.strip_suffix(".npy").map(|name| Entry {
                    name: name.into(),
                    way: record.wayfinder(),
                    checksum: record.crc32(),
                    method: record.compression_method(),
                }));
            }
            Ok(Some(Self { archive, entries }))
        };
        read().map_err(|why| zip_error(&file.label, why))
    }

    /// As in NumPy, the last of several entries with one name counts.
    pub(super) fn find(&self, file: &OpenFile, name: &str) -> Result<Extent> {
        let Some(entry) = self.entries.iter().rfind(|entry| entry.name == name) else {
            let names = Vec::from_iter(self.entries.iter().map(|entry| &entry.name));
            return Err(data_error(
                &file.label,
                format_args!("it has no array {name:?}, only {names:?}"),
            ));
        };
        self.extent_of(file, entry)
    }

    pub(super) fn extent_of(&self, file: &OpenFile, entry: &Entry) -> Result<Extent> {
        let label = file.label_of(&entry.name);
        let member = self.archive.get_entry(entry.way).map_err(|why| zip_error(&label, why))?;
        let (start, end) = member.compressed_data_range();
        let end = end.min(file.metadata.len()).max(start);
        let (storage, len) = match entry.method {
            CompressionMethod::STORE => (Storage::Member, end - start),
            CompressionMethod::DEFLATE => {
                (Storage::CompressedMember, entry.way.uncompressed_size_hint())
            }
            other => {
                return Err(data_error(
                    label,
                    format_args!(
                        "it is compressed with {other}: save it with np.savez or np.savez_compressed"
                    ),
                ));
            }
        };
        Ok(Extent { start, end, len: len as usize, checksum: entry.checksum, storage })
    }
}

/// The arrays of an archive that is written.
pub(super) struct Members {
    all: Vec<Member>,
    /// It writes nowhere, and only says where the next member begins.
    rehearsal: ZipArchiveWriter<io::Sink>,
}

pub(super) struct Member {
    file_name: String,
    pub(super) bytes: Range<usize>,
    pub(super) checksum: u32,
}

impl Members {
    pub(super) fn new() -> Self {
        Self { all: Vec::new(), rehearsal: ZipArchiveWriter::new(io::sink()) }
    }

    /// Finds the place of one more array, of `len` bytes.
    pub(super) fn add(&mut self, name: &str, len: usize) -> Result<&mut Member> {
        let file_name = format!("{name}.npy");
        let is_kept = ZipFilePath::from_str(&file_name).as_str() == file_name;
        require!(
            (1..=LONGEST_NAME).contains(&name.len())
                && is_kept
                && !name.contains(char::is_control)
                && !name.ends_with(".npy"),
            "{name:.300?} cannot be the name of an array: that has 1 to {LONGEST_NAME} bytes, is a \
             plain relative path without control characters, and does not end in .npy"
        )?;
        require!(
            self.all.iter().all(|it| it.file_name != file_name),
            "the archive has an array {name:?} already"
        )?;
        let start = write_stand_in(&mut self.rehearsal, &file_name, len, 0);
        self.all.push(Member { file_name, bytes: start..start + len, checksum: 0 });
        Ok(self.all.last_mut().expect("it was just added"))
    }

    /// Writes all of the `file` that is no member.
    pub(super) fn write_records(&self, file: &mut NewFile) {
        let mut archive = ZipArchiveWriter::new(Records { file, at: 0, ahead: &self.all });
        for Member { file_name, bytes, checksum } in &self.all {
            write_stand_in(&mut archive, file_name, bytes.len(), *checksum);
        }
        archive.finish().expect(CANNOT_FAIL);
    }
}

const CANNOT_FAIL: &str = "the names are checked, and these writers take all";

/// Writes a member of zeros, and returns where those begin.
fn write_stand_in(
    archive: &mut ZipArchiveWriter<impl Write>,
    file_name: &str,
    len: usize,
    checksum: u32,
) -> usize {
    let (mut member, _) = archive.new_file(file_name).start().expect(CANNOT_FAIL);
    let start = member.stream_offset();
    let zeros = vec![0; len.min(1 << 20)];
    for piece in pieces(len, zeros.len()) {
        member.write_all(&zeros[..piece.len()]).expect(CANNOT_FAIL);
    }
    member.finish(DataDescriptorOutput::new(checksum, len as u64)).expect(CANNOT_FAIL);
    start as usize
}

/// Takes a whole archive, and writes only what lies outside its members.
struct Records<'a> {
    file: &'a mut NewFile,
    at: usize,
    /// The members that have not ended yet.
    ahead: &'a [Member],
}

impl Write for Records<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        match self.ahead {
            [next, later @ ..] if next.bytes.contains(&self.at) => {
                if self.at + data.len() == next.bytes.end {
                    self.ahead = later;
                }
            }
            _ => self.file.write(self.at, data),
        }
        self.at += data.len();
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Reads and writes bytes at a place in a file.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use crate::types::Byte;

/// Repeats `call`, which gets the number of bytes that are done, until all `len` are.
fn repeat(len: usize, at_zero: io::ErrorKind, call: impl Fn(usize) -> isize) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match usize::try_from(call(done)).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(at_zero.into()),
            Ok(more) => done += more,
            Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
            Err(why) => return Err(why),
        }
    }
    Ok(())
}

/// macOS refuses more in one call.
const LONGEST: usize = 1 << 30;

pub(crate) fn read_at(file: &File, at: usize, data: &mut [Byte]) -> io::Result<()> {
    let (start, len) = (data.as_mut_ptr(), data.len());
    // SAFETY: the kernel writes only to the rest of `data`.
    repeat(len, io::ErrorKind::UnexpectedEof, |done| unsafe {
        let (rest, len) = (start.add(done).cast(), LONGEST.min(len - done));
        libc::pread(file.as_raw_fd(), rest, len, (at + done) as libc::off_t)
    })
}

/// Also has the system begin to pass the bytes on to the disk.
pub(crate) fn write_at(file: &File, at: usize, data: &[Byte]) -> io::Result<()> {
    // SAFETY: the kernel reads only the rest of `data`.
    repeat(data.len(), io::ErrorKind::WriteZero, |done| unsafe {
        let (rest, len) = (data[done..].as_ptr().cast(), LONGEST.min(data.len() - done));
        libc::pwrite(file.as_raw_fd(), rest, len, (at + done) as libc::off_t)
    })?;
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointer. It waits for nothing, and so leaves every error to `fsync`.
    unsafe {
        let flags = libc::SYNC_FILE_RANGE_WRITE;
        libc::sync_file_range(file.as_raw_fd(), at as _, data.len() as _, flags)
    };
    Ok(())
}

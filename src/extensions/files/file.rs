//! Reads and writes bytes at a place in a file.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use crate::extend::{Byte, bytes};

/// macOS refuses more in one call.
const LONGEST: usize = 1 << 30;

pub(crate) fn read_at(file: &File, at: usize, data: &mut [Byte]) -> io::Result<()> {
    let len = data.len();
    file.read_exact_at(bytes::as_values(data, len), at as u64)
}

/// Also has the system begin to pass the bytes on to the disk.
///
/// `FileExt::write_all_at` needs `u8`s, which a `Byte` may not be.
pub(crate) fn write_at(file: &File, at: usize, data: &[Byte]) -> io::Result<()> {
    let mut done = 0;
    while done < data.len() {
        let rest = &data[done..data.len().min(done + LONGEST)];
        // SAFETY: the kernel reads only `rest`.
        let written = unsafe {
            libc::pwrite(file.as_raw_fd(), rest.as_ptr().cast(), rest.len(), (at + done) as _)
        };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(more) => done += more,
            Err(why) if why.kind() == io::ErrorKind::Interrupted => {}
            Err(why) => return Err(why),
        }
    }
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointer. It waits for nothing, and so leaves every error to `fsync`.
    unsafe {
        let flags = libc::SYNC_FILE_RANGE_WRITE;
        libc::sync_file_range(file.as_raw_fd(), at as _, data.len() as _, flags)
    };
    Ok(())
}

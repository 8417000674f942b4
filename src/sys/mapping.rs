//! Memory that does not come from MPI, and so may outlive it: a process's own, or one host's.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustix::fs::Mode;
use rustix::shm::{self, OFlags};

/// Bytes that start as zero. Dropping them affects no other process.
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    /// The smallest page size, to which the start is aligned.
    pub(crate) const ALIGN: usize = 4096;

    pub(crate) fn private(len: usize) -> io::Result<Self> {
        MmapMut::map_anon(len.max(1)).map(|map| Self(map.into()))
    }

    /// The start of these bytes, which must lie in the mapping.
    #[inline(always)]
    pub(crate) fn at(&self, start: usize, len: usize) -> *mut u8 {
        assert!(start <= self.0.len() && len <= self.0.len() - start);
        self.0.as_mut_ptr().wrapping_add(start)
    }

    /// The word at `start`. Whoever follows a pointer from [`Self::at`] must keep clear of it.
    #[inline(always)]
    pub(crate) fn word(&self, start: usize) -> &AtomicU64 {
        assert!(start.is_multiple_of(8));
        // SAFETY: it is aligned, lies in the mapping, and is only used atomically.
        unsafe { AtomicU64::from_ptr(self.at(start, 8).cast()) }
    }
}

/// POSIX shared memory, which on Linux lies in `/dev/shm`.
pub(crate) struct SharedFile {
    file: OwnedFd,
    len: usize,
    /// On the rank that has made it, until the others have opened it.
    name: Option<String>,
}

impl SharedFile {
    fn name(token: u64) -> String {
        format!("/rankwise-{token:x}")
    }

    /// It takes no memory yet. The `token` must be random.
    pub(crate) fn create(token: u64, len: usize) -> io::Result<Self> {
        let name = Self::name(token);
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
        let file = shm::open(&name, flags, Mode::RUSR | Mode::WUSR)?;
        let this = Self { file, len: len.max(1), name: Some(name) };
        rustix::fs::ftruncate(&this.file, this.len as u64)?;
        Ok(this)
    }

    pub(crate) fn open(token: u64, len: usize) -> io::Result<Self> {
        let file = shm::open(Self::name(token), OFlags::RDWR, Mode::empty())?;
        assert!(rustix::fs::fstat(&file)?.st_size as usize >= len.max(1));
        Ok(Self { file, len: len.max(1), name: None })
    }

    /// From now on the memory is freed with its last mapping, however the processes end.
    pub(crate) fn unlink(&mut self) {
        self.name.take().inspect(|name| _ = shm::unlink(name.as_str()));
    }

    /// Backs `own` with memory near this rank, and maps the whole. To touch a byte that no rank has
    /// backed may raise `SIGBUS`.
    pub(crate) fn map(&self, own: Range<usize>) -> io::Result<Mapping> {
        // A signal undoes the call that it interrupts, so each must be short.
        #[cfg(target_os = "linux")]
        for piece in crate::data::pieces_of::<u8>(own.len()).filter(|piece| !piece.is_empty()) {
            let (start, flags) = (own.start + piece.start, rustix::fs::FallocateFlags::empty());
            let back =
                || rustix::fs::fallocate(&self.file, flags, start as u64, piece.len() as u64);
            rustix::io::retry_on_intr(back)?;
        }
        #[cfg(not(target_os = "linux"))]
        let _ = own;
        MmapOptions::new().len(self.len).map_raw(&self.file).map(Mapping)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        self.unlink();
    }
}

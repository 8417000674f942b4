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

    /// Maps POSIX shared memory, which on Linux lies in `/dev/shm`, on the `ranks` of a host. This is the
    /// one at `index`, and their `own` ranges must cover `len`. The `token` must be random.
    ///
    /// `agree` must wait for all of them, and fail on all if any passes an error.
    pub(crate) fn shared<E>(
        token: u64,
        [index, ranks]: [usize; 2],
        len: usize,
        own: Range<usize>,
        agree: impl Fn(io::Result<()>) -> Result<(), E>,
    ) -> Result<Self, E> {
        let (name, len, mut file) = (format!("/rankwise-{token:x}"), len.max(1), None);
        let mut open_if = |is_due: bool, flags: OFlags| {
            if is_due {
                let opened = shm::open(&name, flags | OFlags::RDWR, Mode::RUSR | Mode::WUSR)?;
                let opened = file.insert(opened);
                if index == 0 {
                    rustix::fs::ftruncate(opened, len as u64)?;
                }
            }
            Ok(())
        };
        let opened = agree(open_if(index == 0 && ranks > 1, OFlags::CREATE | OFlags::EXCL))
            .and_then(|()| agree(open_if(index > 0, OFlags::empty())));
        // From now on the memory is freed with its last mapping, however the processes end.
        if index == 0 && file.is_some() {
            let _ = shm::unlink(&name);
        }
        opened?;
        match file.map_or_else(|| Self::private(len), |file| map(file, len, own)) {
            Ok(mapping) => agree(Ok(())).map(|()| mapping),
            Err(why) => agree(Err(why)).map(|()| unreachable!("this rank has failed")),
        }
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

/// Backs `own` with memory near this rank, and maps the whole. To touch a byte that no rank has backed
/// may raise `SIGBUS`.
fn map(file: OwnedFd, len: usize, own: Range<usize>) -> io::Result<Mapping> {
    assert!(rustix::fs::fstat(&file)?.st_size as usize >= len);
    // A signal undoes the call that it interrupts, so each must be short.
    #[cfg(target_os = "linux")]
    for piece in crate::types::pieces_of::<u8>(own.len()).filter(|piece| !piece.is_empty()) {
        let (start, flags) = (own.start + piece.start, rustix::fs::FallocateFlags::empty());
        let back = || rustix::fs::fallocate(&file, flags, start as u64, piece.len() as u64);
        rustix::io::retry_on_intr(back)?;
    }
    #[cfg(not(target_os = "linux"))]
    let _ = own;
    MmapOptions::new().len(len).map_raw(&file).map(Mapping)
}

//! Memory that does not come from MPI, and so may outlive it: a process's own, or one host's.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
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
        let name = format!("/rankwise-{token:x}");
        let mut file = None;
        let mut open = |flags: OFlags| {
            let opened = shm::open(&name, flags | OFlags::RDWR, Mode::RUSR | Mode::WUSR)?;
            let opened = file.insert(File::from(opened));
            if index == 0 { opened.set_len(len.max(1) as u64) } else { Ok(()) }
        };
        let creates = index == 0 && ranks > 1;
        let opened = agree(if creates { open(OFlags::CREATE | OFlags::EXCL) } else { Ok(()) })
            .and_then(|()| agree(if index > 0 { open(OFlags::empty()) } else { Ok(()) }));
        // From now on the memory is freed with its last mapping, however the processes end.
        if creates && file.is_some() {
            let _ = shm::unlink(&name);
        }
        opened?;
        match Self::of(file, len, own) {
            Ok(mapping) => agree(Ok(())).map(|()| mapping),
            Err(why) => agree(Err(why)).map(|()| unreachable!("this rank has failed")),
        }
    }

    /// Makes a file for `len` bytes in `/dev/shm` that never has a name, so that nothing is left of it
    /// however the processes end. While it is open, others may [find](Self::find_unnamed) it by its
    /// *address*: the process, the descriptor, the device and the inode.
    pub(crate) fn create_unnamed(len: usize) -> io::Result<(File, [u64; 4])> {
        let mut options = File::options();
        options.read(true).write(true).mode(0o600);
        // Without this flag the folder cannot be opened for writing.
        #[cfg(target_os = "linux")]
        options.custom_flags(libc::O_TMPFILE);
        let file = options.open("/dev/shm")?;
        file.set_len(len.max(1) as u64)?;
        let about = file.metadata()?;
        let address =
            [std::process::id().into(), file.as_raw_fd() as u64, about.dev(), about.ino()];
        Ok((file, address))
    }

    /// Opens such a file of another process, if `/proc` lets this one reach it.
    pub(crate) fn find_unnamed([process, descriptor, device, inode]: [u64; 4]) -> Option<File> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        // In another pid namespace the path may lead to any file.
        fs::metadata(&path).ok().filter(|found| found.dev() == device && found.ino() == inode)?;
        File::options().read(true).write(true).open(path).ok()
    }

    /// Backs `own` with memory near this rank, and maps the whole `file`. To touch a byte that no rank has
    /// backed may raise `SIGBUS`. Without a file the memory is private.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn of(file: Option<File>, len: usize, own: Range<usize>) -> io::Result<Self> {
        let Some(file) = file else { return Self::private(len) };
        assert!(file.metadata()?.len() >= len as u64);
        // A signal undoes the call that it interrupts, so each must be short.
        #[cfg(target_os = "linux")]
        for piece in
            crate::types::pieces(own.len(), crate::types::PIECE).filter(|piece| !piece.is_empty())
        {
            let start = (own.start + piece.start) as u64;
            let flags = rustix::fs::FallocateFlags::empty();
            rustix::io::retry_on_intr(|| {
                rustix::fs::fallocate(&file, flags, start, piece.len() as u64)
            })?;
        }
        MmapOptions::new().len(len.max(1)).map_raw(&file).map(Self)
    }

    /// The start of these bytes, which must lie in the mapping.
    #[inline]
    pub(crate) fn at(&self, start: usize, len: usize) -> *mut u8 {
        assert!(start <= self.0.len() && len <= self.0.len() - start);
        self.0.as_mut_ptr().wrapping_add(start)
    }

    /// The word at `start`. Whoever follows a pointer from [`Self::at`] must keep clear of it.
    #[inline]
    pub(crate) fn word(&self, start: usize) -> &AtomicU64 {
        assert!(start.is_multiple_of(8));
        // SAFETY: it is aligned, lies in the mapping, and is only used atomically.
        unsafe { AtomicU64::from_ptr(self.at(start, 8).cast()) }
    }
}

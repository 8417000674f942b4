//! What the operating system allows this process. Only Linux is asked; others allow everything.

use std::ffi::{CStr, OsStr, c_void};
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FileType, fstat, statvfs};

use super::process::entries;

/// Of the time between two polls no more than this counts: the job may have been suspended.
pub(crate) const LONGEST_GAP: Duration = Duration::from_millis(100);

/// Gives up the core between two polls of a wait that has lasted for `waited`.
pub(crate) fn rest(waited: Duration) {
    if waited < Duration::from_millis(20) {
        thread::yield_now();
    } else {
        thread::sleep(Duration::from_micros(200));
    }
}

/// The first value that `poll` gives within `limit`.
pub(crate) fn poll_for<T>(limit: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match poll() {
            None if start.elapsed() < limit => rest(start.elapsed()),
            found => return found,
        }
    }
}

/// Ends this process, running no exit handler: one of them may wait for MPI.
pub(super) fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

/// Runs `handler` with the status when this process exits, but not when a fork of it does. Only glibc
/// tells the status.
pub(crate) fn at_exit(handler: fn(Option<u8>)) {
    struct Handler {
        run: fn(Option<u8>),
        process: u32,
    }
    static HANDLER: OnceLock<Handler> = OnceLock::new();
    fn run(status: Option<u8>) {
        if let Some(handler) = HANDLER.get().filter(|it| it.process == std::process::id()) {
            (handler.run)(status);
        }
    }
    HANDLER.get_or_init(|| Handler { run: handler, process: std::process::id() });
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(i32, *mut c_void), data: *mut c_void) -> i32;
        }
        extern "C" fn with_status(status: i32, _: *mut c_void) {
            run(Some(status as u8));
        }
        // SAFETY: the handler has glibc's signature, and does not read its pointer.
        if unsafe { on_exit(with_status, null_mut()) } == 0 {
            return;
        }
    }
    extern "C" fn without_status() {
        run(None);
    }
    // SAFETY: the handler has C's signature.
    unsafe { libc::atexit(without_status) };
}

/// The program or shared library that holds `address`.
pub(super) fn file_with(address: *const c_void) -> PathBuf {
    // SAFETY: `dladdr` takes any address, and leaves the name null or points it to a C string.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        (!info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    };
    OsStr::from_bytes(name.unwrap_or_default().to_bytes()).into()
}

/// Whether this host has the device of a fabric that MPI can use without the kernel. InfiniBand's also
/// stands for RoCE, Omni-Path and EFA. The others are Slingshot's and Aries's.
pub(crate) fn has_a_fabric() -> bool {
    // The folder also exists with drivers alone, and adapters need not be numbered from 0.
    entries("/dev/infiniband".into())
        .any(|entry| entry.file_name().as_bytes().starts_with(b"uverbs"))
        || ["/dev/cxi0", "/dev/kgni0"].iter().any(|device| fs::exists(device).unwrap_or(false))
}

/// Whether this is the thread that the process began with.
pub(crate) fn is_main_thread() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::thread::gettid() == rustix::process::getpid();
    #[cfg(not(target_os = "linux"))]
    return thread::current().name() == Some("main");
}

/// Gives the launcher time to read and pass on what this process wrote. It drops the rest on abort.
pub(super) fn let_output_drain() {
    let _ = std::io::stdout().flush();
    // SAFETY: a null pointer stands for all of C's streams.
    unsafe { libc::fflush(null_mut()) };
    let stderr = std::io::stderr();
    if fstat(&stderr).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo()) {
        let unread = || rustix::io::ioctl_fionread(&stderr).unwrap_or(0);
        poll_for(Duration::from_millis(500), || (unread() == 0).then_some(()));
    }
    thread::sleep(Duration::from_millis(50));
}

/// How often this thread has lost its core to another while it could still run, if the system says.
pub(crate) fn involuntary_switches() -> Option<u64> {
    #[cfg(target_os = "linux")]
    {
        let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: it writes only `usage`, which is plain integers.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
            usage.assume_init()
        };
        // Some sandboxes count nothing. Any thread that has started MPI has slept or been interrupted.
        (usage.ru_nivcsw + usage.ru_nvcsw > 0).then_some(usage.ru_nivcsw as u64)
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// The bytes of a file system.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub(crate) size: u64,
    pub(crate) free: u64,
}

/// The bytes of `/dev/shm` that we leave free for each rank. MPI's own segments are sparse files that
/// grow with use, and raise `SIGBUS` if they cannot.
pub(crate) const ROOM_FOR_MPI: u64 = 4 << 20;

/// The room in `/dev/shm`, if it is there and has a limit.
pub(crate) fn shared_memory() -> Option<Room> {
    let stat = statvfs("/dev/shm").ok().filter(|stat| stat.f_blocks > 0)?;
    let [size, free] =
        [stat.f_blocks, stat.f_bavail].map(|count| count.saturating_mul(stat.f_frsize));
    Some(Room { size, free })
}

/// Whether peers are barred from copying this process's memory with `process_vm_readv`.
#[cfg(target_os = "linux")]
pub(crate) fn single_copy_denied() -> bool {
    use rustix::process::{DumpableBehavior, dumpable_behavior};
    let (mut from, mut to) = (1_u8, 0_u8);
    let span = |byte: *mut u8| libc::iovec { iov_base: byte.cast(), iov_len: 1 };
    // SAFETY: it copies one local byte to another.
    let copied = unsafe {
        libc::process_vm_readv(libc::getpid(), &span(&mut to), 1, &span(&mut from), 1, 0)
    };
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    copied != 1
        || dumpable_behavior().is_ok_and(|state| state != DumpableBehavior::Dumpable)
        || matches!(yama.trim(), "2" | "3")
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn single_copy_denied() -> bool {
    false
}

/// The numbers of the processors that this thread may run on.
fn affinity() -> Vec<usize> {
    #[cfg(target_os = "linux")]
    if let Ok(set) = rustix::thread::sched_getaffinity(None) {
        return (0..MOST_PROCESSORS).filter(|&processor| set.is_set(processor)).collect();
    }
    (0..thread::available_parallelism().map_or(1, usize::from).min(MOST_PROCESSORS)).collect()
}

const MOST_PROCESSORS: usize = 1024;

/// One bit for each processor that this thread may run on.
pub(crate) fn allowed_processors() -> [u64; MOST_PROCESSORS / 64] {
    let mut words = [0; MOST_PROCESSORS / 64];
    for processor in affinity() {
        words[processor / 64] |= 1 << (processor % 64);
    }
    words
}

/// The number of processors that this thread may run on, and that the host has.
pub(crate) fn processors() -> [usize; 2] {
    let allowed = affinity().len();
    // SAFETY: it only reads a number.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    [allowed, online.try_into().unwrap_or(allowed)]
}

/// The socket, the NUMA node and the last cache that this thread is bound to. Each is `u32::MAX` if
/// it may run on several, or if the system does not say.
pub(crate) fn place() -> [u32; 3] {
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let read = |file: PathBuf| number(&fs::read_to_string(file).ok()?);
    let node = |entry: fs::DirEntry| number(entry.file_name().to_str()?.strip_prefix("node")?);
    let common = |of_folder: &dyn Fn(PathBuf) -> Option<u32>| {
        let folder = |processor| format!("/sys/devices/system/cpu/cpu{processor}").into();
        let mut all = affinity().into_iter().map(folder).map(of_folder);
        let first = all.next().flatten();
        first.filter(|_| all.all(|next| next == first)).unwrap_or(u32::MAX)
    };
    [
        common(&|folder| read(folder.join("topology/physical_package_id"))),
        common(&|folder| entries(folder).find_map(node)),
        common(&|folder| read(folder.join("cache/index3/shared_cpu_list"))),
    ]
}

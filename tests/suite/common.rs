//! The paths, and inputs that every rank can compute for every other.

use std::time::Duration;

use rankwise::op::{self, Op};
use rankwise::{Comm, Datatype, Link, Settings};

pub type Outcome = rankwise::Result<()>;

/// The cap on the capped path. It is odd, so that it cuts through elements.
pub const CAP: usize = 1021;
pub const SMALLEST_CAP: usize = 128;

/// Runs `test` on a duplicate of `world` for each path. The default path comes first.
pub fn on_every_path(world: &Comm, mut test: impl FnMut(&Comm) -> Outcome) -> Outcome {
    if let Ok(expected) = std::env::var("RANKWISE_EXPECT_MPI") {
        let library = rankwise::__private::testing::library();
        assert!(library.starts_with(&expected), "{library} is not {expected}");
    }
    if let Ok(layout) = std::env::var("RANKWISE_EXPECT_HOSTS") {
        let (report, ranks) = (world.report(), 0..world.size());
        let hosts: Vec<_> =
            ranks.map(|rank| (report.host_of(rank).unwrap() + 1).to_string()).collect();
        assert_eq!(hosts.join(","), layout);
    }
    if std::env::var_os("RANKWISE_EXPECT_DENIED").is_some() {
        assert!(world.report().to_string().contains("process_vm_readv is denied"));
    }
    let fast = || Settings::new().check(false);
    let paths = [
        ("default", fast()),
        ("node off", fast().node(false).link(Link::Fast)),
        ("checked", Settings::new().check(true).link(Link::Slow)),
        ("capped", fast().node(false).max_message(CAP)),
        ("watched", fast().node(false).link(Link::Slow).timeout(Duration::from_secs(100))),
    ];
    for (name, settings) in paths {
        struct Say(&'static str);
        impl Drop for Say {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("on the path: {}", self.0);
                }
            }
        }
        let _say = Say(name);
        test(&world.with_settings(settings)?).inspect_err(|_| eprintln!("on the path: {name}"))?;
    }
    Ok(())
}

/// Lengths of 8-byte elements on both sides of each threshold: a flag's line, a mailbox, a round.
pub const LENGTHS: [usize; 13] = [0, 1, 2, 6, 7, 40, 506, 512, 513, 2040, 2049, 8193, 20_011];

/// Rank `rank`'s input for the case `seed`.
pub fn input<T>(seed: u64, rank: usize, len: usize, make: impl Fn(u64) -> T) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(seed * 1000 + rank as u64);
    (0..len).map(|_| make(rng.u64(..))).collect()
}

/// The serial fold of the inputs of `ranks`, in order.
pub fn fold<T: Datatype>(
    ranks: impl IntoIterator<Item = usize>,
    input: impl Fn(usize) -> Vec<T>,
    op: &impl Op<T>,
) -> Vec<T> {
    let join = |a: Vec<T>, b: Vec<T>| a.into_iter().zip(b).map(|(a, b)| op.combine(a, b)).collect();
    ranks.into_iter().map(input).reduce(join).expect("at least one rank")
}

/// A whole number, so that sums are exact in any order.
pub fn whole(bits: u64) -> f64 {
    (bits % 2001) as f64 - 1000.0
}

/// The map x → ax + b as `[a, b]`.
pub fn affine(bits: u64) -> [u32; 2] {
    [bits as u32 | 1, (bits >> 32) as u32]
}

/// Composes affine maps, which is associative but does not commute.
pub fn compose() -> impl Op<[u32; 2]> + Copy + Send + 'static {
    op::from_fn(|[a, b]: [u32; 2], [c, d]| [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)])
}

/// As `assert_eq!`, but names only the first difference.
#[track_caller]
pub fn same<T: PartialEq + std::fmt::Debug>(got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len(), "the lengths differ");
    if let Some(at) = got.iter().zip(expected).position(|(got, expected)| got != expected) {
        panic!("element {at} of {} is {:?}, not {:?}", got.len(), got[at], expected[at]);
    }
}

/// Asserts that `outcome` is an error of `kind` whose message has all of `parts`.
#[track_caller]
pub fn refused<T>(outcome: rankwise::Result<T>, kind: rankwise::ErrorKind, parts: &[&str]) {
    let Err(error) = outcome else { panic!("no error, though {parts:?} was expected") };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}

//! The settings, from code and from the environment.

mod merge;
mod parse;
mod spelling;

use std::path::PathBuf;
use std::time::Duration;

use crate::types::{Result, error};
use parse::Form;

pub(crate) use merge::{Choices, CommSettings};
pub(crate) use spelling::misspelt;

/// Settings made in code. Most have a twin in the environment, which they override.
///
/// A setting that only some ranks have holds for all. Two different values are an error.
///
/// ```
/// use std::time::Duration;
///
/// rankwise::Settings::new().check(true).timeout(Duration::from_secs(600)).run(|world| {
///     Ok(world.barrier()?)
/// });
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Settings {
    /// By [`Key`].
    values: [Option<u64>; KEYS.len()],
    trace: Option<PathBuf>,
    pub(crate) skip_comparison: bool,
    pub(crate) threads: bool,
    singleton: Option<bool>,
    color: Option<usize>,
}

/// How [`Comm::all_gather_interleaved`](crate::Comm::all_gather_interleaved) moves its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interleaving {
    /// Whichever form is faster on this MPI and path.
    Auto,
    /// Each rank packs its elements side by side.
    Packed,
    /// MPI reads and writes them in place, through a resized vector datatype.
    Strided,
}

/// How a long reduction crosses the network. The choice changes the order of additions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// `Fast` on one host or if every host has the device of a fabric, such as InfiniBand. Else `Slow`.
    Auto,
    /// Leave it to the MPI library's own collective. Short calls send more messages in fewer rounds.
    Fast,
    /// Pass small chunks round a ring of the hosts, which keeps a slow link full.
    Slow,
}

/// Makes [`Key`] and [`KEYS`] of one table.
macro_rules! keys {
    ($($key:ident: $variable:literal, $form:expr;)*) => {
        /// The settings on which the ranks of a communicator agree.
        #[derive(Clone, Copy)]
        enum Key { $($key),* }

        /// The variable and the form of each [`Key`].
        const KEYS: [(&str, Form); 7] = [$(($variable, $form)),*];
    };
}

keys! {
    Check: "RANKWISE_CHECK", Form::Switch;
    Timeout: "RANKWISE_TIMEOUT", Form::Time;
    Profile: "RANKWISE_PROFILE", Form::Switch;
    Node: "RANKWISE_NODE", Form::Switch;
    MaxMessage: "RANKWISE_MAX_MESSAGE", Form::Size;
    Interleaved: "RANKWISE_INTERLEAVED", Form::Word(&["auto", "packed", "strided"]);
    Link: "RANKWISE_LINK", Form::Word(&["auto", "fast", "slow"]);
}

const TRACE: &str = "RANKWISE_TRACE";
const SINGLETON: &str = "RANKWISE_SINGLETON";
const MPI: &str = "RANKWISE_MPI";

/// What `RANKWISE_MPI` names, unless it is blank.
#[cfg(not(feature = "link"))]
pub(crate) fn chosen_mpi() -> Option<PathBuf> {
    let value = std::env::var_os(MPI)?;
    let path =
        PathBuf::from(value.to_str().map_or(value.as_os_str(), |it| parse::bare(it).as_ref()));
    // No shell expands the tilde in quotes, or in a file of variables.
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => (!path.as_os_str().is_empty()).then_some(path),
    }
}

impl Settings {
    /// No settings: the environment and the defaults decide.
    ///
    /// ```
    /// rankwise::Settings::new().run(|world| Ok(world.barrier()?));
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to warn of messages that nobody receives (`RANKWISE_CHECK`). It also overrides
    /// [`skip_comparison`](Self::skip_comparison). Calls and messages are compared in any case.
    /// The default is on in debug builds, and off in release builds.
    ///
    /// ```
    /// let settings = rankwise::Settings::new().check(true);
    /// let report = settings.run(|world| Ok(world.report().to_string()));
    /// assert!(report.contains("RANKWISE_CHECK=1"));
    /// ```
    pub fn check(self, on: bool) -> Self {
        self.set(Key::Check, on.into())
    }

    /// How long a call may wait before it reports who is missing and ends the job
    /// (`RANKWISE_TIMEOUT`). Zero, the default, means for ever.
    ///
    /// ```
    /// let settings = rankwise::Settings::new().timeout(std::time::Duration::from_secs(600));
    /// let report = settings.run(|world| Ok(world.report().to_string()));
    /// assert!(report.contains("RANKWISE_TIMEOUT=600"));
    /// ```
    pub fn timeout(self, limit: Duration) -> Self {
        let micros = limit.as_nanos().div_ceil(1000);
        self.set(Key::Timeout, micros.try_into().unwrap_or(u64::MAX))
    }

    /// Whether to print a table of all call sites at the end (`RANKWISE_PROFILE`). Off by default.
    ///
    /// ```
    /// // The table has one row, for this barrier.
    /// rankwise::Settings::new().profile(true).run(|world| Ok(world.barrier()?));
    /// ```
    pub fn profile(self, on: bool) -> Self {
        self.set(Key::Profile, on.into())
    }

    /// Profiles, and writes a trace for Perfetto to `path` at the end (`RANKWISE_TRACE`).
    ///
    /// ```no_run
    /// rankwise::Settings::new().trace("trace.json").run(|world| Ok(world.barrier()?));
    /// ```
    pub fn trace(mut self, path: impl Into<PathBuf>) -> Self {
        self.trace = Some(path.into());
        self
    }

    /// Whether ranks of one host meet in shared memory (`RANKWISE_NODE`). On by default.
    ///
    /// ```
    /// let settings = rankwise::Settings::new().node(false);
    /// let report = settings.run(|world| Ok(world.report().to_string()));
    /// assert!(report.contains("RANKWISE_NODE=0"));
    /// ```
    pub fn node(self, on: bool) -> Self {
        self.set(Key::Node, on.into())
    }

    /// The most bytes in one MPI message, for transports that need a cap (`RANKWISE_MAX_MESSAGE`).
    /// Zero, the default, means no cap.
    ///
    /// ```
    /// let settings = rankwise::Settings::new().max_message(4000);
    /// let report = settings.run(|world| Ok(world.report().to_string()));
    /// assert!(report.contains("RANKWISE_MAX_MESSAGE=4000"));
    /// ```
    pub fn max_message(self, bytes: usize) -> Self {
        self.set(Key::MaxMessage, bytes as u64)
    }

    /// The form of the interleaved gather (`RANKWISE_INTERLEAVED`).
    ///
    /// ```
    /// let settings = rankwise::Settings::new().interleaving(rankwise::Interleaving::Packed);
    /// let report = settings.run(|world| Ok(world.report().to_string()));
    /// assert!(report.contains("RANKWISE_INTERLEAVED=packed"));
    /// ```
    pub fn interleaving(self, form: Interleaving) -> Self {
        self.set(Key::Interleaved, form as u64)
    }

    /// How long reductions cross the network (`RANKWISE_LINK`).
    ///
    /// ```
    /// let settings = rankwise::Settings::new().link(rankwise::Link::Slow);
    /// let report = settings.run(|world| Ok(world.report().to_string()));
    /// assert!(report.contains("RANKWISE_LINK=slow"));
    /// ```
    pub fn link(self, link: Link) -> Self {
        self.set(Key::Link, link as u64)
    }

    /// Whether further threads may communicate, through [`Comm::for_thread`](crate::Comm::for_thread).
    /// MPI is then started with `MPI_THREAD_MULTIPLE`, which slows its messages a little. Off by
    /// default. It counts only where MPI is started, on each rank, and has no twin in the environment.
    ///
    /// ```
    /// rankwise::Settings::new().threads(true).run(|world| {
    ///     let comm = world.for_thread()?;
    ///     std::thread::spawn(|| comm.run(|comm| Ok(comm.barrier()?))).join().unwrap();
    ///     Ok(())
    /// });
    /// ```
    pub fn threads(self, on: bool) -> Self {
        Self { threads: on, ..self }
    }

    /// Whether the program may be a job of one rank although its launcher has started several, as in a
    /// task farm under plain `srun` (`RANKWISE_SINGLETON`). By default that is an error.
    ///
    /// ```
    /// let size = rankwise::Settings::new().singleton(true).run(|world| Ok(world.size()));
    /// assert_eq!(size, 1);
    /// ```
    pub fn singleton(self, on: bool) -> Self {
        Self { singleton: Some(on), ..self }
    }

    /// For a job of several programs, such as `mpirun -n 4 ocean : -n 2 atmosphere`. The first collective
    /// is then one `MPI_Comm_split` of `MPI_COMM_WORLD` by `color`, keyed by rank, and its result is
    /// rankwise's world. Every program must begin with that call, each with a colour of its own below 2³¹.
    ///
    /// It counts only where the world is made, and has no twin in the environment. Messages still name
    /// ranks by their place in the whole job, and a failure ends all programs.
    ///
    /// In C: `MPI_Comm_split`.
    ///
    /// ```
    /// const OCEAN: usize = 1;
    /// rankwise::Settings::new().split_world(OCEAN).run(|ocean| Ok(ocean.barrier()?));
    /// ```
    #[doc(alias("MPI_Comm_split", "MPI_APPNUM"))]
    pub fn split_world(self, color: usize) -> Self {
        Self { color: Some(color), ..self }
    }

    /// Lets collectives of equal lengths go straight to MPI wherever they leave shared memory, for
    /// fabrics that have them in hardware. It has no twin in the environment, and no effect in
    /// checked mode or with a timeout. A rank that never comes is then not noticed.
    ///
    /// # Safety
    ///
    /// On a communicator with this setting, and on those made from it, the ranks' collectives must
    /// match, and every rank's arguments must be valid. Otherwise MPI can write past a buffer. The
    /// limits [beside other MPI code](crate::Comm#beside-other-mpi-code) apply too.
    ///
    /// # Examples
    ///
    /// ```
    /// // SAFETY: all ranks make the same call, with valid arguments.
    /// let settings = unsafe { rankwise::Settings::new().skip_comparison() };
    /// settings.run(|world| Ok(world.all_reduce(&mut [1.0; 8], rankwise::op::Sum)?));
    /// ```
    #[allow(unsafe_code)]
    pub unsafe fn skip_comparison(self) -> Self {
        Self { skip_comparison: true, ..self }
    }

    fn set(mut self, key: Key, value: u64) -> Self {
        self.values[key as usize] = Some(value);
        self
    }

    /// The value at this place of [`KEYS`] that is set here, or else in the environment.
    fn value(&self, at: usize) -> Result<Option<u64>> {
        let (variable, form) = KEYS[at];
        match self.values[at] {
            None => form.read_variable(variable),
            set => Ok(set),
        }
    }

    /// Fills what is unset from the environment.
    pub(crate) fn or_environment(mut self) -> Result<Self> {
        for at in 0..KEYS.len() {
            self.values[at] = self.value(at)?;
        }
        self.trace = self.trace.or_else(|| parse::trace_path(std::env::var_os(TRACE)?));
        Ok(self)
    }

    pub(crate) fn is_singleton(&self) -> Result<bool> {
        match self.singleton {
            Some(on) => Ok(on),
            None => Ok(Form::Switch.read_variable(SINGLETON)? == Some(1)),
        }
    }

    pub(crate) fn color(&self) -> Result<Option<usize>> {
        match self.color {
            Some(color) if i32::try_from(color).is_err() => {
                Err(error!(Setting, "split_world({color}): the colour must be below 2³¹"))
            }
            color => Ok(color),
        }
    }

    /// This rank's timeout, before the ranks have agreed. A setting that is wrong is reported then.
    pub(crate) fn own_timeout(&self) -> Option<Duration> {
        parse::time_limit(self.value(Key::Timeout as usize).ok()??)
    }

    /// Whether `other` has every setting that is made here.
    pub(crate) fn is_part_of(&self, other: &Self) -> bool {
        self.values.iter().zip(other.values).all(|(&own, theirs)| own.is_none() || own == theirs)
            && (self.trace.is_none() || self.trace == other.trace)
            && (self.color.is_none() || self.color == other.color)
            && (other.skip_comparison || !self.skip_comparison)
    }

    pub(crate) fn trace_path(&self) -> Option<&std::path::Path> {
        self.trace.as_deref()
    }
}

//! What a communicator runs on, and which paths it takes.

use std::fmt;

use super::Comm;
use crate::runtime::Route;
use crate::settings::Link;
use crate::sys::{Vendor, library, life, os, symbols};

/// The MPI, hosts, paths, container limits and settings of a communicator. Print it: the text is
/// for people, and may change between releases. Make one with [`Comm::report`].
#[derive(Clone, Debug)]
pub struct Report(Comm);

/// # Reports
///
/// What a communicator runs on, and which paths it takes.
impl Comm {
    /// Describes this communicator. The container's limits and the processors are this rank's.
    /// Not collective.
    ///
    /// In C: `MPI_Get_library_version`.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// let report = world.report();
    /// if world.rank() == 0 {
    ///     println!("{report}");
    /// }
    /// assert!(report.hosts() <= world.size());
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Get_library_version")]
    pub fn report(&self) -> Report {
        Report(self.clone())
    }
}

impl Report {
    /// The number of hosts that the ranks are on.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// assert!((1..=world.size()).contains(&world.report().hosts()));
    /// # Ok(()) });
    /// ```
    pub fn hosts(&self) -> usize {
        self.0.state.hosts.count()
    }

    /// The host of `rank`, or `None` if there is no such rank. Hosts count from 0, in the order of
    /// their first ranks.
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// assert_eq!(world.report().host_of(0), Some(0));
    /// assert_eq!(world.report().host_of(world.size()), None);
    /// # Ok(()) });
    /// ```
    pub fn host_of(&self, rank: usize) -> Option<usize> {
        (rank < self.0.size()).then(|| self.0.state.hosts.of_rank.at(rank))
    }

    /// How long reductions cross the network. It is the same on all ranks, and never [`Link::Auto`].
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::Link;
    /// # rankwise::run(|world| {
    /// assert_ne!(world.report().link(), Link::Auto);
    /// # Ok(()) });
    /// ```
    pub fn link(&self) -> Link {
        if self.0.state.has_a_slow_link { Link::Slow } else { Link::Fast }
    }

    fn route(&self) -> String {
        let state = &self.0.state;
        let switched_off = (!state.settings.node).then_some("switched off");
        match (&state.route, state.job.node_off.or(switched_off)) {
            (Route::Alone, _) => "none is needed for one rank".into(),
            (Route::Node(_), _) => "shared memory (the node path)".into(),
            (Route::TwoLevel(_), _) => "shared memory on each host, and MPI between hosts".into(),
            (Route::Flat, Some(why)) => format!("MPI alone; the node path is off: {why}"),
            (Route::Flat, None) => "MPI alone, since no two ranks share a host".into(),
        }
    }

    fn network(&self) -> String {
        if self.hosts() == 1 {
            return "none is used on one host".into();
        }
        let fabric = match self.0.state.job.has_a_fabric {
            true => "every host has a fabric",
            false => "not every host has a fabric",
        };
        let (way, word) = match self.link() {
            Link::Slow => ("go round a ring in small chunks", "slow"),
            _ => ("use MPI's own collective", "fast"),
        };
        let pins = if self.0.state.settings.link == Link::Auto { "would pin" } else { "pins" };
        format!("{fabric}; long all-reduces {way} (RANKWISE_LINK={word} {pins} this)")
    }

    fn container(&self) -> String {
        let copy = if os::single_copy_denied() { "denied" } else { "allowed" };
        let cap = self.0.state.settings.max_message;
        let cap = cap.map_or("not capped".into(), |bytes| format!("capped at {bytes} bytes"));
        let free = os::shared_memory()
            .map_or("no known limit".into(), |room| format!("{} MiB free", room.free >> 20));
        format!("process_vm_readv is {copy}; messages are {cap}; /dev/shm has {free}")
    }

    fn threads(&self) -> String {
        let calls = if life::allows_threads() { "any may communicate" } else { "one communicates" };
        let [allowed, all] = os::processors();
        if allowed >= all {
            return format!("{calls}; this rank may run on all {all} processors");
        }
        let cure = match library::loaded().vendor {
            Vendor::OpenMpi => {
                " (Open MPI binds by default: launch with --bind-to none, or --map-by slot:PE=CORES)"
            }
            _ => "",
        };
        format!(
            "{calls}; warning: this rank is bound to {allowed} of {all} processors, and rayon or \
             other threads get no more{cure}"
        )
    }

    fn settings(&self) -> String {
        let settings = &self.0.state.settings;
        let [check, profile, node] =
            [settings.check, settings.profile, settings.node].map(u8::from);
        let timeout = settings.timeout.unwrap_or_default().as_secs_f64();
        let cap = settings.max_message.unwrap_or(0);
        let [form, link] = [format!("{:?}", settings.interleaving), format!("{:?}", settings.link)]
            .map(|word| word.to_lowercase());
        format!(
            "RANKWISE_CHECK={check} RANKWISE_TIMEOUT={timeout} RANKWISE_PROFILE={profile} \
             RANKWISE_NODE={node} RANKWISE_MAX_MESSAGE={cap} RANKWISE_INTERLEAVED={form} \
             RANKWISE_LINK={link}"
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let crowded = self.0.state.job.crowded_anywhere;
        let crowded = if crowded { "; on some host the ranks outnumber the cores" } else { "" };
        writeln!(f, "library:   {}", library::loaded())?;
        writeln!(f, "file:      {:?}: {}", symbols::file(), symbols::reason())?;
        writeln!(f, "ranks:     {}", self.0.size())?;
        writeln!(f, "hosts:     {}{crowded}", self.hosts())?;
        let groups = self.0.state.route.host().and_then(|host| host.groups.as_ref());
        let groups = groups.map_or(String::new(), |groups| {
            format!("; this host's ranks form {} groups by cache or socket", groups.count)
        });
        let skips = if self.0.state.skips_comparison { "; calls are not compared" } else { "" };
        writeln!(f, "route:     {}{groups}{skips}", self.route())?;
        writeln!(f, "link:      {}", self.network())?;
        writeln!(f, "threads:   {}", self.threads())?;
        writeln!(f, "container: {}", self.container())?;
        write!(f, "settings:  {}", self.settings())
    }
}

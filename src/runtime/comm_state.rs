//! The state of one communicator.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::context::{Address, Context};
use super::data_phase::DataPhase;
use super::job::Job;
use super::message::{ANY, Destination, Key, LARGEST_PAYLOAD, PACKET_OVERHEAD, Source};
use super::route::{Hosts, Route};
use crate::exchange::{Exchange, Header, Radix, Site, Step, Workspace};
use crate::settings::{CommSettings, Link};
use crate::shm::Mailbox;
use crate::sys::{self, library};
use crate::types::{Error, Result, Runs};

/// No message of a collective is larger, so that every count and displacement fits a C int.
const LARGEST_MESSAGE: usize = 1 << 30;
/// An exchange sends its payload in every round. Beyond so many bytes in all, MPI's own algorithms,
/// which send less, make up for the exchange that goes before them.
const EXCHANGED: usize = 128 << 10;

/// The tags of the bare MPI messages inside a collective, once its ranks have agreed. They lie at the
/// top of MPI's range, since the communicator may be lent to other code.
#[derive(Clone, Copy)]
pub(crate) enum DataTag {
    /// Data between pairs.
    Pairs,
    /// The lengths in a sparse exchange.
    Announcement,
}

impl DataTag {
    pub(crate) fn on(self, comm: &sys::Comm) -> usize {
        comm.largest_tag - self as usize
    }
}

pub(crate) struct CommState {
    pub(crate) job: Rc<Job>,
    pub(crate) raw: sys::Comm,
    /// Its id is the same on all members, and another for each communicator of a rank.
    pub(crate) context: Context,
    /// The call that has made it from another communicator.
    made_at: Option<Site>,
    /// The collectives that this rank has begun.
    pub(crate) count: Cell<u64>,
    /// The rank in the job of each rank here.
    pub(crate) members: Runs,
    pub(crate) hosts: Hosts,
    pub(crate) route: Route,
    pub(crate) settings: CommSettings,
    /// Whether the link between its hosts counts as slow. That changes the order of additions, so it is
    /// never taken from a measured time.
    pub(crate) has_a_slow_link: bool,
    pub(super) steps: Vec<Step>,
    /// By number on the host: the mailboxes that it has to itself, since its first plan of a collective.
    pub(super) mailboxes: OnceCell<Box<[Option<Mailbox>]>>,
    pub(super) workspace: RefCell<Workspace>,
    /// The nonblocking collectives that are not over, and the exchange or the data of the first.
    pub(super) started: RefCell<VecDeque<usize>>,
    pub(super) exchange: RefCell<Exchange>,
    pub(super) data_phase: DataPhase,
    /// The most bytes of payload in the exchange of a blocking call, and of a nonblocking one.
    pub(crate) short: usize,
    pub(super) short_message: usize,
    /// The most bytes that an exchange may join of all ranks' parts. Its early rounds carry few of them.
    pub(crate) joined: usize,
    /// The most bytes in one MPI message.
    pub(crate) cap: usize,
    /// Whether calls of fixed lengths go to MPI without an exchange.
    pub(crate) skips_comparison: bool,
    /// Whether blocking collectives use MPI's nonblocking ones, so that a wait can give up its core, or serve.
    pub(crate) polled: Cell<bool>,
    /// An error that left this rank half way through a collective.
    pub(super) broken: OnceCell<Error>,
}

impl CommState {
    /// Collective over `raw`.
    pub(crate) fn new(
        context: Context,
        raw: sys::Comm,
        made_at: Option<Site>,
        members: Runs,
        settings: CommSettings,
    ) -> Result<Self> {
        let job = &context.job.clone();
        let hosts = Hosts::new(job, &members);
        let has_a_slow_link = match settings.link {
            Link::Auto => hosts.count() > 1 && !job.has_a_fabric,
            link => link == Link::Slow,
        };
        // Through the kernel's TCP a message costs about as much as its way does.
        let radix = if has_a_slow_link { Radix::Two } else { Radix::Four };
        let (route, steps) = Route::new(job, &raw, &members, &hosts, settings.node, radix)?;
        let cap = settings.max_message.map_or(LARGEST_MESSAGE, |cap| cap.min(LARGEST_MESSAGE));
        let in_a_packet = LARGEST_PAYLOAD
            .min(cap.saturating_sub(PACKET_OVERHEAD))
            .saturating_sub(size_of::<Header>());
        let short_message = match raw.size.next_power_of_two().ilog2() as usize {
            0 => usize::MAX,
            rounds => in_a_packet.min(EXCHANGED / rounds),
        };
        let short = match route {
            Route::Flat
                if hosts.count() == 1 && library::loaded().has_shared_memory_collectives() =>
            {
                short_message.min(4096)
            }
            Route::Alone | Route::Flat => short_message,
            Route::TwoLevel(_) => short_message.min(job.mailbox),
            // With more than two ranks the stages are faster early on.
            Route::Node(_) if raw.size > 2 => job.mailbox.min(4096),
            Route::Node(_) => job.mailbox,
        };
        let joined =
            if matches!(route, Route::Flat) && hosts.count() > 1 { in_a_packet } else { short };
        let watched = settings.check || settings.timeout.is_some();
        let through_mpi = matches!(route, Route::Flat | Route::TwoLevel(_));
        job.is_checked.update(|is_checked| is_checked || settings.check);
        Ok(Self {
            context,
            made_at,
            count: Cell::new(0),
            mailboxes: OnceCell::new(),
            workspace: RefCell::default(),
            started: RefCell::default(),
            data_phase: DataPhase::default(),
            exchange: RefCell::new(Exchange::after(&steps)),
            skips_comparison: settings.skip_comparison && through_mpi && !watched,
            polled: Cell::new(job.crowded_anywhere && library::loaded().spins_when_crowded()),
            broken: OnceCell::new(),
            job: job.clone(),
            raw,
            members,
            hosts,
            route,
            settings,
            steps,
            has_a_slow_link,
            short,
            short_message,
            joined,
            cap,
        })
    }

    /// Words for a report that follow a call or a message on it.
    pub(super) fn describe(&self) -> String {
        let id = self.context.id;
        self.made_at.map_or(String::new(), |site| format!(" on communicator {id}, from {site}"))
    }

    pub(crate) fn world_rank(&self, rank: usize) -> usize {
        self.job.world_rank(self.members.at(rank))
    }

    /// Notes that all ranks have `error`, and that `reporter` is to print it if they fail with it.
    #[cold]
    pub(crate) fn agreed(&self, error: Error, reporter: usize) -> Error {
        self.job.agreed_error.replace((reporter != self.raw.rank).then(|| error.to_string()));
        error.settled()
    }

    /// Whether this rank and `peer` use shared memory between them.
    pub(super) fn is_near(&self, peer: usize) -> bool {
        self.route.host().is_some()
            && self.hosts.of_rank.at(peer) == self.hosts.of_rank.at(self.raw.rank)
    }

    /// Numbers a collective, unless an earlier error has left the communicator of no use for them.
    #[inline]
    pub(super) fn next_collective(&self, site: Site) -> Result<u64> {
        if let Some(cause) = self.broken.get() {
            return Err(cause.clone().at(site));
        }
        self.count.update(|count| count + 1);
        Ok(self.count.get())
    }

    #[inline]
    pub(crate) fn destination(&self, Address { context, rank, tag }: Address) -> Destination {
        Destination {
            peer: self.members.at(rank.expect("a message has one destination")),
            key: Key { context, source: self.raw.rank as u32, tag },
            cap: self.cap,
            may_use_a_ring: self.settings.node,
        }
    }

    #[inline]
    pub(crate) fn source(&self, Address { context, rank, tag }: Address) -> Source {
        Source {
            peer: rank.map(|rank| self.members.at(rank)),
            key: Key { context, source: rank.map_or(ANY, |rank| rank as u32), tag },
        }
    }
}

impl Drop for CommState {
    fn drop(&mut self) {
        for mailbox in self.mailboxes.take().unwrap_or_default().into_iter().flatten() {
            self.job.node().close(mailbox);
        }
    }
}

//! The state of one communicator.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use super::route::Hosts;
use super::{Job, Route};
use crate::base::{Error, Result, Runs};
use crate::check::{Header, MessageHeader};
use crate::data::Byte;
use crate::settings::CommSettings;
use crate::shm::Mailbox;
use crate::sys::{self, library, life};
use crate::transport::{Exchange, Links, MessageLink, SLOT, Step, Tag};

/// No message of a collective is larger, so that every count and displacement fits a C int.
const LARGEST_MESSAGE: usize = 1 << 30;
/// An exchange sends its payload in every round. Beyond so many bytes in all, MPI's own algorithms,
/// which send less, make up for the exchange that goes before them.
const EXCHANGED: usize = 128 << 10;

pub(crate) struct CommState {
    pub(crate) job: &'static Job,
    pub(crate) raw: sys::Comm,
    /// The same on all members, and different for any two communicators.
    pub(crate) id: u64,
    /// The collectives that this rank has begun.
    pub(crate) count: Cell<u64>,
    /// The rank in the job of each rank here.
    pub(crate) members: Runs,
    pub(crate) hosts: Hosts,
    pub(crate) route: Route,
    pub(crate) settings: CommSettings,
    pub(super) steps: Vec<Step>,
    /// By number on the host: the mailboxes that it has to itself, since its first plan of a collective.
    pub(super) mailboxes: OnceCell<Box<[Option<Mailbox>]>>,
    /// The communicator for the channels of its next plan, and the first tag that is free there.
    pub(super) plans: RefCell<Option<(Rc<CommState>, usize)>>,
    /// The memory for exchanges. One is under way at a time, since collectives keep their order.
    pub(super) buffers: RefCell<(MessageLink, Vec<Byte>)>,
    /// The exchange of the first nonblocking collective.
    pub(super) exchange: RefCell<Exchange>,
    /// The most bytes of payload in the exchange of a blocking call, and of a nonblocking one.
    pub(crate) short: usize,
    pub(super) short_message: usize,
    /// The most bytes in one message of a collective.
    pub(crate) cap: usize,
    /// Whether every point-to-point message is a header and pieces.
    pub(crate) framed: bool,
    /// Whether calls of fixed lengths go to MPI without an exchange.
    pub(crate) skips_comparison: bool,
    /// Whether blocking collectives use MPI's nonblocking ones, so that a wait can give up its core, or serve.
    pub(super) polled: Cell<bool>,
    /// Whether all its messages are rankwise's own.
    pub(super) is_for_plans: Cell<bool>,
    /// Headers that a probe has taken in, by source and tag, oldest first.
    pub(super) probed: RefCell<Vec<(usize, usize, MessageHeader)>>,
    /// The first nonblocking collective that is to be handed over to MPI, and the last that was.
    pub(super) hand_over_from: Cell<u64>,
    pub(super) handed_over: Cell<u64>,
    /// The last that was handed over with its data outside frames.
    pub(super) unframed: Cell<u64>,
    /// An error that left this rank half way through a collective.
    pub(super) broken: OnceCell<Error>,
}

impl CommState {
    /// Collective over `raw`. `serial` is the largest `Runtime::next_serial` of its ranks.
    pub(crate) fn new(
        job: &'static Job,
        raw: sys::Comm,
        serial: u64,
        members: Runs,
        settings: CommSettings,
    ) -> Result<Rc<Self>> {
        let hosts = Hosts::new(job, &members);
        let (route, steps) = Route::new(job, &raw, &members, &hosts, settings.node)?;
        let cap = settings.max_message.map_or(LARGEST_MESSAGE, |cap| cap.min(LARGEST_MESSAGE));
        let short_message = match raw.size.next_power_of_two().ilog2() as usize {
            0 => usize::MAX,
            rounds => SLOT.min(cap).saturating_sub(size_of::<Header>()).min(EXCHANGED / rounds),
        };
        let watched = settings.check || settings.timeout.is_some();
        let through_mpi = matches!(route, Route::Flat | Route::TwoLevel(_));
        let state = Rc::new(Self {
            // Communicators with the same first rank have different serial numbers.
            id: serial << 24 | job.world_rank(members.at(0)) as u64,
            count: Cell::new(0),
            mailboxes: OnceCell::new(),
            plans: RefCell::default(),
            buffers: RefCell::default(),
            exchange: RefCell::new(Exchange::after(&steps)),
            short: match route {
                Route::Flat
                    if hosts.count() == 1 && library::loaded().has_shared_memory_collectives() =>
                {
                    short_message.min(4096)
                }
                Route::Alone | Route::Flat => short_message,
                Route::TwoLevel(_) => short_message.min(hosts.mailbox),
                // With more than two ranks the stages are faster early on.
                Route::Node(_) => hosts.mailbox.min(if raw.size > 2 { 4096 } else { SLOT }),
            },
            framed: settings.check || settings.max_message.is_some(),
            skips_comparison: settings.skip_comparison && through_mpi && !watched,
            polled: Cell::new(job.crowded_anywhere && library::loaded().spins_when_crowded()),
            is_for_plans: Cell::new(false),
            probed: RefCell::default(),
            hand_over_from: Cell::new(u64::MAX),
            handed_over: Cell::new(0),
            unframed: Cell::new(0),
            broken: OnceCell::new(),
            job,
            raw,
            members,
            hosts,
            route,
            settings,
            steps,
            short_message,
            cap,
        });
        job.runtime.register(&state, serial);
        Ok(state)
    }

    /// The links for an exchange. Only a `blocking` call may use the mailboxes that all communicators share.
    #[inline(always)]
    pub(super) fn links<'a>(
        &'a self,
        messages: &'a mut MessageLink,
        blocking: bool,
        tries: u32,
    ) -> Links<'a> {
        let (node, own) = (self.job.node.as_ref(), self.mailboxes.get().map_or(&[][..], |own| own));
        let shared = node.filter(|_| blocking).map_or(&[][..], |node| &node.mailboxes);
        Links {
            comm: &self.raw,
            messages,
            node: node.map(|node| (node, self.id)),
            own,
            shared,
            tries,
        }
    }

    /// The largest tag for users.
    pub(crate) fn largest_tag(&self) -> usize {
        self.raw.largest_tag - Tag::COUNT
    }

    pub(crate) fn world_rank(&self, rank: usize) -> usize {
        self.job.world_rank(self.members.at(rank))
    }

    /// Notes that all ranks have `error`, and that `reporter` is to print it if they fail with it.
    #[cold]
    pub(crate) fn agreed(&self, error: Error, reporter: usize) -> Error {
        let text = (reporter != self.raw.rank).then(|| error.to_string());
        self.job.runtime.agreed_error.replace(text);
        error
    }

    /// Describes a message that has arrived and that no receive has matched, if there is one.
    pub(super) fn unreceived(&self) -> Option<String> {
        let taken_in = self.probed.borrow().first().map(|&(source, tag, _)| (source, tag));
        let waiting = || self.raw.probe(None, None).map(|found| (found.source, found.tag));
        let (source, tag) = taken_in
            .or_else(waiting)
            .filter(|it| it.1 <= self.largest_tag() && !self.is_for_plans.get())?;
        Some(format!("a message from rank {} with tag {tag}", self.world_rank(source)))
    }

    /// In checked mode, says so if a message is left now that nothing can receive it any more.
    pub(crate) fn warn_of_unreceived(&self) {
        if let Some(message) = self.settings.check.then(|| self.unreceived()).flatten() {
            life::warn(format_args!("{message} was never received"));
        }
    }
}

impl Drop for CommState {
    fn drop(&mut self) {
        let runtime = self.job.runtime;
        runtime.unregister(self);
        self.mailboxes.take().into_iter().flatten().flatten().for_each(|it| self.job.close(it));
        if let Ok(_busy) = runtime.enter() {
            self.warn_of_unreceived();
        }
    }
}

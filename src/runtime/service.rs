//! Work that a rank does for other ranks whenever it waits, and the messages by which they ask for it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Call, CommState, Need};
use crate::base::Result;
use crate::data::{Byte, Owned};
use crate::profile::Path;
use crate::sys::Pending;

/// A rank that does not wait serves at most this often, so that it costs about 1% of its time.
const INTERVAL: Duration = Duration::from_millis(1);
/// MPI may need so many probes to notice a message that has arrived.
const PROBES: usize = 8;

pub(crate) trait Service {
    /// Does what can be done without waiting. Returns whether it is still needed.
    fn serve(&self) -> bool;

    /// Hears that the program is over on this rank. Returns whether MPI may end.
    fn finish(&self) -> bool {
        true
    }
}

#[derive(Default)]
pub(crate) struct Services {
    all: RefCell<Vec<Rc<dyn Service>>>,
    served: Cell<Option<Instant>>,
}

impl Services {
    pub(crate) fn add(&self, service: Rc<dyn Service>) {
        self.all.borrow_mut().push(service);
    }

    pub(crate) fn serve(&self) {
        self.all.borrow_mut().retain(|service| service.serve());
    }

    pub(crate) fn is_due(&self) -> bool {
        self.served.get().is_none_or(|served| served.elapsed() > INTERVAL)
    }

    /// For a rank that is between two pieces of its own work.
    pub(crate) fn serve_all_that_has_arrived(&self) {
        (0..PROBES).for_each(|_| self.serve());
        self.served.set(Some(Instant::now()));
    }

    pub(crate) fn finish(&self) -> bool {
        self.all.borrow().iter().filter(|service| !service.finish()).count() == 0
    }
}

/// Messages of any length with one tag, which their receivers do not expect. Nothing here waits.
pub(crate) struct Messages {
    comm: Rc<CommState>,
    tag: usize,
    outgoing: Vec<Pending>,
    incoming: Vec<(usize, Pending)>,
}

impl Messages {
    /// Collective.
    pub(crate) fn open(call: &Call<'_>) -> Result<Self> {
        let (comm, tags) = call.take_tags(1)?;
        Ok(Self { comm, tag: tags.start, outgoing: Vec::new(), incoming: Vec::new() })
    }

    /// Sends a copy of `parts` as one message.
    pub(crate) fn send(&mut self, dest: usize, parts: &[&[Byte]]) {
        let mut message = Pending::zeroed(parts.iter().map(|part| part.len()).sum());
        let mut room = message.lend().0;
        for part in parts {
            room.split_off_mut(..part.len()).expect("room for all").copy_from_slice(part);
        }
        message.send(&self.comm.raw, dest, self.tag, message.len());
        self.outgoing.push(message);
    }

    /// The next message that has arrived, with its source. Those of one source keep their order.
    pub(crate) fn receive(&mut self) -> Option<(usize, Owned)> {
        self.outgoing.retain_mut(|message| !message.test());
        while let Some(message) = Pending::receive_next(&self.comm.raw, self.tag) {
            self.incoming.push(message);
        }
        let at = (0..self.incoming.len()).find(|&at| {
            let is_first = self.incoming[..at].iter().all(|it| it.0 != self.incoming[at].0);
            is_first && self.incoming[at].1.test()
        })?;
        let (source, mut message) = self.incoming.remove(at);
        Some((source, message.swap(Owned::default())))
    }

    pub(crate) fn all_are_sent(&mut self) -> bool {
        self.outgoing.retain_mut(|message| !message.test());
        self.outgoing.is_empty()
    }
}

impl Call<'_> {
    /// Serves for as long as `awaited` names a rank from which this one needs an answer.
    pub(crate) fn serve_while(&self, awaited: impl Fn() -> Option<usize>) {
        self.took(Path::Mpi);
        let Some(mut peer) = awaited() else { return };
        let (start, mut wait) =
            (self.comm.settings.profile.then(Instant::now), self.wait_for(peer, Need::Answer));
        loop {
            self.runtime.services.serve();
            match awaited() {
                None => return self.has_waited(start, peer),
                Some(next) if next == peer => wait.idle(),
                Some(next) => (peer, wait) = (next, self.wait_for(next, Need::Answer)),
            }
        }
    }
}

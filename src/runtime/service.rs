//! Work that a rank does for other ranks whenever it waits, and the messages by which they ask for it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{Call, CommState, Need};
use crate::base::Result;
use crate::data::{Byte, Owned, nth};
use crate::profile::Path;
use crate::sys::Pending;

/// A rank that does not wait serves at most this often, so that it costs about 1% of its time.
const INTERVAL: Duration = Duration::from_millis(1);
/// MPI may need so many probes to notice a message that has arrived.
const PROBES: usize = 8;
/// The most pieces that are being received at once. The rest wait in MPI, or with their senders.
const INCOMING: usize = 16;
/// The most pieces of one message that are being sent at once.
const OUTGOING: usize = 64;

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
///
/// A message is any number of pieces as long as the communicator's cap, and then a shorter one.
pub(crate) struct Messages {
    comm: Rc<CommState>,
    tag: usize,
    /// By destination: each message, with the number of its pieces that are posted.
    outgoing: FxHashMap<usize, VecDeque<(Pending, usize)>>,
    incoming: Vec<(usize, Pending)>,
    /// By source: the pieces of a message whose last one is still to come.
    begun: FxHashMap<usize, Vec<Byte>>,
}

impl Messages {
    /// Collective.
    pub(crate) fn open(call: &Call<'_>) -> Result<Self> {
        let (comm, tags) = call.take_tags(1)?;
        // Otherwise a rank could block in MPI's collective while another needs it to serve.
        call.comm.polled.update(|polled| polled | call.comm.skips_comparison);
        let (outgoing, incoming, begun) = Default::default();
        Ok(Self { comm, tag: tags.start, outgoing, incoming, begun })
    }

    /// Sends a copy of `parts` as one message.
    pub(crate) fn send(&mut self, dest: usize, parts: &[&[Byte]]) {
        self.outgoing.entry(dest).or_default().push_back((joined(parts), 0));
        self.all_are_sent();
    }

    /// The next message that has arrived, with its source. Those of one source keep their order.
    pub(crate) fn receive(&mut self) -> Option<(usize, Owned)> {
        self.all_are_sent();
        loop {
            while self.incoming.len() < INCOMING
                && let Some(piece) = Pending::receive_next(&self.comm.raw, self.tag)
            {
                self.incoming.push(piece);
            }
            let at = (0..self.incoming.len()).find(|&at| {
                let is_first = self.incoming[..at].iter().all(|it| it.0 != self.incoming[at].0);
                is_first && self.incoming[at].1.test()
            })?;
            let (source, mut piece) = self.incoming.remove(at);
            if piece.len() == self.comm.cap {
                self.begun.entry(source).or_default().extend_from_slice(piece.idle().read());
                continue;
            }
            if let Some(begun) = self.begun.remove(&source) {
                piece = joined(&[&begun, piece.idle().read()]);
            }
            return Some((source, piece.swap(Owned::default())));
        }
    }

    /// Also posts further pieces, in order.
    pub(crate) fn all_are_sent(&mut self) -> bool {
        let (comm, tag, cap) = (&self.comm.raw, self.tag, self.comm.cap);
        self.outgoing.retain(|&dest, queue| {
            let mut is_next = true;
            queue.retain_mut(|(message, posted)| {
                let (len, pieces) = (message.len(), message.len() / cap + 1);
                while is_next && *posted < pieces && (message.active() < OUTGOING || message.test())
                {
                    message.send_range(comm, dest, tag, nth(*posted, cap, len));
                    *posted += 1;
                }
                is_next &= *posted == pieces;
                !(is_next && message.test())
            });
            !queue.is_empty()
        });
        self.outgoing.is_empty()
    }
}

fn joined(parts: &[&[Byte]]) -> Pending {
    let mut whole = Pending::zeroed(parts.iter().map(|part| part.len()).sum());
    let mut room = whole.lend().0;
    for part in parts {
        room.split_off_mut(..part.len()).expect("room for all").copy_from_slice(part);
    }
    whole
}

impl Call<'_> {
    /// Serves for as long as `awaited` names a rank from which this one needs an answer. It names this rank
    /// itself if that may be any.
    pub(crate) fn serve_while(&self, awaited: impl Fn() -> Option<usize>) {
        self.took(Path::Mpi);
        let Some(mut peer) = awaited() else { return };
        let (start, mut wait) =
            (self.comm.settings.profile.then(Instant::now), self.wait_for(peer, Need::Answer));
        loop {
            self.runtime.services.serve();
            match awaited() {
                None => {
                    return self
                        .has_waited(start, Some(peer).filter(|&it| it != self.comm.raw.rank));
                }
                Some(next) if next == peer => wait.idle(),
                Some(next) => (peer, wait) = (next, self.wait_for(next, Need::Answer)),
            }
        }
    }
}

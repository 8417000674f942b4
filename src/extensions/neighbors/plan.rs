//! The plan behind `Neighbors` and `Ghosts`: one channel to each peer, in each direction.

use std::marker::PhantomData;
use std::rc::Rc;

use super::indices::Indices;
use crate::extend::{
    Byte, Call, ChannelSpec, Channels, Element, Elements, ElementsMut, Lane, Phase, Site, require,
};
use crate::{Datatype, Result};

/// Which elements go to which rank, whatever their type.
pub(crate) struct Graph {
    /// In rank order.
    pub(crate) links: Vec<Link>,
    pub(crate) sent: Array,
    pub(crate) received: Array,
}

/// One of a plan's two arrays.
pub(crate) struct Array {
    pub(crate) len: usize,
    /// What messages call its elements.
    pub(crate) role: &'static str,
}

/// The elements that go to a peer in a forward step, and those that come from it. No two links may receive
/// into the same element.
#[derive(Default)]
pub(crate) struct Link {
    pub(crate) peer: usize,
    pub(crate) sent: Indices,
    pub(crate) received: Indices,
}

/// Puts the values that a peer has sent back in their places, which the indices give, in the array.
pub(crate) type Fold<'a> = dyn Fn(&Indices, &mut [Byte], &mut [Byte]) + 'a;

/// What becomes of the values that a reverse step brings back.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Returns {
    /// No element is sent twice, so each can be overwritten where it lies.
    Replace,
    Fold,
}

pub(crate) struct Plan<T> {
    pub(crate) graph: Rc<Graph>,
    forward: Channels,
    reverse: Channels,
    element: PhantomData<T>,
}

impl Array {
    #[inline]
    fn check(&self, buffer: Option<&Elements<'_>>) -> Result<()> {
        let Self { len: planned, role } = *self;
        let len = buffer.map_or(planned, Elements::len);
        require!(len == planned, "there are {len} {role}, but the plan is for {planned}")
    }
}

impl Graph {
    /// The channels of the forward and of the reverse steps.
    fn open(
        &self,
        call: &Call<'_>,
        element: Element,
        returns: Returns,
    ) -> Result<(Channels, Channels)> {
        let spec = |peer, from: &Indices, to: &Indices| ChannelSpec {
            peer,
            send: Lane { tag: 0, bytes: from.len().saturating_mul(element.size()) },
            receive: Lane { tag: 0, bytes: to.len().saturating_mul(element.size()) },
            sent_span: from.span(element),
            filled_span: to.span(element),
        };
        let forward = self.links.iter().map(|it| spec(it.peer, &it.sent, &it.received));
        let reverse =
            self.links.iter().map(|it| match (spec(it.peer, &it.received, &it.sent), returns) {
                (spec, Returns::Replace) => spec,
                (spec, Returns::Fold) => ChannelSpec { sent_span: None, filled_span: None, ..spec },
            });
        Ok((
            Channels::open(call, element, forward.collect())?,
            Channels::open(call, element, reverse.collect())?,
        ))
    }
}

impl<T: Datatype> Plan<T> {
    pub(crate) fn open(call: &Call<'_>, graph: Rc<Graph>, returns: Returns) -> Result<Self> {
        let (forward, reverse) = graph.open(call, Element::of::<T>(), returns)?;
        Ok(Self { graph, forward, reverse, element: PhantomData })
    }

    /// The same on all ranks, and another for each plan of a communicator.
    pub(crate) fn id(&self) -> u64 {
        self.forward.id()
    }

    /// Starts a step if there is an array to send, and finishes one if there is one to fill.
    pub(crate) fn forward(
        &mut self,
        site: Site,
        sent: Option<Elements<'_>>,
        received: Option<ElementsMut<'_>>,
    ) -> Result<()> {
        let graph = &*self.graph;
        let step = Step {
            site,
            valid: graph.sent.check(sent.as_ref()).and(graph.received.check(received.as_deref())),
            pack: &|at, from, packed| graph.links[at].sent.pack::<T>(from, packed),
            unpack: &|at, to, packed| graph.links[at].received.unpack::<T>(to, packed),
        };
        step.run(&mut self.forward, sent, received)
    }

    /// The same in the other direction.
    pub(crate) fn reverse(
        &mut self,
        site: Site,
        received: Option<Elements<'_>>,
        sent: Option<ElementsMut<'_>>,
        fold: &Fold<'_>,
    ) -> Result<()> {
        let graph = &*self.graph;
        let step = Step {
            site,
            valid: graph.sent.check(sent.as_deref()).and(graph.received.check(received.as_ref())),
            pack: &|at, from, packed| graph.links[at].received.pack::<T>(from, packed),
            unpack: &|at, to, packed| fold(&graph.links[at].sent, to, packed),
        };
        step.run(&mut self.reverse, received, sent)
    }
}

/// Copies the values of the link with this index from the array into a packed buffer, or back.
type Pack<'a> = dyn Fn(usize, &[Byte], &mut [Byte]) + 'a;
type Unpack<'a> = dyn Fn(usize, &mut [Byte], &mut [Byte]) + 'a;

/// One call of a plan, in either direction.
struct Step<'a> {
    site: Site,
    valid: Result<()>,
    pack: &'a Pack<'a>,
    unpack: &'a Unpack<'a>,
}

impl Step<'_> {
    fn run(
        self,
        channels: &mut Channels,
        from: Option<Elements<'_>>,
        mut to: Option<ElementsMut<'_>>,
    ) -> Result<()> {
        let phase = match (&from, &to) {
            (_, None) => Phase::Start,
            (None, _) => Phase::Finish,
            _ => Phase::Both,
        };
        channels.step(self.site, phase, |channels, call| {
            self.valid?;
            let from = from.as_ref().map(Elements::read_all).transpose()?;
            let Some(to) = &mut to else {
                let from = from.expect("a step has an array");
                channels.start(call, |at, packed| (self.pack)(at, &from, packed));
                return Ok(());
            };
            to.update(|to| {
                if let Some(from) = &from {
                    channels.start_in_place(call, Some(from), to, self.pack);
                }
                channels.finish(call, |at, packed| {
                    (self.unpack)(at, to, packed);
                    Ok(())
                })
            })
        })
    }
}

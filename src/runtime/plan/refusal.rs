//! A turn in which a rank has no values to give, since its arguments are wrong.
//!
//! It takes the turn all the same, so that no neighbour waits for it, or gets a later turn's values. Each
//! channel carries a mark, which is a status in a slot or a message that does not fit. The cause follows as a message.

use super::Neighbour;
use super::channels::{Channels, Packer, State, Unpack, Way};
use super::messages::{RECEIVE, SEND};
use crate::base::{Error, error};
use crate::data::{Datatype, Owned, Text};
use crate::runtime::Call;
use crate::sys::Action;

type Cause = Text<256>;

/// The receives for the pieces of a framed message may be posted already. So there the mark has the usual
/// number of bytes, and this type, which cannot be the elements' own.
#[derive(Clone, Copy, rankwise_derive::Datatype)]
#[repr(C)]
struct Mark<T>(T);

/// Takes the place of an array.
struct Discarded;

impl<T, P: Packer> Unpack<T, Discarded> for P {
    fn unpack(&self, _: &mut Discarded, _: &[T]) {}
}

impl<T: Datatype, P: Packer> Channels<T, P> {
    /// Starts a turn that is the error `why` for the neighbours too, and waits for nobody.
    #[cold]
    pub(crate) fn refuse(&mut self, call: &Call<'_>, why: &Error) {
        self.begin_turn(call);
        self.state = State::Refused;
        let release = |index| call.runtime.requests.borrow_mut().release(index);
        for end in &mut self.ends {
            match &end.way {
                Way::Local { .. } => continue,
                Way::Slots(channel) => call.node().post_with(channel, (1, []), 0, |_| {}),
                Way::Messages { .. } => {
                    match call.comm.framed && size_of::<T>() > 0 {
                        true => end.start_buffered_as::<Mark<T>>(call, SEND),
                        false => release(call.start_planned::<T>(
                            &end.neighbour,
                            SEND,
                            0,
                            Owned::default(),
                        )),
                    }
                    end.start_buffered(call, RECEIVE);
                }
            }
            let action = Action::Send { dest: end.neighbour.peer, tag: end.neighbour.tags[SEND] };
            release(call.start_value(action, Cause::new(why)));
        }
    }

    /// Waits for what the neighbours have sent in a turn that this rank has refused, if it has.
    #[cold]
    pub(crate) fn end_refused_turn(&mut self, call: &Call<'_>) {
        if self.state == State::Refused {
            self.state = State::Started;
            // The turn has been an error here already.
            let _ = self.finish(call, &mut Discarded);
        }
    }
}

impl Call<'_> {
    /// The error of a neighbour whose mark has come.
    #[cold]
    pub(super) fn refusal_of(&self, end: &Neighbour) -> Error {
        let action = Action::Receive { source: end.peer, tag: end.tags[RECEIVE] };
        let cause = self.complete_value(self.start_value(action, Cause::EMPTY));
        let rank = self.comm.world_rank(end.peer);
        error!(Argument, "rank {rank}: {}", cause.unwrap_or(Cause::EMPTY))
    }
}

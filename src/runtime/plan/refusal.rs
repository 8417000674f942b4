//! A turn in which a rank has no values to give, since its arguments are wrong.
//!
//! It takes the turn all the same, so that no neighbour waits for it, or gets a later turn's values. Each
//! channel carries a mark, which is a status in a slot or a message that does not fit. The cause follows as a message.

use super::channels::{Channels, Packer, State, Unpack, Way};
use super::messages::{RECEIVE, SEND};
use crate::runtime::{Call, Contents};
use crate::types::{Datatype, Error, Owned, Text, error};

type Cause = Text<256>;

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
        for at in 0..self.ends.len() {
            let to = self.ends[at].neighbour.address(&self.context, SEND);
            match &self.ends[at].way {
                Way::Local { .. } => continue,
                Way::Slots(channel) => call.node().post_with(channel, 1, [], 0, |_| {}),
                Way::Messages { .. } => {
                    call.post(to, &Contents::BYTES, Owned::default());
                    self.start_buffered(call, at, RECEIVE);
                }
            }
            call.post_value(to, Cause::new(why));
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

impl<T, P> Channels<T, P> {
    /// The error of the neighbour on the channel `at`, whose mark has come.
    #[cold]
    pub(super) fn refusal_of(&self, call: &Call<'_>, at: usize) -> Error {
        let neighbour = &self.ends[at].neighbour;
        let cause: Cause = call.receive_value(neighbour.address(&self.context, RECEIVE));
        error!(Argument, "rank {}: {cause}", call.comm.world_rank(neighbour.peer))
    }
}

//! All that an extension may use of the core, beyond what users can. `ci/lint` checks that.
//!
//! | To | Use |
//! |---|---|
//! | make a named collective | `comm.collective(signature!("name"), body)`. The body gets a [`Call`], and all ranks get an error that it returns. |
//! | compare arguments | a [`Signature`], or `call.same_on_all` |
//! | end a step that can fail on one rank | `call.share_outcome` |
//! | move values inside it | the call's `barrier`, `broadcast_value`, `all_gather_value`, `all_reduce_few`, `reduce_in_place` and ragged moves |
//! | move bytes between pairs | `call.announce`, then `call.agree`, whose [`Agreed`] can `transfer` |
//! | repeat an exchange with neighbours | [`Channels`] |
//! | read and write any buffer | [`Elements`], [`ElementsMut`], and a [`Strided`] box or a [`Part`] |

#![allow(unused_imports, reason = "some serve only extensions that are features")]

pub(crate) use crate::algorithm::{Announcement, cut};
pub(crate) use crate::exchange::{Signature, Site, signature, site};
pub(crate) use crate::op::{Kernel, Typed};
pub(crate) use crate::runtime::{Agreed, Call, ChannelSpec, Channels, Lane, Phase, SendMode};
pub(crate) use crate::types::{Axis, Offsets, Part, Strided};
pub(crate) use crate::types::{Blocks, Cyclic, Scheme};
pub(crate) use crate::types::{
    Byte, Destination, Element, Elements, ElementsMut, Inputs, Output, Packed, Writer, bytes,
};
pub(crate) use crate::types::{Layout, Scalar, Shape};
pub(crate) use crate::types::{PIECE, Scratch, Spare, counts, nth, pieces};
pub(crate) use crate::types::{copy, drain, error, mix, require, vectorised};

#[cfg(feature = "serde")]
impl crate::Comm {
    /// Ends a collective whose result each rank has worked out on its own: all get `own`, or the same error.
    /// The profile counts the two halves as one call.
    pub(crate) fn share_second_half<T>(
        &self,
        signature: Signature<'_>,
        own: crate::Result<T>,
    ) -> crate::Result<T> {
        self.collective(signature, |call| {
            self.state.job.recorder.continues.set(self.state.settings.profile);
            call.share_outcome(own.as_ref().map(drop).map_err(Clone::clone))
        })?;
        own
    }
}

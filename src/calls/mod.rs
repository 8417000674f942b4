//! The public calls of `Comm`, one file for each family. Each checks its arguments, describes
//! itself in a signature, lends its buffers as bytes, and leaves the rest to `path`.

mod agree;
mod all_to_all;
#[cfg(feature = "ndarray")]
mod axis;
mod batch;
mod broadcast;
mod distributed;
mod exact;
mod gather;
mod interleaved;
mod message;
mod nonblocking;
mod plan;
mod redeal;
mod reduce;
mod request;
mod scan;
mod scatter;
mod sparse;
mod split;
mod tag;

#[cfg(feature = "serde")]
pub(crate) use agree::all_fine;
pub use batch::Batch;
pub use message::Envelope;
pub use plan::Plan;
pub(crate) use reduce::reduce_buffer;
pub use request::{Request, wait_all, wait_any};
pub use tag::Tag;

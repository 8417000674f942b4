//! Tags, which tell messages between the same two ranks apart.

use crate::api::Comm;
use crate::runtime::{ANY_TAG, Address, LARGEST_TAG};
use crate::types::{Result, error, require};

/// Any integer can be a tag, from 0 to 2³¹ − 4 on every MPI.
/// So can [`AnyTag`], where a call looks for a message. This trait is sealed.
#[diagnostic::on_unimplemented(message = "a tag is an integer, which `{Self}` is not")]
pub trait Tag: Sealed {}

#[diagnostic::on_unimplemented(message = "a tag is an integer, which `{Self}` is not")]
pub trait Sealed: Copy {
    /// `None` for any tag.
    fn widen(self) -> Option<i128>;
}

/// Stands for any tag in a probe or a blocking receive, which then takes the oldest message of its
/// sender. Sends and nonblocking receives refuse it.
///
/// ```no_run
/// # rankwise::run(|world| {
/// let (values, envelope) = world.receive_with_envelope::<f64>(None, rankwise::AnyTag)?;
/// println!("rank {} sent {values:?} with tag {}", envelope.source, envelope.tag);
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AnyTag;

impl Tag for AnyTag {}
impl Sealed for AnyTag {
    fn widen(self) -> Option<i128> {
        None
    }
}

macro_rules! tags {
    ($($ty:ty),*) => {$(
        impl Tag for $ty {}
        impl Sealed for $ty {
            fn widen(self) -> Option<i128> {
                Some(self as i128)
            }
        }
    )*};
}

tags!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl Comm {
    /// The other end of a message, and whether the peer and the tag are in range.
    #[inline(always)]
    pub(crate) fn address(&self, role: &str, peer: usize, tag: impl Tag) -> (Address, Result<()>) {
        let valid = match tag.widen() {
            Some(tag) => self.has(role, peer).and_then(|()| check_tag(tag)),
            None => Err(error!(Argument, "only probes and blocking receives take AnyTag")),
        };
        (self.state.context.user(Some(peer), tag.widen().unwrap_or(0) as u32), valid)
    }

    /// As [`Self::address`], for a call that takes any source and any tag.
    #[inline(always)]
    pub(crate) fn sought(&self, source: Option<usize>, tag: impl Tag) -> (Address, Result<()>) {
        let valid = source.map_or(Ok(()), |source| self.has("source", source));
        let valid = valid.and_then(|()| tag.widen().map_or(Ok(()), check_tag));
        (self.state.context.user(source, tag.widen().map_or(ANY_TAG, |tag| tag as u32)), valid)
    }
}

#[inline(always)]
fn check_tag(tag: i128) -> Result<()> {
    let fits = (0..=LARGEST_TAG.into()).contains(&tag);
    require!(fits, "tag {tag} is out of range: tags go from 0 to {LARGEST_TAG}")
}

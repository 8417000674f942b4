//! Tags, which tell messages between the same two ranks apart.

use crate::api::Comm;
use crate::base::{Result, error, require};
use crate::runtime::ANY_TAG;

/// Any integer can be a tag, from 0 to a limit that depends on the MPI and is at least 32,764.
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
    /// The tag as a number, and whether it and the peer are in range.
    #[inline(always)]
    pub(crate) fn address(&self, role: &str, peer: usize, tag: impl Tag) -> (usize, Result<()>) {
        let Some(tag) = tag.widen() else {
            return (0, Err(error!(Argument, "only probes and blocking receives take AnyTag")));
        };
        (tag as usize, self.has(role, peer).and_then(|()| self.has_tag(tag)))
    }

    /// As [`Self::address`], for a call that takes any source and any tag.
    #[inline(always)]
    pub(crate) fn sought(&self, source: Option<usize>, tag: impl Tag) -> (usize, Result<()>) {
        let valid = source.map_or(Ok(()), |source| self.has("source", source));
        match tag.widen() {
            Some(tag) => (tag as usize, valid.and_then(|()| self.has_tag(tag))),
            None => (ANY_TAG, valid),
        }
    }

    #[inline(always)]
    fn has_tag(&self, tag: i128) -> Result<()> {
        let largest = self.state.largest_tag();
        let fits = (0..=largest as i128).contains(&tag);
        require!(fits, "tag {tag} is out of range: this MPI takes 0 to {largest}")
    }
}

//! Tags, which tell messages between the same two ranks apart.

use crate::api::Comm;
use crate::base::{Result, require};

/// Any integer can be a tag, from 0 to a limit that depends on the MPI and is at least 32,764.
/// This trait is sealed.
#[diagnostic::on_unimplemented(message = "a tag is an integer, which `{Self}` is not")]
pub trait Tag: Sealed {}

#[diagnostic::on_unimplemented(message = "a tag is an integer, which `{Self}` is not")]
pub trait Sealed: Copy {
    fn widen(self) -> i128;
}

macro_rules! tags {
    ($($ty:ty),*) => {$(
        impl Tag for $ty {}
        impl Sealed for $ty {
            fn widen(self) -> i128 {
                self as i128
            }
        }
    )*};
}

tags!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl Comm {
    /// The tag as a number, and whether it and the peer are in range.
    #[inline(always)]
    pub(crate) fn address(
        &self,
        role: &str,
        peer: Option<usize>,
        tag: impl Tag,
    ) -> (usize, Result<()>) {
        let (tag, largest) = (tag.widen(), self.state.largest_tag());
        let valid = peer.map_or(Ok(()), |peer| self.has(role, peer)).and_then(|()| {
            require!(
                (0..=largest as i128).contains(&tag),
                "tag {tag} is out of range: this MPI takes 0 to {largest}"
            )
        });
        (tag as usize, valid)
    }
}

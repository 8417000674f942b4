//! Tags, which tell messages between the same two ranks apart.

use crate::runtime::{ANY_TAG, Address, Call, LARGEST_TAG};
use crate::types::{Result, require};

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
/// ```
/// # use rankwise::AnyTag;
/// # rankwise::run(|world| {
/// let (rank, size) = (world.rank(), world.size());
/// let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
/// world.send(next, 7, &[1.5_f64])?;
/// let (values, envelope) = world.receive_with_envelope::<f64>(previous, AnyTag)?;
/// assert_eq!((values, envelope.tag), (vec![1.5], 7));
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

impl Call<'_> {
    /// The other end of a message, which has this `role`. The `tag` is a widened one.
    #[inline]
    pub(crate) fn address(&self, role: &str, peer: usize, tag: Option<i128>) -> Result<Address> {
        require!(tag.is_some(), "only probes and blocking receives take AnyTag")?;
        self.check_rank(role, peer)?;
        Ok(self.comm.context.user(Some(peer), check_tag(tag)?))
    }

    /// As [`Self::address`], for a call that takes any source and any tag.
    #[inline]
    pub(crate) fn sought(&self, source: Option<usize>, tag: Option<i128>) -> Result<Address> {
        source.map_or(Ok(()), |source| self.check_rank("source", source))?;
        Ok(self.comm.context.user(source, check_tag(tag)?))
    }
}

fn check_tag(tag: Option<i128>) -> Result<u32> {
    let Some(tag) = tag else { return Ok(ANY_TAG) };
    require!(
        (0..=LARGEST_TAG.into()).contains(&tag),
        "tag {tag} is out of range: tags go from 0 to {LARGEST_TAG}"
    )?;
    Ok(tag as u32)
}

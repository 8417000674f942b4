//! Every rank sends a part to every rank.

use crate::api::{Comm, output_fits};
use crate::exchange::Signature;
use crate::types::{Buffer, BufferMut, Datatype, Ragged, Result, buffer, name, require};

impl Comm {
    /// Cuts `buf` into `size()` equal parts and sends part r to rank r. Returns the parts that all
    /// ranks sent here, one after the other.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Alltoall`.
    #[doc(alias = "MPI_Alltoall")]
    #[track_caller]
    pub fn all_to_all<B: Buffer + ?Sized>(&self, buf: &B) -> Result<Vec<B::Element>> {
        let mut out = self.output(name!("all_to_all"), buffer::len(buf))?;
        self.all_to_all_into(buf, &mut out)?;
        Ok(out)
    }

    /// As [`all_to_all`](Self::all_to_all), into `out`, which must be as long as `buf`.
    ///
    /// Collective: the element type and the length must match.
    ///
    /// In C: `MPI_Alltoall`.
    #[doc(alias = "MPI_Alltoall")]
    #[track_caller]
    pub fn all_to_all_into<B, O>(&self, buf: &B, out: &mut O) -> Result<()>
    where
        B: Buffer + ?Sized,
        O: BufferMut<Element = B::Element> + ?Sized,
    {
        let (len, size) = (buffer::len(buf), self.size());
        let valid = require!(
            len % size == 0,
            "{len} elements cannot be cut into {size} equal parts: use all_to_all_ragged"
        )
        .and_then(|()| output_fits(buffer::len(out), len));
        self.collective(Signature::new(name!("all_to_all")).buffer(buf), valid, |call| {
            buffer::read_all(buf, |input| {
                buffer::fill_all(out, |output| call.all_to_all(input, output))
            })
        })
    }

    /// Sends part r to rank r, whatever its length. Returns the parts that all ranks sent here.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_ragged<T: Datatype>(&self, parts: &Ragged<T>) -> Result<Ragged<T>> {
        let mut out = Ragged::new();
        self.all_to_all_ragged_into(parts, &mut out)?;
        Ok(out)
    }

    /// As [`all_to_all_ragged`](Self::all_to_all_ragged), reusing the memory of `out`.
    ///
    /// Collective: the element type must match.
    ///
    /// In C: `MPI_Alltoallv`.
    #[doc(alias = "MPI_Alltoallv")]
    #[track_caller]
    pub fn all_to_all_ragged_into<T: Datatype>(
        &self,
        parts: &Ragged<T>,
        out: &mut Ragged<T>,
    ) -> Result<()> {
        let signature = Signature::new(name!("all_to_all_ragged")).ragged::<T>(parts.values.len());
        self.collective(signature, parts.fits(self.size()), |call| {
            parts.with_counts(|counts| call.all_to_all_ragged((&parts.values, counts), out))
        })
    }
}

//! Files whose parts follow each other in rank order.

use std::path::Path;

use super::part::Part;
use super::read::Opened;
use super::stripes::Striped;
use super::write::{self, Values};
use super::{fingerprint, header};
use crate::api::Comm;
use crate::exchange::Signature;
use crate::types::{Blocks, Buffer, Datatype, Error, Result, buffer, bytes, counts, name, require};

impl Comm {
    /// Writes all ranks' buffers, in rank order, to one file that NumPy can load. Feature `npy`.
    ///
    /// The buffers may differ in length. Those with several axes are joined along the first. Arrays
    /// inside an element are further axes, and a struct is a structured dtype with its field names.
    ///
    /// The new file takes the place of an old one in one step, once it has reached the disk. So after an
    /// error or a crash the path has a whole file: the old one, unless the error says otherwise.
    ///
    /// Collective: the path, the element type and all axes but the first must match. Any error is the
    /// same on all ranks.
    ///
    /// In C: `MPI_File_write_ordered`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| { let positions = vec![[0.0; 3]; 100];
    /// world.write_npy("positions.npy", &positions)?;
    /// let share: Vec<[f64; 3]> = world.read_npy("positions.npy")?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_ordered")]
    #[track_caller]
    pub fn write_npy<B: Buffer + ?Sized>(&self, path: impl AsRef<Path>, local: &B) -> Result<()> {
        let (path, len) = (path.as_ref(), buffer::len(local));
        let (&rows, further) = local.axis_lengths().split_first().unwrap_or((&len, &[]));
        let shown = match further {
            [] => path.display().to_string(),
            _ => format!("{}, further axes {further:?}", path.display()),
        };
        let signature = Signature::new(name!("write_npy")).ragged::<B::Element>(len);
        let signature = signature.detail(fingerprint(path), &shown).with(fingerprint(&shown));
        self.collective(signature, Ok(()), |call| {
            let own = [rows, len.saturating_mul(size_of::<B::Element>())];
            let mut all = vec![own; self.size()];
            bytes::overwrite(&mut all, |all| call.gather(None, bytes::of_one(&own), all))?;
            let [mut rows, mut ends] = [0, 1].map(|at| Vec::from_iter(all.iter().map(|it| it[at])));
            counts::accumulate(&mut rows);
            counts::accumulate(&mut ends);
            let (last, total) = (self.size() - 1, ends[self.size() - 1]);
            require!(rows[last].max(total) <= isize::MAX as usize, "the whole array is too large")
                .map_err(Error::unshared)?;
            let header = header::make::<B::Element>(&[&rows[last..], further].concat())
                .map_err(Error::unshared)?;
            let stretch = |len, range| Part::new(&[len], &[range], 1);
            let part_of = &|rank| stretch(total, counts::span(&ends, rank));
            let file = Striped { header: bytes::of(&header), slab_ends: &ends, part_of };
            write::write(
                call,
                path,
                &file,
                &Values { array: local, part: stretch(own[1], 0..own[1]) },
            )
        })
    }

    /// Reads a file of NumPy's, and returns this rank's elements as [`Distribution::block`](crate::Distribution::block)
    /// deals them. Those of a file with several axes count in row-major order; for whole rows, use a
    /// [grid of one axis](crate::Grid::read_npy). Feature `npy`.
    ///
    /// The file must have the type's numbers and field names, and its last axes must be the arrays
    /// inside an element. Its byte order, its padding, and C or Fortran order make no difference.
    ///
    /// Collective: the path and the element type must match. Any error is the same on all ranks.
    ///
    /// In C: `MPI_File_read_at_all`.
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn read_npy<T: Datatype>(&self, path: impl AsRef<Path>) -> Result<Vec<T>> {
        let (path, signature) = (path.as_ref(), Signature::new(name!("read_npy")).ragged::<T>(0));
        self.collective(signature.detail(fingerprint(path), &path.display()), Ok(()), |call| {
            let opened = Opened::new(call, path)?;
            call.share_outcome(opened.of::<T>().and_then(|reader| {
                let len = if reader.shape.contains(&0) { 0 } else { reader.shape.iter().product() };
                let own = Blocks { len, ranks: self.size() }.span(self.rank());
                let mut values = bytes::zeroed(own.len())?;
                bytes::overwrite(&mut values, |values| {
                    reader.read_stretch(own.clone(), values)?;
                    reader.check::<T>(values, |index| (own.start + index).to_string())
                })?;
                Ok(values)
            }))
        })
    }

    /// The shape that a file of NumPy's claims. Feature `npy`.
    ///
    /// Collective: the path must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn npy_shape(&self, path: impl AsRef<Path>) -> Result<Vec<usize>> {
        let (path, signature) = (path.as_ref(), Signature::new(name!("npy_shape")));
        self.collective(signature.detail(fingerprint(path), &path.display()), Ok(()), |call| {
            Opened::new(call, path).map(|opened| opened.shape().into())
        })
    }
}

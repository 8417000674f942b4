//! Files whose parts follow each other in rank order.

use std::path::Path;

use super::read::Opened;
use super::stripes::Striped;
use super::values::Values;
use super::{header, write};
use crate::extend::{
    Blocks, Element, Elements, Part, Signature, bytes, counts, require, signature,
};
use crate::{Buffer, Comm, Datatype, Result};

/// # Files
///
/// With the feature `npy`, all ranks write and read one file in NumPy's format together.
impl Comm {
    /// Writes all ranks' buffers, in rank order, to one file that NumPy can load. Feature `npy`.
    ///
    /// The buffers may differ in length. Those with several axes are joined along the first. Arrays
    /// inside an element are further axes, and a struct is a structured dtype with its field names.
    ///
    /// The new file takes the place of an old one in one step, once it has reached the disk. So after an
    /// error or a crash the path has a whole file: the old one, unless the error says otherwise.
    ///
    /// Collective: the path, the element type and all axes but the first must match.
    ///
    /// In C: `MPI_File_write_ordered`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be written or put in place, and
    /// [`Argument`](crate::ErrorKind::Argument) if the array or its type is too large for the format.
    /// Any error is the same on all ranks. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// world.write_npy("positions.npy", &vec![[0.5_f64; 3]; 100])?;
    /// assert_eq!(world.npy_shape("positions.npy")?, [100 * world.size(), 3]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_ordered")]
    #[track_caller]
    pub fn write_npy<B: Buffer + ?Sized>(&self, path: impl AsRef<Path>, local: &B) -> Result<()> {
        self.write_elements(signature!("write_npy"), path.as_ref(), local.lend())
    }

    fn write_elements(
        &self,
        signature: Signature<'_>,
        path: &Path,
        array: Elements<'_>,
    ) -> Result<()> {
        let element = array.element();
        let shape = if array.shape().is_empty() { &[array.len()] } else { array.shape() };
        self.collective(signature.part(&array), |call| {
            call.same_on_all(format_args!(
                "the path {path:?} and the further axes {:?}",
                &shape[1..]
            ))?;
            let rows = counts::total(&call.all_gather_value(shape[0])?);
            let ends =
                counts::ends(&call.all_gather_value(array.len().saturating_mul(element.size()))?);
            let total = ends[self.size() - 1];
            require!(rows.max(total) <= isize::MAX as usize, "the whole array is too large")?;
            let header = header::make(element, &[&[rows], &shape[1..]].concat())?;
            let part_of = &|rank| Part::new(&[total], &[counts::span(&ends, rank)], 1);
            let file = Striped { header: bytes::of(&header), slab_ends: &ends, part_of };
            let part =
                Part::new(shape, &Vec::from_iter(shape.iter().map(|&len| 0..len)), element.size());
            write::write(call, path, &file, &Values { array, part })
        })
    }

    /// Reads a file of NumPy's, and returns this rank's elements as [`Distribution::block`](crate::Distribution::block)
    /// deals them. Those of a file with several axes count in row-major order; for whole rows, use a
    /// [grid of one axis](crate::Grid::read_npy). Feature `npy`.
    ///
    /// The file must have the type's numbers and field names, and its last axes must be the arrays
    /// inside an element. Its byte order, its padding, and C or Fortran order make no difference.
    ///
    /// Collective: the path and the element type must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and [`Data`](crate::ErrorKind::Data) if
    /// it is damaged or holds another type. Any error is the same on all ranks. The others are
    /// [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// world.write_npy("positions.npy", &vec![[0.5_f64; 3]; 100])?;
    /// let share: Vec<[f64; 3]> = world.read_npy("positions.npy")?;
    /// assert_eq!(share, [[0.5; 3]; 100]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn read_npy<T: Datatype>(&self, path: impl AsRef<Path>) -> Result<Vec<T>> {
        let element = Element::of::<T>();
        self.collective(signature!("read_npy").ragged(element, 0), |call| {
            let opened = Opened::new(call, path.as_ref())?;
            let reader = opened.of(element)?;
            let len = if reader.shape.contains(&0) { 0 } else { reader.shape.iter().product() };
            let own = Blocks { len, ranks: self.size() }.span(self.rank());
            let mut values = bytes::zeroed(own.len())?;
            bytes::overwrite(&mut values, |values| {
                reader.read_stretch(own.clone(), values)?;
                reader.check(values, &|index| (own.start + index).to_string())
            })?;
            call.share_outcome(Ok(values))
        })
    }

    /// The shape that a file of NumPy's claims. Feature `npy`.
    ///
    /// Collective: the path must match.
    ///
    /// In C: `MPI_File_read_at_all`.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read, and [`Data`](crate::ErrorKind::Data) if
    /// its header is not one of NumPy's. The others are [those of every call](Comm#errors).
    ///
    /// # Examples
    ///
    /// ```
    /// # rankwise::run(|world| {
    /// # let folder = std::env::temp_dir().join(format!("rankwise-doc-{}", std::process::id()));
    /// # std::fs::create_dir_all(&folder)?;
    /// # std::env::set_current_dir(&folder)?;
    /// world.write_npy("positions.npy", &vec![[0.5_f64; 3]; 100])?;
    /// assert_eq!(world.npy_shape("positions.npy")?, [100 * world.size(), 3]);
    /// # std::env::set_current_dir(std::env::temp_dir())?;
    /// # std::fs::remove_dir_all(folder)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_read_at_all")]
    #[track_caller]
    pub fn npy_shape(&self, path: impl AsRef<Path>) -> Result<Vec<usize>> {
        self.collective(signature!("npy_shape"), |call| {
            Opened::new(call, path.as_ref()).map(|opened| opened.shape().into())
        })
    }
}

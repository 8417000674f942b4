//! Files of an array that is cut into the blocks of a grid.

use std::ops::Range;
use std::path::Path;

use super::part::Part;
use super::read::Opened;
use super::stripes::Striped;
use super::write::{self, Values};
use super::{fingerprint, header};
use crate::exchange::Signature;
use crate::extensions::grid::{Grid, Halo};
use crate::runtime::Call;
use crate::types::{Blocks, Buffer, BufferMut, Error, Result, buffer, bytes, error, name, require};

/// This rank's array: its shape, and where the block lies in it.
struct Local<const M: usize> {
    shape: [usize; M],
    block: [Range<usize>; M],
}

impl<const N: usize> Grid<N> {
    /// Writes an array of the shape `whole` to one file, as [`Comm::write_npy`](crate::Comm::write_npy)
    /// does. Feature `npy`.
    ///
    /// `array` holds this rank's [`block`](Self::block) with the `halo` around it, which is left out. Pass
    /// `Halo::new(0)` if there is none. Axes beyond the grid's are whole on every rank.
    ///
    /// Collective: the path, the shape and the element type must match. Any error is the same on all ranks.
    ///
    /// In C: `MPI_File_write_all`.
    ///
    /// ```no_run
    /// # rankwise::run(|world| {
    /// let (grid, halo) = (world.balanced_grid()?, rankwise::Halo::new(1));
    /// let [rows, columns] = grid.block([600, 800]);
    /// let mut u = vec![0.0; (rows.len() + 2) * (columns.len() + 2)];
    /// grid.write_npy("u.npy", [600, 800], halo, &u)?;
    /// grid.read_npy("u.npy", [600, 800], halo, &mut u)?;
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_File_write_all")]
    #[track_caller]
    pub fn write_npy<B: Buffer + ?Sized, const M: usize>(
        &self,
        path: impl AsRef<Path>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &B,
    ) -> Result<()> {
        let (path, size) = (path.as_ref(), size_of::<B::Element>());
        let signature = Signature::new(name!("Grid::write_npy")).with(M as u64);
        let signature = signature.ragged::<B::Element>(buffer::len(array));
        self.comm().collective(
            signature.detail(fingerprint(path), &path.display()),
            Ok(()),
            |call| {
                let local = self.local(call, whole, halo, array)?;
                let header = header::make::<B::Element>(&whole).map_err(Error::unshared)?;
                let (row, slabs) = (size * whole[1..].iter().product::<usize>(), self.shape()[0]);
                let rows = Blocks { len: whole[0], ranks: slabs };
                let slab_ends = &Vec::from_iter((0..slabs).map(|slab| rows.span(slab).end * row));
                let part_of = &|rank| Part::new(&whole, &self.block_of(rank, whole), size);
                let file = Striped { header: bytes::of(&header), slab_ends, part_of };
                let part = Part::new(&local.shape, &local.block, size);
                write::write(call, path, &file, &Values { array, part })
            },
        )
    }

    /// Reads this rank's block from a file of the shape `whole`, as [`Comm::read_npy`](crate::Comm::read_npy)
    /// does, whichever grid has written it. The `halo` of `array` stays as it is. Feature `npy`.
    ///
    /// Collective: the path, the shape and the element type must match. Any error is the same on all
    /// ranks. Only one in the file's data, or in reading that, can leave a block changed.
    ///
    /// In C: `MPI_File_read_all`.
    #[doc(alias = "MPI_File_read_all")]
    #[track_caller]
    pub fn read_npy<O: BufferMut + ?Sized, const M: usize>(
        &self,
        path: impl AsRef<Path>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &mut O,
    ) -> Result<()> {
        let (path, len) = (path.as_ref(), buffer::len(array));
        let signature =
            Signature::new(name!("Grid::read_npy")).with(M as u64).ragged::<O::Element>(len);
        self.comm().collective(
            signature.detail(fingerprint(path), &path.display()),
            Ok(()),
            |call| {
                let Local { shape, block } = self.local(call, whole, halo, array)?;
                let (opened, own) =
                    (Opened::new(call, path)?, self.block_of(self.comm().rank(), whole));
                let first =
                    shape.iter().zip(&block).fold(0, |first, (len, it)| first * len + it.start);
                let index_in_file = |mut at: usize| {
                    let mut index = [0; M];
                    for axis in (0..M).rev() {
                        index[axis] = own[axis].start + at % shape[axis] - block[axis].start;
                        at /= shape[axis];
                    }
                    format!("{index:?}")
                };
                call.share_outcome(opened.of::<O::Element>().and_then(|reader| {
                    if reader.shape != whole {
                        let found = reader.shape;
                        return Err(opened
                            .refuse(format_args!("it has the shape {found:?}, not {whole:?}")));
                    }
                    buffer::update(array, 0..len, |values| {
                        reader.read(&own, (values, &shape, first))?;
                        reader.check::<O::Element>(values, index_in_file)
                    })
                }))
            },
        )
    }

    fn block_of<const M: usize>(&self, rank: usize, whole: [usize; M]) -> [Range<usize>; M] {
        const { assert!(N <= M, "the grid has more axes than the array") };
        let ranks = self.shape();
        std::array::from_fn(|axis| {
            let Some(&along) = ranks.get(axis) else { return 0..whole[axis] };
            let place = rank / ranks[axis + 1..].iter().product::<usize>() % along;
            Blocks { len: whole[axis], ranks: along }.span(place)
        })
    }

    /// Compares the arguments with rank 0's and with `array`. The next exchange tells the others of an error.
    fn local<B: Buffer + ?Sized, const M: usize>(
        &self,
        call: &Call<'_>,
        whole: [usize; M],
        halo: Halo<N>,
        array: &B,
    ) -> Result<Local<M>> {
        let own = (whole, self.shape());
        let first = (call.broadcast_value(0, own.0)?, call.broadcast_value(0, own.1)?);
        if own != first {
            let [ours, theirs] =
                [first, own].map(|it| format!("{:?} on a grid of {:?}", it.0, it.1));
            let site = call.signature.site;
            return Err(error!(Mismatch, "{site}: rank 0 has {ours}, but this rank has {theirs}")
                .unshared());
        }
        let (ranges, width) = (self.block_of(self.comm().rank(), whole), |axis| halo.width(axis));
        let shape = std::array::from_fn(|axis| {
            width(axis).saturating_mul(2).saturating_add(ranges[axis].len())
        });
        let bytes = |shape: [usize; M]| {
            let size = size_of::<B::Element>().max(1);
            shape.iter().fold(size, |all, &len| all.saturating_mul(len.max(1)))
        };
        require!(
            bytes(whole).max(bytes(shape)) <= isize::MAX as usize,
            "an array of {whole:?} with its halo is too large"
        )
        .and_then(|()| {
            buffer::has_shape_of("array", array, ("its block with the halo has", &shape))
        })
        .map_err(Error::unshared)?;
        Ok(Local {
            shape,
            block: std::array::from_fn(|axis| width(axis)..shape[axis] - width(axis)),
        })
    }
}

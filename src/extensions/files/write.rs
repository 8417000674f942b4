//! The course of a write, which leaves either the old file or the whole new one.

use std::io;
use std::ops::Range;
use std::path::Path;

use super::part::Part;
use super::replace::{Place, Replacement};
use super::stripes::{Source, Striped};
use super::{file, io_error};
use crate::runtime::Call;
use crate::types::{
    Buffer, Byte, Datatype, Elements, Result, Scratch, buffer, bytes, fitting, pieces,
};

/// So many bytes are packed at a time, which stay in the cache.
const PACKED: usize = 64 << 10;

/// The bytes of `part` in `array`, with zeros for padding.
pub(super) struct Values<'a, B: ?Sized> {
    pub(super) array: &'a B,
    pub(super) part: Part,
}

impl<B: Buffer + ?Sized> Values<'_, B> {
    /// All bytes of the array, if a file can have them as they are.
    fn plain(&self) -> Option<&[Byte]> {
        let Elements::Slice(values) = self.array.lend() else { return None };
        (!bytes::has_padding(B::Element::LAYOUT)).then(|| bytes::of(values))
    }

    /// Fills `run` from the byte at `place` on. Either end may lie inside an element.
    fn convert(&self, place: usize, mut run: &mut [Byte]) {
        let size = size_of::<B::Element>();
        let (first, mut skipped) = (place / size, place % size);
        for piece in pieces((skipped + run.len()).div_ceil(size), fitting::<B::Element>(PACKED)) {
            let mut copy = Scratch::new(piece.len() * size);
            buffer::read(self.array, first + piece.start..first + piece.end, |values| {
                copy.copy_from_slice(values);
            });
            bytes::clear_padding(B::Element::LAYOUT, &mut copy);
            let len = run.len().min(copy.len() - skipped);
            let room = run.split_off_mut(..len).expect("it is that long");
            room.copy_from_slice(&copy[std::mem::take(&mut skipped)..][..len]);
        }
    }
}

impl<B: Buffer + ?Sized> Source for Values<'_, B> {
    fn pack(&self, numbers: Range<usize>, mut packed: &mut [Byte]) {
        let plain = self.plain();
        for (numbers, place) in self.part.runs(numbers) {
            let run = packed.split_off_mut(..numbers.len()).expect("room for all");
            match plain {
                Some(all) => run.copy_from_slice(&all[place..][..numbers.len()]),
                None => self.convert(place, run),
            }
        }
    }

    fn lend(&self, numbers: Range<usize>) -> Option<&[Byte]> {
        let (_, place) = self.part.runs(numbers.clone()).next().filter(|run| run.0 == numbers)?;
        Some(&self.plain()?[place..][..numbers.len()])
    }
}

/// Any error is the same on all ranks.
pub(super) fn write(
    call: &Call<'_>,
    path: &Path,
    layout: &Striped<'_>,
    own: &dyn Source,
) -> Result<()> {
    let token = call.token()?;
    let create = || {
        let place = Place::find(path, token)
            .map_err(|why| io_error(path, "cannot open its folder", why))?;
        place.create(layout.len()).map_err(|why| io_error(path, "cannot write it", why))
    };
    let new = call.share_outcome((call.comm.raw.rank == 0).then(create).transpose())?;
    let join = || match &new {
        Some(new) => new.place().join(),
        None => Place::find(path, token)?.join(),
    };
    let unseen = |why| io_error(path, "cannot open the new file that rank 0 has made there", why);
    let written = call.share_outcome(join().map_err(unseen)).and_then(|file| {
        let mut written = Ok(false);
        // After an error this rank's bytes are still needed by others, who know nothing of it yet.
        call.join_stripes(layout, own, &mut |at, stripe| {
            if written.is_ok() {
                written = file::write_at(&file, at, stripe).map(|()| true);
            }
        })?;
        let synced = written.and_then(|any| if any { file.sync_all() } else { io::Result::Ok(()) });
        drop(file);
        call.share_outcome(synced.map_err(|why| io_error(path, "cannot write it", why)))
    });
    // No rank returns, and so perhaps ends the job, before the file is in its place or removed.
    let commit =
        |new: Replacement| new.commit().map_err(|why| io_error(path, "cannot replace it", why));
    let committed = new.filter(|_| written.is_ok()).map_or(Ok(()), commit);
    written.and(call.share_outcome(committed))
}

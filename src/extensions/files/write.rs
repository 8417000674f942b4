//! The course of a write, which leaves either the old file or the whole new one.

use std::io;
use std::path::Path;

use super::replace::{Place, Replacement};
use super::stripes::{Striped, join_stripes};
use super::values::Values;
use super::{file, io_error};
use crate::Result;
use crate::extend::Call;

/// Any error is the same on all ranks.
pub(super) fn write(
    call: &Call<'_>,
    path: &Path,
    layout: &Striped<'_>,
    own: &Values<'_>,
) -> Result<()> {
    let token = call.token()?;
    let create = || {
        let place = Place::find(path, token)
            .map_err(|why| io_error(path, "cannot open its folder", why))?;
        place.create(layout.len()).map_err(|why| io_error(path, "cannot write it", why))
    };
    let new = call.share_outcome((call.rank() == 0).then(create).transpose())?;
    let join = || match &new {
        Some(new) => new.place().join(),
        None => Place::find(path, token)?.join(),
    };
    let unseen = |why| io_error(path, "cannot open the new file that rank 0 has made there", why);
    let written = call.share_outcome(join().map_err(unseen)).and_then(|file| {
        let mut written = Ok(false);
        // After an error this rank's bytes are still needed by others, who know nothing of it yet.
        join_stripes(call, layout, own, &mut |at, stripe| {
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

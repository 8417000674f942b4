//! Opens one file on all ranks, also if another host has just written it.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rawzip::FileReader;
use rustix::fs::OFlags;

use super::{data_error, fingerprint, io_error, on_rank_0};
use crate::Result;
use crate::extend::{Call, error};

/// As many links as Linux follows.
const LINKS: usize = 40;

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."))
}

/// Opens each folder on the way to `path`, which makes an NFS client forget what it knew of the names there.
pub(super) fn refresh(path: &Path) {
    for step in Vec::from_iter(path.ancestors()).into_iter().rev() {
        let _ = fs::read_dir(folder_of(step));
    }
}

/// Where the links at the end of `path` lead now.
pub(super) fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 1..LINKS {
        refresh(&path);
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

pub(super) struct OpenFile {
    pub(super) label: String,
    pub(super) file: Arc<FileReader>,
    pub(super) metadata: Metadata,
}

impl OpenFile {
    /// Any error is the same on all ranks.
    pub(super) fn on_all(call: &Call<'_>, path: &Path) -> Result<Self> {
        let first = Self::on_rank_0(call, path)?;
        let stamp = call.broadcast_value(0, first.as_ref().map_or(0, Self::stamp))?;
        let like_the_first = |own: Self| match own.stamp() == stamp {
            true => Ok(own),
            false => Err(data_error(
                own.label,
                "it is another file than rank 0 sees. Copies of one must have its time too: use cp -p",
            )),
        };
        // The folders are opened only where this host's memory of them may be what is wrong.
        let own = first
            .map_or_else(|| Self::as_remembered(path).and_then(like_the_first), Ok)
            .or_else(|_| Self::afresh(path).and_then(like_the_first));

        // Otherwise some ranks might have the old file, and some a new one with the same length and time.
        call.barrier()?;
        let identity = |it: &Metadata| (it.dev(), it.ino());
        if call.rank() == 0
            && let (Ok(own), Ok(now)) = (&own, fs::metadata(path))
            && identity(&now) != identity(&own.metadata)
        {
            return Err(error!(Io, "{}: it was replaced while the ranks opened it", own.label));
        }
        call.share_outcome(own)
    }

    pub(super) fn on_rank_0(call: &Call<'_>, path: &Path) -> Result<Option<Self>> {
        call.same_on_all(format_args!("the path {path:?}"))?;
        on_rank_0(call, || Self::afresh(path))
    }

    fn afresh(path: &Path) -> Result<Self> {
        follow_links(path);
        Self::as_remembered(path).map_err(|error| {
            // NumPy adds these endings when it saves.
            let longer = ["npy", "npz"].map(|ending| format!("{}.{ending}", path.display()));
            match longer.iter().find(|it| Path::new(it).is_file()) {
                Some(longer) => error!(Io, "{error}. Did you mean {longer}?"),
                None => error,
            }
        })
    }

    fn as_remembered(path: &Path) -> Result<Self> {
        let open = || {
            // A pipe would block. With the flag still set, Lustre may refuse a read.
            let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
            rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is no regular file"));
            }
            Ok(Self { label: path.display().to_string(), file: Arc::new(file.into()), metadata })
        };
        open().map_err(|why| io_error(path.display(), "cannot read it", why))
    }

    /// How messages name an array in this archive.
    pub(super) fn label_of(&self, name: &str) -> String {
        format!("{}, array {name:?}", self.label)
    }

    /// The same for one file on all hosts, and for its copies.
    fn stamp(&self) -> u64 {
        fingerprint(format!("{} {:?}", self.metadata.len(), self.metadata.modified().ok()))
    }
}

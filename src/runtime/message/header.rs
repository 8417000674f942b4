//! What a packet says.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use rankwise_derive::Datatype;

use crate::exchange::Shape;
use crate::types::{Element, Elements, Error, Result, Text, error};

/// The largest tag for users. It is the largest that any MPI has given them.
pub(crate) const LARGEST_TAG: u32 = i32::MAX as u32 - 3;
/// Stands for any source or any tag in the key of a receive.
pub(crate) const ANY: u32 = u32::MAX;

/// The context of the search for deadlocks, whose packets that search does not count.
pub(crate) const WAVES: u64 = 0;
/// The context of the job's other messages of its own.
pub(crate) const CONTROL: u64 = 1;

/// The context of the user's messages on a communicator. Ids start at 1, and are never used twice.
pub(crate) fn user_context(id: u64) -> u64 {
    2 * id
}

/// The context of rankwise's own messages on a communicator, a plan or a service.
pub(crate) fn library_context(id: u64) -> u64 {
    2 * id + 1
}

/// Whose code has sent a message.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    User,
    Library,
}

/// What a message is matched by.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Datatype)]
#[repr(C)]
pub(crate) struct Key {
    pub(crate) context: u64,
    /// The sender's rank in the communicator.
    pub(crate) source: u32,
    pub(crate) tag: u32,
}

impl Key {
    /// The id that the context belongs to, or 0 for the job's own.
    pub(crate) fn id(&self) -> u64 {
        self.context / 2
    }

    pub(super) fn origin(&self) -> Origin {
        let is_users = self.id() > 0 && self.context == user_context(self.id());
        if is_users { Origin::User } else { Origin::Library }
    }

    /// The keys of all receives that match a message with this one.
    pub(super) fn with_wildcards(self) -> [Self; 4] {
        let any_source = Self { source: ANY, ..self };
        [self, any_source, Self { tag: ANY, ..self }, Self { tag: ANY, ..any_source }]
    }

    /// The place of a receive's key in [`Self::with_wildcards`].
    #[inline]
    pub(super) fn wildcards(&self) -> usize {
        usize::from(self.source == ANY) + 2 * usize::from(self.tag == ANY)
    }

    #[inline]
    pub(super) fn matches(&self, message: &Self) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == ANY)
            && (self.tag == message.tag || self.tag == ANY)
    }
}

/// What a message holds, or what a receive has room for.
#[derive(Clone, Copy)]
pub(crate) struct Contents {
    pub(crate) fingerprint: u64,
    pub(crate) len: usize,
    /// The fingerprint of the shape, or 0 if the elements lie along one axis.
    pub(super) shape: u32,
    /// The name of the type, for errors. The messages of rankwise's own have none.
    pub(super) name: Option<fn() -> &'static str>,
}

impl Contents {
    /// For messages of rankwise's own, whose receivers know what to expect.
    pub(crate) const BYTES: Self = Self { fingerprint: 0, len: 0, shape: 0, name: None };

    #[inline]
    pub(crate) fn of(element: Element, len: usize) -> Self {
        Self { fingerprint: element.fingerprint, len, shape: 0, name: Some(element.name) }
    }

    /// Axes of length 1 do not count, so a column of one array can become a row of another.
    #[inline]
    pub(crate) fn of_buffer(buf: &Elements<'_>) -> Self {
        let lengths = buf.shape().iter().copied().filter(|&len| len != 1);
        let shape = if lengths.clone().count() > 1 { Shape::fingerprint(lengths) } else { 0 };
        Self { shape, ..Self::of(buf.element(), buf.len()) }
    }

    pub(crate) fn unnamed(self) -> Self {
        Self { name: None, ..self }
    }
}

/// Starts every packet. With a ring's flag it leaves 16 bytes of a cache line for data.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(crate) struct Header {
    /// In a packet, the tag also has the bit [`Self::LONG`].
    pub(crate) key: Key,
    pub(crate) fingerprint: u64,
    pub(crate) len: usize,
    pub(super) shape: u32,
    /// Counts the packets from one rank to another, which may take two ways.
    pub(super) sequence: u32,
}

impl Header {
    /// Says that the packet holds an [`Offer`] in the place of the data.
    pub(super) const LONG: u32 = 1 << 31;

    #[inline]
    pub(super) fn new(key: Key, contents: &Contents) -> Self {
        let Contents { fingerprint, len, shape, .. } = *contents;
        Self { key, fingerprint, len, shape, sequence: 0 }
    }
}

/// A message whose header has been read.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) header: Header,
    /// Its sender's rank in the job.
    pub(crate) peer: usize,
    pub(crate) bytes: usize,
}

/// The names of the types that have been sent to this process, by fingerprint.
pub(super) fn type_names() -> MutexGuard<'static, FxHashMap<u64, Text<64>>> {
    static NAMES: Mutex<FxHashMap<u64, Text<64>>> =
        Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
    NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Found {
    /// Its sender's rank in the communicator.
    pub(crate) fn source(&self) -> usize {
        self.header.key.source as usize
    }

    /// Whether it is what a receive takes that has `room` in so many `bytes`.
    #[inline]
    pub(crate) fn fits(&self, room: &Contents, bytes: usize) -> Result<()> {
        let Header { fingerprint, len, shape, .. } = self.header;
        let has_the_size =
            fingerprint == room.fingerprint && len == room.len && self.bytes == bytes;
        let has_the_shape = shape == room.shape || shape == 0 || room.shape == 0;
        if has_the_size && has_the_shape { Ok(()) } else { Err(self.misfit(room, has_the_size)) }
    }

    /// The number of its elements, if they have this type.
    pub(crate) fn len_as(&self, element: Element) -> Result<usize> {
        let len = self.header.len;
        self.fits(&Contents::of(element, len), len.saturating_mul(element.size())).map(|()| len)
    }

    #[cold]
    fn misfit(&self, room: &Contents, has_the_size: bool) -> Error {
        let (source, wanted) = (self.source(), room.name.map_or("bytes", |name| name()));
        if has_the_size {
            return error!(Data, "rank {source} sent {self} in an array of another shape");
        }
        error!(Data, "rank {source} sent {self}, which does not fit {} × {wanted}", room.len)
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match type_names().get(&self.header.fingerprint) {
            Some(name) => write!(f, "{} × {name}", self.header.len),
            None => write!(f, "{} bytes", self.bytes),
        }
    }
}

/// Says how the data of a long message comes.
#[derive(Clone, Copy, Datatype)]
#[repr(C)]
pub(super) struct Offer {
    pub(super) bytes: usize,
    /// The bytes in each MPI message but the last, and the MPI tag of all.
    pub(super) piece: usize,
    pub(super) tag: usize,
    /// Whether only a receive may take it.
    pub(super) is_synchronous: bool,
    /// Whether the sender waits for [`Notice::ClearToSend`].
    pub(super) is_deferred: bool,
}

/// What one endpoint tells another.
#[derive(Clone, Copy, Datatype)]
#[repr(u8)]
pub(super) enum Notice {
    /// Goes before the first message of a type to each rank, so that an error can name the type.
    TypeName {
        fingerprint: u64,
        name: Text<64>,
    },
    ClearToSend {
        tag: usize,
    },
    /// The sender holds so many unreceived messages that it wants only long ones, which wait.
    Throttle,
    Resume,
    /// The sender starts receives and may then block in other MPI code. The answer is `Understood`.
    MayBlock,
    Understood,
}

impl Notice {
    pub(super) const TAG: u32 = 0;
}

//! The error type.

use std::fmt;

/// The result of every rankwise call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values involved. Print it, or pass it on with `?`.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument on this rank is wrong, such as a root, a tag or a length.
    Argument,
    /// The ranks made calls that do not match.
    Mismatch,
    /// Received data does not fit the type or buffer, or a value cannot be encoded.
    Data,
    /// A rank reported a failure through [`Comm::agree`](crate::Comm::agree).
    Failed,
    /// A setting cannot be read, or differs between ranks.
    Setting,
    /// MPI cannot be used here: it is not running, this is the wrong thread, or a call is under way.
    State,
    /// The MPI library reported an error.
    Mpi,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// The broad cause. The wording of the message may change between releases.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// An [`Error`] of the given kind with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::base::error::Error::new($crate::base::error::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// `Ok(())` if the condition holds, and an [`ErrorKind::Argument`] otherwise.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if $condition { Ok(()) } else { Err($crate::base::error::error!(Argument, $($message)+)) }
    };
}

pub(crate) use {error, require};

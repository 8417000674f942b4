//! The error type.

use std::fmt;

/// The result of every rankwise call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values involved. Print it, or pass it on with `?`.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Cause>);

#[derive(Clone, PartialEq, Eq)]
struct Cause {
    kind: ErrorKind,
    message: String,
    unshared: bool,
}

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
    /// The system has refused something about a file, or about shared memory.
    Io,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Cause { kind, message: message.to_string(), unshared: false }))
    }

    /// Marks an error that only this rank has, while the others go on to the next exchange of a
    /// collective. The call then tells them there.
    pub(crate) fn unshared(mut self) -> Self {
        self.0.unshared = true;
        self
    }

    pub(crate) fn is_unshared(&self) -> bool {
        self.0.unshared
    }

    /// Adds the user's call, file and line, unless the error names those of all ranks already.
    #[cold]
    pub(crate) fn at(self, site: impl fmt::Display) -> Self {
        match self.kind() {
            ErrorKind::Mismatch | ErrorKind::Failed => self,
            kind => Self::new(kind, format_args!("{site}: {self}")),
        }
    }

    /// The broad cause. The wording of the message may change between releases.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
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
        $crate::types::Error::new($crate::types::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// `Ok(())` if the condition holds, and an [`ErrorKind::Argument`] otherwise.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if $condition { Ok(()) } else { Err($crate::types::error!(Argument, $($message)+)) }
    };
}

pub(crate) use {error, require};

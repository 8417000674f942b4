//! The error type.

use std::fmt;

/// The result of every rankwise call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the values involved. Print it, or pass it on with `?`.
///
/// [`Comm`](crate::Comm#errors) lists what any call can return, and which ranks get it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Cause>);

#[derive(Clone, PartialEq, Eq)]
struct Cause {
    kind: ErrorKind,
    message: String,
    is_settled: bool,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong, such as a root, a tag or a length. In a collective it may be another rank's.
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
    /// A rank has no memory for what the call needs.
    Memory,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Cause { kind, message: message.to_string(), is_settled: false }))
    }

    /// Marks an error that the other ranks of a collective have too, or can no longer be told of. The
    /// call tells them of any other in its next exchange.
    pub(crate) fn settled(mut self) -> Self {
        self.0.is_settled = true;
        self
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.0.is_settled || self.kind() == ErrorKind::Mpi
    }

    /// Adds the user's call, file and line, unless the error names those of all ranks already.
    #[cold]
    pub(crate) fn at(self, site: impl fmt::Display) -> Self {
        match self.kind() {
            kind @ (ErrorKind::Mismatch | ErrorKind::Failed) => {
                Self::new(kind, format_args!("{self}"))
            }
            kind => Self::new(kind, format_args!("{site}: {self}")),
        }
    }

    /// The broad cause. The wording of the message may change between releases.
    ///
    /// # Examples
    ///
    /// ```
    /// # use rankwise::{Distribution, ErrorKind};
    /// let error = Distribution::block(10, 0).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Argument);
    /// ```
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

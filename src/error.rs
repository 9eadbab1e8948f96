//! The one error type of the library.

use std::{fmt, sync::Arc};

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, broadly. The message of the [`Error`] names the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or the contents of a file make no sense.
    InvalidInput,
    /// Operands differ in length, layout or context.
    Mismatch,
    /// A file could not be read or written.
    Io,
    /// A device, driver or library that was asked for is absent.
    Unavailable,
    /// Host or device memory ran out. Every existing vector stays usable.
    OutOfMemory,
    /// A kernel did not compile.
    Compile,
    /// The device or its driver failed.
    Device,
    /// A simulated device found two accesses with no order between them.
    Race,
    /// A wait or copy happened inside a strict scope.
    Strict,
    /// MPI failed, or another rank did.
    Mpi,
}

/// A failure, with a [kind](Error::kind) to match on and a message to show.
#[derive(Clone)]
pub struct Error(Arc<(ErrorKind, String, AgreedBy)>);

/// The communicator whose ranks all have the error, if they have agreed on it.
type AgreedBy = Option<usize>;

impl Error {
    /// Makes an error, for example to return from an operator of your own.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new((kind, message.into(), None)))
    }

    /// What went wrong, broadly.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    #[cold]
    pub(crate) fn mismatch(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Mismatch, message)
    }

    /// The same error, with what was being done in front of its message.
    #[cold]
    #[must_use]
    pub fn during(&self, what: impl fmt::Display) -> Self {
        Self(Arc::new((self.kind(), format!("{what}: {self}"), self.agreed_by())))
    }

    pub(crate) fn agreed_by(&self) -> AgreedBy {
        self.0.2
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn agreed(&self, communicator: usize) -> Self {
        Self(Arc::new((self.kind(), self.to_string(), Some(communicator))))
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

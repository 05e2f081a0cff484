//! What can go wrong.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The program has no pipe, kernel or argument of that name.
    Name,
    Direction,
    Size,
    Argument,
    /// The pipe is already open, or the kernel already runs.
    Busy,
    Timeout,
    Interrupted,
    /// The design has finished or was stopped.
    Ended,
    /// Kernels wait for each other, or for a host that waits for them.
    Deadlock,
    /// A kernel failed. The word says how, such as `index` or `assertion`.
    Fault(String),
    /// A saved program is unreadable, damaged, too new or for another processor.
    Binary,
    Memory,
    Board,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The items that a read or a write had moved.
    pub moved: usize,
}

pub type Result<T> = std::result::Result<T, Error>;

impl ErrorKind {
    #[cold]
    pub(crate) fn with(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), moved: 0 }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

//! Why archiving failed, sorted by what can be done about it.

/// The result of anything in this module that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job could not start or go on. No message holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is invalid, whatever the database holds.
    #[error("{0}")]
    Usage(String),

    /// The tables are missing, or moving rows between them would not be safe.
    #[error("{0}")]
    Refused(String),

    /// Another run is archiving this table.
    #[error("another run is already archiving {0}; wait for it to end, or stop it")]
    AlreadyRunning(String),

    /// The database could not be reached, or the connection was lost.
    #[error("{0}")]
    Connection(String),

    /// A deadlock or a lock that was still held after every retry.
    #[error("the database stayed busy: {0}")]
    Busy(String),

    /// The database rejected a statement.
    #[error("{0}")]
    Statement(String),

    /// [`Control::stop`](super::Control::stop) was called before the work was done.
    #[error("interrupted")]
    Interrupted,
}

/// Returns [`Error::Refused`] with a formatted reason.
macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err($crate::archive::Error::Refused(format!($($reason)*)))
    };
}
pub(super) use refuse;

//! The crate's one error type, and the limits that it enforces.

pub const MAX_MEMBERS: usize = 1_000_000;
pub const MAX_CLASSES: usize = 10_000_000;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An argument or a model that cannot be used. The text names the cause.
    #[error("{0}")]
    Invalid(String),
    #[error("member {member} has {what} in row {row}")]
    Output { member: usize, row: usize, what: &'static str },
    #[error("cannot allocate {0} bytes of working memory")]
    Memory(usize),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Restates an error found in a block that starts at `first_row`, and whose members are `kept`.
    pub fn located(self, first_row: usize, kept: &[usize]) -> Self {
        match self {
            Self::Output { member, row, what } => {
                Self::Output { member: kept[member], row: first_row + row, what }
            }
            other => other,
        }
    }
}

/// Returns `Error::Invalid` with the formatted text unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Invalid(format!($($text)+)));
        }
    };
}
pub(crate) use ensure;

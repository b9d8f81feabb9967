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
        self.moved(|member| kept[member], |row| first_row + row)
    }

    /// Restates an error in another numbering of the members and the rows.
    pub fn moved(self, member_of: impl FnOnce(usize) -> usize, row_of: impl FnOnce(usize) -> usize) -> Self {
        match self {
            Self::Output { member, row, what } => {
                Self::Output { member: member_of(member), row: row_of(row), what }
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

//! Why a node cannot vouch for a row. It writes one byte for each row, which is zero for most.

/// Rounding could change the row's label, or move an output past the tolerance. Its numbers stand.
pub const CLOSE: u8 = 1;
/// The member's own code might not take the row. Its numbers mean nothing.
pub const REFUSAL: u8 = 2;

#[inline(always)]
pub fn close_if(condition: bool) -> u8 {
    CLOSE * u8::from(condition)
}

#[inline(always)]
pub fn refuse_if(condition: bool) -> u8 {
    REFUSAL * u8::from(condition)
}

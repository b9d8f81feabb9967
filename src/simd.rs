//! Which instruction set runs.
//!
//! Every set runs the same arithmetic in the same order, so all give the same bits. Only `ops::matrix` fuses
//! its multiply-adds, which the sets before AVX2 cannot. Code compiles for a set only inside a `#[simd]` function or when inlined into one.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::{Level, Simd};

use crate::error::{Error, Result};

/// The sets that this CPU has, best first.
static LEVELS: LazyLock<Vec<(&str, Level)>> = LazyLock::new(|| {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("avx512", best.as_avx512().map(Simd::level)),
        ("avx2", best.as_avx2().map(Simd::level)),
        ("sse4.2", best.as_sse4_2().map(Simd::level)),
        ("sse2", best.as_sse2().map(Simd::level)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [("baseline", Some(fearless_simd::dispatch!(best, simd => Simd::level(simd))))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
});
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

pub fn level() -> Level {
    LEVELS[CHOSEN.load(Relaxed)].1
}

pub fn has_avx512(set: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return set.as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = set;
        false
    }
}

pub fn names() -> Vec<&'static str> {
    LEVELS.iter().map(|(name, _)| *name).collect()
}

/// Makes the whole process use one of `names()`. For tests and benchmarks.
pub fn force(name: &str) -> Result<()> {
    let index = LEVELS.iter().position(|(known, _)| *known == name);
    CHOSEN.store(index.ok_or_else(|| Error::Invalid(format!("this CPU has no '{name}'")))?, Relaxed);
    Ok(())
}

/// Evaluates the body with `$width` as a constant when it is small, so that the compiler unrolls the
/// loop over a row and puts its lanes across rows.
macro_rules! with_small_width {
    (up to 4: $value:expr, $width:ident => $narrow:expr, _ => $wide:expr) => {
        $crate::simd::with_small_width!(@arms $value, $width, $narrow, $wide, 1 2 3 4)
    };
    ($value:expr, $width:ident => $narrow:expr, _ => $wide:expr) => {
        $crate::simd::with_small_width!(@arms $value, $width, $narrow, $wide, 1 2 3 4 5 6 7 8)
    };
    (@arms $value:expr, $width:ident, $narrow:expr, $wide:expr, $($known:literal)+) => {
        match $value {
            $($known => {
                const $width: usize = $known;
                $narrow
            })+
            _ => $wide,
        }
    };
}
pub(crate) use with_small_width;

/// An array with an item for each of so many vectors. Unlike `array::from_fn`, it is always inlined.
#[cfg(target_arch = "x86_64")]
macro_rules! each {
    ($v:ident in $count:tt => $item:expr) => {
        seq_macro::seq!($v in 0..$count { [#($item,)*] })
    };
}
#[cfg(target_arch = "x86_64")]
pub(crate) use each;

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    #[allow(unused_unsafe)]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

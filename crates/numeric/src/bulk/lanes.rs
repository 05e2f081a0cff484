//! Loops over slots as machine numbers, compiled for each width of vector.

use multiversion::multiversion;

/// A machine number that slots can be read as.
pub trait Lane: Copy + PartialOrd + 'static {
    const BYTES: usize;
    fn read(slot: &[u8]) -> Self;
    fn write(self, slot: &mut [u8]);
    fn from_bound(bound: i128) -> Self;
    fn from_i64(value: i64) -> Self;
    fn to_i64(self) -> i64;
    fn to_f64(self) -> f64;
}

macro_rules! lanes {
    ($($lane:ty),*) => {$(
        impl Lane for $lane {
            const BYTES: usize = size_of::<$lane>();
            #[inline(always)]
            fn read(slot: &[u8]) -> Self { Self::from_le_bytes(slot.try_into().expect("one slot")) }
            #[inline(always)]
            fn write(self, slot: &mut [u8]) { slot.copy_from_slice(&self.to_le_bytes()) }
            fn from_bound(bound: i128) -> Self { bound as Self }
            #[inline(always)]
            fn from_i64(value: i64) -> Self { value as Self }
            #[inline(always)]
            fn to_i64(self) -> i64 { self as i64 }
            #[inline(always)]
            fn to_f64(self) -> f64 { self as f64 }
        }
    )*};
}
lanes!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);

/// Runs `$body` with `$lane` naming the machine integer of `$scalar`'s slots. False if there is none.
macro_rules! with_integer {
    ($scalar:expr, $lane:ident => $body:expr) => {
        with_integer!(@ $scalar, $lane, $body,
            (1, true, i8), (2, true, i16), (4, true, i32), (8, true, i64),
            (1, false, u8), (2, false, u16), (4, false, u32), (8, false, u64))
    };
    (unsigned $scalar:expr, $lane:ident => $body:expr) => {
        with_integer!(@ $scalar, $lane, $body, (1, false, u8), (2, false, u16), (4, false, u32), (8, false, u64))
    };
    (@ $scalar:expr, $lane:ident, $body:expr, $(($bytes:literal, $signed:literal, $machine:ty)),*) => {
        match ($scalar.storage_bytes(), $scalar.is_signed()) {
            $(($bytes, $signed) => { type $lane = $machine; $body })*
            _ => false,
        }
    };
}
pub(super) use with_integer;

/// Converts every slot, and says whether each conversion vouched for its result.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
pub fn map<Source: Lane, Target: Lane, Convert: Fn(Source) -> (Target, bool)>(
    input: &[u8],
    output: &mut [u8],
    convert: Convert,
) -> bool {
    let mut all_fit = true;
    for (from, to) in input.chunks_exact(Source::BYTES).zip(output.chunks_exact_mut(Target::BYTES)) {
        let (value, fits) = convert(Source::read(from));
        value.write(to);
        all_fit &= fits;
    }
    all_fit
}

#[multiversion(targets("x86_64+avx2"))]
pub fn all_within<Source: Lane>(input: &[u8], low: Source, high: Source) -> bool {
    let values = input.chunks_exact(Source::BYTES).map(Source::read);
    values.fold(true, |all, value| all & (value >= low) & (value <= high))
}

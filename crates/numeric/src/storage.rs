//! How a scalar lies in the host's memory: little-endian, extended by its sign to a whole slot.

use num_bigint::{BigInt, Sign};
use num_traits::Signed;

use crate::Scalar;

impl Scalar {
    /// Bytes in one slot: a power of two up to 16, then a multiple of 16.
    #[inline]
    pub const fn storage_bytes(self) -> usize {
        let bytes = self.width().div_ceil(8) as usize;
        if bytes <= 16 { bytes.next_power_of_two() } else { bytes.next_multiple_of(16) }
    }

    /// The raw value in a slot.
    pub fn read(self, slot: &[u8]) -> BigInt {
        if self.is_signed() {
            BigInt::from_signed_bytes_le(slot)
        } else {
            BigInt::from_bytes_le(Sign::Plus, slot)
        }
    }

    pub fn write(self, raw: &BigInt, slot: &mut [u8]) {
        let bytes = raw.to_signed_bytes_le();
        let used = bytes.len().min(slot.len());
        slot[..used].copy_from_slice(&bytes[..used]);
        slot[used..].fill(if raw.is_negative() { 0xFF } else { 0 });
    }

    /// The slots of a sequence of raw values.
    pub fn pack(self, values: impl IntoIterator<Item = BigInt>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for raw in values {
            let start = bytes.len();
            bytes.resize(start + self.storage_bytes(), 0);
            self.write(&raw, &mut bytes[start..]);
        }
        bytes
    }

    pub fn unpack(self, bytes: &[u8]) -> impl Iterator<Item = BigInt> {
        bytes.chunks_exact(self.storage_bytes()).map(move |slot| self.read(slot))
    }
}

//! The two operations that the portable library lacks.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m512i, _MM_HINT_T0, _mm_prefetch, _mm512_dpbusd_epi32};

use fearless_simd::{i8x64, i16x32, i32x16, prelude::*, u8x64, u16x32};

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn prefetch_x86(_sse2: Sse2, address: *const i8) {
        _mm_prefetch::<_MM_HINT_T0>(address);
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn vnni(_avx512: Avx512, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
        _mm512_dpbusd_epi32(sums, unsigned, signed)
    }
);

/// Starts loading the cache line that holds `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = fearless_simd::Level::baseline().as_sse2() {
        prefetch_x86(sse2, std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Adds the products of each lane's four bytes to that lane of `sums`.
#[inline(always)]
pub fn add_byte_products<S: Simd>(
    sums: i32x16<S>,
    unsigned: u8x64<S>,
    signed: i8x64<S>,
) -> i32x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = sums.token().level().as_avx512() {
        return vnni(avx512, sums.into(), unsigned.into(), signed.into()).simd_into(sums.token());
    }
    // AVX2's own byte product saturates, so multiply the even and the odd bytes as words.
    let (unsigned, signed): (u16x32<S>, i16x32<S>) = (unsigned.bitcast(), signed.bitcast());
    let even = (unsigned & 0xff).cast_signed().pairwise_dot_product((signed << 8) >> 8);
    let odd = (unsigned >> 8).cast_signed().pairwise_dot_product(signed >> 8);
    sums + (even + odd)
}

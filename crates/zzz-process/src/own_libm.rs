//! The only three functions that zzz and its dependencies need of the C library's `libm`.
//!
//! With them here it is not loaded, which saves each `zzz add` 75 µs. Were a fourth needed, it would be loaded again.

// SAFETY: each has the signature and the meaning of the function whose name it takes.
#![allow(unsafe_code)]

#[unsafe(no_mangle)]
extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}

#[unsafe(no_mangle)]
extern "C" fn log2(number: f64) -> f64 {
    libm::log2(number)
}

#[unsafe(no_mangle)]
extern "C" fn exp2(exponent: f64) -> f64 {
    libm::exp2(exponent)
}

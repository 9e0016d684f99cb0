//! Starts the program.
//!
//! On Linux the C library calls this `main` directly. Rust's own start reads the process's memory
//! map, which would be a tenth of a hook's time. [`hooktel::run`] does the rest of what it does.
#![cfg_attr(all(target_os = "linux", target_env = "gnu", not(test)), no_main)]

use std::process::ExitCode;

// SAFETY: it has the signature of C's `main`, and glibc gives Rust the arguments by itself.
#[cfg(all(target_os = "linux", target_env = "gnu", not(test)))]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    let code = hooktel::run();
    // An `ExitCode` can only be compared, and does not tell its number.
    let number = (0..=u8::MAX).find(|number| ExitCode::from(*number) == code);
    number.map_or(1, std::ffi::c_int::from)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(test))))]
fn main() -> ExitCode {
    hooktel::run()
}

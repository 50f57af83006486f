//! The `podreeve-init` program.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    podreeve_init::main(std::env::args_os().skip(1))
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("podreeve-init runs only on Linux");
    ExitCode::FAILURE
}

//! The static executor's budgets, measured beside `tini-static` and `tee`. It fails if one is missed.
//!
//! ```sh
//! deploy/build-executor && cargo bench --package podreeve-init --profile dev
//! ```

#[cfg(target_os = "linux")]
#[path = "../../tests/executor/controller.rs"]
#[allow(dead_code)]
mod controller;
#[cfg(target_os = "linux")]
mod measures;
#[cfg(target_os = "linux")]
#[path = "../../tests/executor/pod.rs"]
#[allow(dead_code)]
mod pod;

use std::process::ExitCode;

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, without that flag.
    #[cfg(target_os = "linux")]
    if std::env::args().any(|argument| argument == "--bench") {
        return measures::all();
    }
    println!("nothing was measured: this runs under `cargo bench`, on Linux");
    ExitCode::SUCCESS
}

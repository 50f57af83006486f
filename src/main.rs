//! The `podreeve` program.

fn main() -> std::process::ExitCode {
    podreeve::cli::main()
}

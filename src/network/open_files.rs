//! The limit on open files, which is often 1,024 for no reason but old programs' `select`.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises it as far as it goes, and returns it.
pub fn raise_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE)
        .map_or(1024, |(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard))
}

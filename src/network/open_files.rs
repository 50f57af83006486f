//! Raises the limit on open files, whose default of 1,024 exists only for old programs that use `select`.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises the soft limit to the hard limit, and returns the limit that is now in force.
pub fn raise_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE)
        .map_or(1024, |(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard))
}

//! The daily verbs, as far as they need no cluster. The rest is in `tests/cluster/verbs.rs`.

mod usage;

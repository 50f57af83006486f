//! The variables that a command gets: the container's, and those of a warm pod's start.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CString, NulError, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use podreeve_protocol::SPEC_VARIABLE;

pub struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    /// The container's variables without the spec. Those in `added` take the place of any with the same name.
    pub fn with(added: &BTreeMap<String, String>) -> Self {
        let own = env::vars_os().filter(|(name, _)| name.to_str().is_none_or(|it| !added.contains_key(it)));
        let all = own.chain(added.iter().map(|(name, value)| (name.into(), value.into())));
        Self(all.filter(|(name, _)| !name.as_bytes().starts_with(SPEC_VARIABLE.as_bytes())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// Each as `NAME=value`, for `execve`.
    pub fn to_strings(&self) -> Result<Vec<CString>, NulError> {
        self.iter()
            .map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')))
            .collect()
    }
}

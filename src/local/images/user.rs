//! Who a container runs as, from its image's `USER`, `/etc/passwd` and `/etc/group`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use nix::fcntl::OFlag;

use super::{Image, layer};

const FILE_LIMIT: u64 = 4 << 20;

#[derive(Debug, PartialEq)]
pub struct User {
    pub id: u32,
    pub group: u32,
    pub home: String,
}

impl Image {
    /// `run_as` is the pod's `runAsUser`, which takes the place of the image's user and group.
    pub fn user(&self, run_as: Option<u32>) -> Result<User, String> {
        let read = |path: &str| -> io::Result<String> {
            let file = layer::open_within(File::open(self.root())?, Path::new(path), OFlag::O_RDONLY)?;
            io::read_to_string(File::from(file).take(FILE_LIMIT))
        };
        let written = run_as.map_or_else(|| self.settings.user.clone(), |id| id.to_string());
        resolve(&written, &read("etc/passwd").unwrap_or_default(), &read("etc/group").unwrap_or_default())
    }
}

/// `written` is `USER` or `USER:GROUP`, each a name or a number. Nothing means root.
fn resolve(written: &str, passwd: &str, groups: &str) -> Result<User, String> {
    let (user, group) = written.split_once(':').unwrap_or((written, ""));
    let user = if user.is_empty() { "0" } else { user };
    let number = |entry: &[&str], field: usize| entry.get(field)?.parse::<u32>().ok();
    let unknown = |what, name| format!("its image has no {what} {name:?}");

    let entry = entry_of(passwd, user);
    let id = user.parse().ok().or(number(&entry, 2)).ok_or_else(|| unknown("user", user))?;
    let group = match group {
        "" => number(&entry, 3).unwrap_or(0),
        name => {
            name.parse().ok().or(number(&entry_of(groups, name), 2)).ok_or_else(|| unknown("group", name))?
        }
    };
    let home = entry.get(5).copied().filter(|home| !home.is_empty());
    Ok(User { id, group, home: home.unwrap_or("/").into() })
}

/// The fields of the line with that name or number, or none.
fn entry_of<'a>(file: &'a str, key: &str) -> Vec<&'a str> {
    let mut entries = file.lines().map(|line| line.split(':').collect::<Vec<_>>());
    entries.find(|entry| entry[0] == key || entry.get(2) == Some(&key)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_a_name_or_a_number_and_may_bring_a_group() {
        let passwd = "root:x:0:0::/root:/bin/sh\n\napp:x:70:71::/srv:/bin/false\n";
        let found = |written| resolve(written, passwd, "staff:x:50:\n").map(|it| (it.id, it.group, it.home));
        assert_eq!(found(""), Ok((0, 0, "/root".into())));
        assert_eq!(found("app"), Ok((70, 71, "/srv".into())));
        assert_eq!(found("70:staff"), Ok((70, 50, "/srv".into())));
        assert_eq!(found("9:8"), Ok((9, 8, "/".into())));
        assert_eq!(found("ghost"), Err("its image has no user \"ghost\"".into()));
    }
}

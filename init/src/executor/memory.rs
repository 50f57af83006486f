//! Tells a kill for memory from any other, by the count that the container's cgroup keeps.

use std::fs;

/// The count of kills when the command started.
pub struct OomKills {
    file: String,
    before: u64,
}

impl OomKills {
    /// `None` where no memory cgroup can be seen.
    pub fn watch() -> Option<Self> {
        let (mount, group, name) = locate(&fs::read_to_string("/proc/self/cgroup").ok()?)?;
        // Without a cgroup namespace, a runtime mounts the container's own group in place of the root.
        [format!("{mount}{group}/{name}"), format!("{mount}/{name}")]
            .into_iter()
            .find_map(|file| Some(Self { before: count(&file)?, file }))
    }

    /// The kernel counts a kill before it sends the signal, so this is never behind a child's death.
    pub fn happened(&self) -> bool {
        count(&self.file).is_some_and(|now| now > self.before)
    }
}

/// The mount, the group and the counter's file name. Where both versions are mounted, version 1 has
/// the memory controller if it lists it.
fn locate(groups: &str) -> Option<(&'static str, String, &'static str)> {
    let group_with = |controller: &str| {
        let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        groups
            .find(|(names, _)| names.split(',').any(|name| name == controller))
            .map(|(_, group)| group.into())
    };
    match group_with("memory") {
        Some(group) => Some(("/sys/fs/cgroup/memory", group, "memory.oom_control")),
        None => Some(("/sys/fs/cgroup", group_with("")?, "memory.events")),
    }
}

fn count(file: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_is_found_under_either_version() {
        let version_1 = ("/sys/fs/cgroup/memory", "/pods/a:b".into(), "memory.oom_control");
        assert_eq!(locate("5:cpu,cpuacct:/x\n4:memory:/pods/a:b\n0::/\n"), Some(version_1));
        assert_eq!(locate("0::/pods/a\n"), Some(("/sys/fs/cgroup", "/pods/a".into(), "memory.events")));
        assert_eq!(locate("1:name=systemd:/\n"), None);
    }
}

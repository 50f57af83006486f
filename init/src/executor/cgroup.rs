//! What the container's memory cgroup counts: kills for memory, and the memory in use.

use std::fs;

/// A cgroup whose peak is above this before the command starts holds more than one container.
const FRESH_BYTES: u64 = 32 << 20;

/// The names of the files and counters, which differ between cgroup v1 and v2.
#[derive(Debug, PartialEq)]
struct Layout {
    mount: &'static str,
    events: &'static str,
    current: &'static str,
    peak: &'static str,
    /// What precedes the keys in `memory.stat` that include the cgroups below.
    total: &'static str,
}

const VERSION_1: Layout = Layout {
    mount: "/sys/fs/cgroup/memory",
    events: "memory.oom_control",
    current: "memory.usage_in_bytes",
    peak: "memory.max_usage_in_bytes",
    total: "total_",
};
const VERSION_2: Layout = Layout {
    mount: "/sys/fs/cgroup",
    events: "memory.events",
    current: "memory.current",
    peak: "memory.peak",
    total: "",
};

/// This process's memory cgroup, from the moment at which it was opened.
pub struct Cgroup {
    folder: String,
    layout: &'static Layout,
    earlier_kills: u64,
    earlier_peak: u64,
    is_fresh: bool,
}

impl Cgroup {
    /// `None` where no memory cgroup can be seen.
    pub fn open() -> Option<Self> {
        let (layout, group) = locate(&fs::read_to_string("/proc/self/cgroup").ok()?)?;
        // Without a cgroup namespace, a runtime mounts the container's own group in place of the root.
        [format!("{}{group}", layout.mount), layout.mount.into()].into_iter().find_map(|folder| {
            let cgroup = Self { folder, layout, earlier_kills: 0, earlier_peak: 0, is_fresh: false };
            let earlier_kills = cgroup.kills()?;
            let is_fresh = cgroup.number(layout.peak, "").is_some_and(|peak| peak <= FRESH_BYTES);
            Some(Self { earlier_kills, is_fresh, ..cgroup })
        })
    }

    /// The same cgroup, without what has happened in it so far. The kernel's peak cannot be reset from inside a
    /// container, so it counts only if it rises.
    pub fn since_now(&self) -> Option<Self> {
        let earlier_peak = self.number(self.layout.peak, "").unwrap_or(u64::MAX);
        Some(Self { folder: self.folder.clone(), earlier_kills: self.kills()?, earlier_peak, ..*self })
    }

    /// The kernel counts a kill before it sends the signal, so this is never behind a child's death.
    pub fn has_killed(&self) -> bool {
        self.kills().is_some_and(|kills| kills > self.earlier_kills)
    }

    /// The figure that the kubelet reports, and evicts pods by.
    pub fn working_set(&self) -> Option<u64> {
        Some(self.number(self.layout.current, "")?.saturating_sub(self.stat("inactive_file")?))
    }

    /// The most memory that all processes have held together. The kernel's figure includes cached files, which
    /// it would give up before it killed anything, so those that are cached now are taken off.
    pub fn peak(&self) -> Option<u64> {
        let peak = self
            .is_fresh
            .then(|| self.number(self.layout.peak, ""))?
            .filter(|peak| *peak > self.earlier_peak)?;
        Some(peak.saturating_sub(self.stat("inactive_file")? + self.stat("active_file")?))
    }

    fn kills(&self) -> Option<u64> {
        self.number(self.layout.events, "oom_kill ")
    }

    fn stat(&self, key: &str) -> Option<u64> {
        self.number("memory.stat", &format!("{}{key} ", self.layout.total))
    }

    fn number(&self, file: &str, key: &str) -> Option<u64> {
        let text = fs::read_to_string(format!("{}/{file}", self.folder)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
    }
}

/// The layout and the group. Where both versions are mounted, version 1 has the memory controller if it lists it.
fn locate(groups: &str) -> Option<(&'static Layout, String)> {
    let group_with = |controller: &str| {
        let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        groups
            .find(|(names, _)| names.split(',').any(|name| name == controller))
            .map(|(_, group)| group.into())
    };
    match group_with("memory") {
        Some(group) => Some((&VERSION_1, group)),
        None => Some((&VERSION_2, group_with("")?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counters_are_found_under_either_version() {
        let hybrid = "5:cpu,cpuacct:/x\n4:memory:/pods/a:b\n0::/\n";
        assert_eq!(locate(hybrid), Some((&VERSION_1, "/pods/a:b".into())));
        assert_eq!(locate("0::/pods/a\n"), Some((&VERSION_2, "/pods/a".into())));
        assert_eq!(locate("1:name=systemd:/\n"), None);
    }
}

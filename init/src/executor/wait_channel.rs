//! Says in words what a sleeping process waits for, from the system call that it is in.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;

use super::ports;

/// A busy server's descriptors and connections are too many to read for one line of a message.
const MAX_ENTRIES: usize = 1000;
const MAX_PEERS: usize = 3;

/// Such as `a child`, or `input from 10.0.0.7:5432`. `None` if it is running, or the kernel does not say.
pub fn describe(pid: i32) -> Option<String> {
    // The system call takes the right to trace the process, which the name of the kernel's function does not.
    let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
    let mut words = call.split_whitespace();
    let number = words.next().and_then(|number| number.parse().ok());
    let descriptor = words.next().and_then(|hex| u32::from_str_radix(hex.strip_prefix("0x")?, 16).ok());
    let on_file = |what: &str| Some(format!("{what} {}", file(pid, descriptor?)?));
    let known = number.and_then(|number| match number {
        libc::SYS_read | libc::SYS_readv | libc::SYS_pread64 | libc::SYS_recvfrom | libc::SYS_recvmsg => {
            on_file("input from")
        }
        libc::SYS_write | libc::SYS_writev | libc::SYS_pwrite64 | libc::SYS_sendto | libc::SYS_sendmsg => {
            on_file("room to write to")
        }
        libc::SYS_connect => on_file("a connection to"),
        libc::SYS_flock | libc::SYS_fcntl => on_file("a lock on"),
        libc::SYS_accept | libc::SYS_accept4 => Some("a client".into()),
        libc::SYS_wait4 | libc::SYS_waitid => Some("a child".into()),
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Some("a timer".into()),
        libc::SYS_futex => Some("a lock or another thread".into()),
        libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => Some("a signal".into()),
        _ => None,
    });
    known.or_else(|| by_function(pid))
}

fn by_function(pid: i32) -> Option<String> {
    let function = fs::read_to_string(format!("/proc/{pid}/wchan")).ok().filter(|name| name != "0")?;
    let has = |part| function.contains(part);
    Some(if has("poll") || has("select") {
        match peers(pid, &sockets(pid).collect::<Vec<_>>()) {
            peers if peers.is_empty() => "an event or a timer".into(),
            peers => format!("an event, on connections to {}", peers.join(", ")),
        }
    } else if has("nanosleep") {
        "a timer".into()
    } else if has("do_wait") {
        "a child".into()
    } else if has("pipe") || has("fifo") || has("wait_for_partner") {
        "the other end of a pipe".into()
    } else {
        format!("the kernel, in {function}")
    })
}

fn file(pid: i32, descriptor: u32) -> Option<String> {
    let target = fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()?;
    let target = target.to_string_lossy();
    Some(match socket_inode(&target) {
        Some(inode) => peers(pid, &[inode]).pop().unwrap_or_else(|| "a socket".into()),
        None if target.starts_with("pipe:") => "a pipe".into(),
        None => target.into(),
    })
}

/// The inodes of a process's sockets.
pub fn sockets(pid: i32) -> impl Iterator<Item = u64> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().take(MAX_ENTRIES);
    entries.filter_map(|entry| socket_inode(fs::read_link(entry.path()).ok()?.to_str()?))
}

fn socket_inode(target: &str) -> Option<u64> {
    target.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The addresses to which these TCP sockets are connected.
fn peers(pid: i32, inodes: &[u64]) -> Vec<String> {
    let tables = ["tcp", "tcp6"].into_iter().filter(|_| !inodes.is_empty());
    let files = tables.filter_map(|table| File::open(format!("/proc/{pid}/net/{table}")).ok());
    let peer = |line: String| {
        let mut fields = line.split_whitespace();
        let (address, port) = ports::endpoint(fields.nth(2)?)?;
        let is_asked = inodes.contains(&fields.nth(6)?.parse().ok()?);
        (is_asked && port != 0).then(|| SocketAddr::new(address.to_canonical(), port).to_string())
    };
    let lines = files.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok).take(MAX_ENTRIES));
    lines.filter_map(peer).take(MAX_PEERS).collect()
}

//! Finds the ports that are open to other pods, in the kernel's socket tables.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::IpAddr;

use podreeve_protocol::{Port, Transport};

/// More than a Service can use, and few enough for a report's line.
const MAX_PORTS: usize = 1000;
/// Where the kernel starts, by default, when it picks a port for a client.
const EPHEMERAL: u16 = 32768;
const LISTENING: &str = "0A";
const UNCONNECTED: &str = "07";

/// All the ports that have been seen open.
#[derive(Default)]
pub struct Ports {
    seen: BTreeSet<Port>,
    last_look: BTreeSet<Port>,
}

impl Ports {
    pub fn look(&mut self) -> Vec<Port> {
        let tables = [
            ("tcp", Transport::Tcp),
            ("tcp6", Transport::Tcp),
            ("udp", Transport::Udp),
            ("udp6", Transport::Udp),
        ];
        let open = tables.into_iter().flat_map(|(table, transport)| {
            let file = File::open(format!("/proc/net/{table}"));
            file.map(|file| open_in(BufReader::new(file), transport)).unwrap_or_default()
        });
        self.add(open.collect())
    }

    fn add(&mut self, open: BTreeSet<Port>) -> Vec<Port> {
        // A UDP client, such as a name lookup, looks like a server for a moment. A server stays.
        let is_server = |port: &&Port| {
            port.transport == Transport::Tcp || port.number < EPHEMERAL || self.last_look.contains(port)
        };
        let room = MAX_PORTS - self.seen.len();
        let new: Vec<_> = open.difference(&self.seen).filter(is_server).take(room).copied().collect();
        self.seen.extend(new);
        self.last_look = open;
        self.seen.iter().copied().collect()
    }
}

fn open_in(table: impl BufRead, transport: Transport) -> Vec<Port> {
    let mut ports = Vec::new();
    for line in table.lines().map_while(Result::ok).skip(1) {
        let mut fields = line.split_whitespace();
        let (Some(local), Some(state)) = (fields.nth(1), fields.nth(1)) else { continue };
        match (transport, state) {
            (Transport::Tcp, LISTENING) | (Transport::Udp, UNCONNECTED) => {
                let open = endpoint(local).filter(|(address, _)| !address.to_canonical().is_loopback());
                ports.extend(open.map(|(_, number)| Port { number, transport }));
            }
            // Listeners come first, and a busy server's connections are too many to read for nothing.
            (Transport::Tcp, _) => break,
            (Transport::Udp, _) => {}
        }
    }
    ports
}

/// Reads `ADDRESS:PORT` in hexadecimal, where the address is 32-bit words in this machine's byte order.
pub fn endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in address.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let version_4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let address = version_4.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some((address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn only_listeners_beyond_loopback_count() {
        let table = "sl local_address rem_address st
            0: 00000000:0050 00000000:0000 0A
            1: 0100007F:0051 00000000:0000 0A
            2: 00000000000000000000000000000000:0052 00000000000000000000000000000000:0000 0A
            3: 00000000000000000000000001000000:0053 00000000000000000000000000000000:0000 0A
            4: 0000000000000000FFFF00000100007F:0054 00000000000000000000000000000000:0000 0A
            5: 0500000A:0055 00000000:0000 0A
            6: 0500000A:0056 0600000A:0050 01";
        let numbers: Vec<_> =
            open_in(table.as_bytes(), Transport::Tcp).iter().map(|port| port.number).collect();
        assert_eq!(numbers, [80, 82, 85]);
    }

    #[test]
    fn a_high_udp_port_counts_only_if_it_stays() {
        let udp = |number| Port { number, transport: Transport::Udp };
        let mut ports = Ports::default();
        assert_eq!(ports.add([udp(53), udp(40_000), udp(50_000)].into()), [udp(53)]);
        assert_eq!(ports.add([udp(40_000)].into()), [udp(53), udp(40_000)]);
    }
}

//! Encodes a record as a termination message, in a form that is still correct if the kubelet truncates it.
//!
//! ```text
//! podreeve/1 CHECK {"cause":"exited","exitCode":0,"finishedAt":1700000000000,"result":"withheld"}
//! CHECK ["first output","second output"]
//! CHECK [1,{"value":"the second output's value"}]
//! CHECK [null,{"value":"the result"}]
//! ```
//!
//! Each line has its own checksum, and a value counts as withheld unless an intact line gives it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Captured, Record, VERSION};

impl Record {
    /// Whether no value is withheld.
    ///
    /// A message that lost the outputs' names has no `outputs` at all, so a reader must also count a
    /// declared output that is absent as withheld.
    pub fn is_whole(&self) -> bool {
        self.result.iter().chain(self.outputs.values()).all(|value| *value != Captured::Withheld)
    }

    /// The record in at most `limit` bytes. The smallest values are kept and the rest are withheld.
    pub fn to_message(&self, limit: usize) -> String {
        let Some(mut message) = self.head(limit) else { return String::new() };
        let mut append = |line: String| {
            let fits = message.len() + line.len() <= limit;
            if fits {
                message.push_str(&line);
            }
            fits
        };

        let mut values: Vec<_> = self.result.iter().map(|value| (None, value)).collect();
        if append(line(&self.outputs.keys().collect::<Vec<_>>())) {
            values.extend(self.outputs.values().enumerate().map(|(index, value)| (Some(index), value)));
        }
        // Values can be megabytes, so those that cannot fit are not encoded to find that out.
        values.retain(|(_, value)| match value {
            Captured::Value(text) | Captured::Unavailable(text) => text.len() < limit,
            Captured::Withheld => false,
        });
        let mut lines: Vec<_> = values.iter().map(line).collect();
        lines.sort_by_key(String::len);
        for line in lines {
            append(line);
        }
        message
    }

    /// What is left of the record in `message`, or `None` if its first line is damaged or is not ours.
    pub fn from_message(message: &str) -> Option<Self> {
        // The kubelet puts the runtime's own message, if there is one, in front.
        let (_, message) = message.split_once(&marker())?;
        let mut lines = message.lines();
        let mut record: Self = parse(lines.next()?)?;
        let mut names = Vec::<String>::new();
        for line in lines {
            if let Some((index, value)) = parse::<(Option<usize>, Captured)>(line) {
                match index.map(|index| names.get(index)) {
                    None => record.result = Some(value),
                    Some(Some(name)) => drop(record.outputs.insert(name.clone(), value)),
                    Some(None) => {}
                }
            } else if let Some(listed) = parse::<Vec<String>>(line) {
                record.outputs = listed.iter().map(|name| (name.clone(), Captured::Withheld)).collect();
                names = listed;
            }
        }
        Some(record)
    }

    /// The first line, with `message` shortened if that is what it takes to fit.
    fn head(&self, limit: usize) -> Option<String> {
        let mut head = Self {
            message: self.message.clone(),
            signals: self.signals.clone(),
            result: self.result.as_ref().map(|_| Captured::Withheld),
            outputs: BTreeMap::new(),
            ..*self
        };
        loop {
            let text = marker() + &line(&head);
            if text.len() <= limit {
                return Some(text);
            }
            let long = head.message.take()?;
            let kept = long.floor_char_boundary(long.len() / 2);
            head.message = (kept > "...".len()).then(|| format!("{}...", &long[..kept]));
        }
    }
}

fn marker() -> String {
    format!("podreeve/{VERSION} ")
}

fn line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("a record holds only strings, numbers and lists");
    format!("{} {json}\n", checksum(&json))
}

fn parse<T: DeserializeOwned>(line: &str) -> Option<T> {
    let (stated, json) = line.split_once(' ')?;
    if stated == checksum(json) { serde_json::from_str(json).ok() } else { None }
}

/// FNV-1a. It is there to notice damage, and proves nothing about who wrote the line.
fn checksum(text: &str) -> String {
    let hash =
        text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cause;

    fn record() -> Record {
        Record {
            cause: Cause::Signalled,
            stalled: false,
            unused: false,
            all_stored: false,
            exit_code: Some(143),
            message: Some("a note".into()),
            signals: vec![10, 15],
            started_at: Some(1_700_000_000_000),
            stopped_at: None,
            finished_at: 1_700_000_000_123,
            peak_memory_bytes: 1 << 20,
            cpu_millis: 7,
            result: Some(Captured::Value("two\nlines, \"quoted\" \0 é podreeve/1 ".into())),
            outputs: BTreeMap::from([
                ("big".into(), Captured::Value("ü".repeat(300))),
                ("empty".into(), Captured::Value(String::new())),
                ("gone".into(), Captured::Unavailable("/tmp/gone: no such file".into())),
            ]),
        }
    }

    fn assert_true_to(original: &Record, read: &Record) {
        let bare = |record: &Record| Record {
            message: None,
            result: None,
            outputs: BTreeMap::new(),
            ..record.clone()
        };
        assert_eq!(bare(read), bare(original));
        assert!(read.result == original.result || read.result == Some(Captured::Withheld));
        for (name, value) in &read.outputs {
            assert!(*value == original.outputs[name] || *value == Captured::Withheld, "{name}: {value:?}");
        }
    }

    #[test]
    fn a_record_that_fits_comes_back_whole() {
        let read = Record::from_message(&record().to_message(4096)).unwrap();
        assert_eq!(read, record());
        assert!(read.is_whole());
    }

    #[test]
    fn a_message_cut_at_any_byte_is_true_or_unreadable() {
        let message = record().to_message(4096);
        let head = message.find('\n').unwrap();
        for cut in 0..message.len() {
            let (front, back) = message.as_bytes().split_at(cut);
            match Record::from_message(&String::from_utf8_lossy(front)) {
                Some(read) => assert_true_to(&record(), &read),
                None => assert!(cut < head, "the first line is whole at {cut}"),
            }
            assert_eq!(Record::from_message(&String::from_utf8_lossy(back)).is_some(), cut == 0);
        }
    }

    #[test]
    fn no_limit_is_passed() {
        let long = Record { message: Some("é".repeat(200)), ..record() };
        for limit in 0..1500 {
            let message = long.to_message(limit);
            assert!(message.len() <= limit);
            match Record::from_message(&message) {
                Some(read) => assert_true_to(&long, &read),
                None => assert!(limit < 220, "the cause fits in {limit} bytes"),
            }
        }
    }

    #[test]
    fn the_largest_value_is_withheld_first() {
        let read = Record::from_message(&record().to_message(700)).unwrap();
        let mut expected = record();
        expected.outputs.insert("big".into(), Captured::Withheld);
        assert_eq!(read, expected);
        assert!(!read.is_whole());
    }

    #[test]
    fn a_changed_line_is_not_believed() {
        let message = record().to_message(4096);
        assert_eq!(Record::from_message(&message.replace(":143", ":0")), None);
        let read = Record::from_message(&message.replace("quoted", "edited")).unwrap();
        assert_eq!(read.result, Some(Captured::Withheld));
    }

    #[test]
    fn the_runtimes_own_message_may_come_first() {
        assert_eq!(Record::from_message(&format!("stopped: {}", record().to_message(4096))), Some(record()));
        assert_eq!(Record::from_message("the user's own words"), None);
    }
}

//! Splits the log of a reused pod's container into its items, at the marks that the executor has written.

use std::io;
use std::ops::Range;

use jiff::Timestamp;
use podreeve_model::status::AttemptId;
use podreeve_protocol::{LogMark, Record};

use super::lines::{Line, Lines};
use super::spool::Spool;

#[derive(Default)]
pub struct Splitter {
    place: Place,
    /// The attempt that the pod runs now. A log with no mark at all is that attempt's.
    running: Option<AttemptId>,
}

#[derive(Default)]
enum Place {
    /// Before the first mark. If the kubelet has rotated the log, this is in the middle of an item.
    #[default]
    Start,
    Between,
    Inside(AttemptId),
}

/// What one line is.
pub enum Part<'a> {
    Begin(AttemptId),
    Text,
    /// `text` is the item's last line, if that had no line end.
    End {
        attempt: AttemptId,
        text: &'a [u8],
        record: Record,
    },
    /// It is outside every item.
    Other,
}

/// What one container's log has of one attempt.
pub struct Section {
    pub attempt: AttemptId,
    /// Where its lines are in the spool.
    pub lines: Range<u64>,
    /// The times of its first and last lines, marks included.
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    /// `None` if the log ends within it.
    pub record: Option<Record>,
}

impl Splitter {
    pub fn new(running: Option<AttemptId>) -> Self {
        Self { place: Place::Start, running }
    }

    /// An item may print anything, so inside one only its own marks count.
    pub fn take<'a>(&mut self, line: &'a [u8]) -> Part<'a> {
        match (&self.place, mark_of(line)) {
            (Place::Inside(own), Some((_, attempt, _))) if attempt != *own => Part::Text,
            (Place::Inside(_), Some((_, _, None))) | (Place::Between, None | Some((_, _, Some(_)))) => {
                Part::Other
            }
            (Place::Start | Place::Inside(_), None) => Part::Text,
            (Place::Start | Place::Between, Some((_, attempt, None))) => {
                self.place = Place::Inside(attempt.clone());
                Part::Begin(attempt)
            }
            (Place::Start | Place::Inside(_), Some((text, attempt, Some(record)))) => {
                self.place = Place::Between;
                Part::End { attempt, text, record }
            }
        }
    }

    /// Reads to the end of the next item, and no further.
    pub async fn next_section(
        &mut self,
        lines: &mut Lines,
        spool: &mut Spool,
    ) -> io::Result<Option<Section>> {
        let (mut start, mut times) = (spool.position(), None);
        let (attempt, record) = loop {
            let Some(line) = lines.next().await? else {
                let Some(attempt) = times.and_then(|_| self.unfinished()) else { return Ok(None) };
                break (attempt, None);
            };
            times = Some((times.map_or(line.time, |(first, _)| first), line.time));
            match self.take(line.text) {
                Part::Begin(_) => (start, times) = (spool.position(), Some((line.time, line.time))),
                Part::Text => spool.push(self.inside().map(|it| it.node.as_str()), line),
                Part::End { attempt, text, record } => {
                    spool.push(Some(&attempt.node), Line { text, ..line });
                    break (attempt, Some(record));
                }
                Part::Other => {}
            }
        };
        let (first, last) = times.unwrap_or_default();
        Ok(Some(Section { attempt, lines: start..spool.position(), first, last, record }))
    }

    fn inside(&self) -> Option<&AttemptId> {
        match &self.place {
            Place::Inside(attempt) => Some(attempt),
            Place::Start | Place::Between => None,
        }
    }

    /// The attempt within which a log ends that has had lines.
    fn unfinished(&mut self) -> Option<AttemptId> {
        if let (Place::Start, Some(running)) = (&self.place, self.running.take()) {
            self.place = Place::Inside(running);
        }
        self.inside().cloned()
    }
}

/// The text before the line's mark, which need not be UTF-8, and the mark's attempt. Only an end has a record.
fn mark_of(line: &[u8]) -> Option<(&[u8], AttemptId, Option<Record>)> {
    let end = line.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty())?.valid();
    let (before, mark) = LogMark::split(end)?;
    let (attempt, record) = match mark {
        LogMark::Begin { attempt, .. } => (attempt, None),
        LogMark::End { attempt, record } => (attempt, Some(record)),
    };
    Some((&line[..line.len() - end.len() + before.len()], AttemptId::parse(&attempt)?, record))
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;

    use futures::FutureExt;
    use futures::io::Cursor;

    use super::super::lines::{MAX_LINE_LENGTH, split_timestamp};
    use super::*;

    fn begin(node: &str) -> Vec<u8> {
        LogMark::Begin { attempt: format!("{node}/0/0"), name: node.into() }.to_string().into()
    }

    fn end(node: &str) -> Vec<u8> {
        let record = serde_json::from_str(r#"{"cause": "exited", "exitCode": 0, "finishedAt": 1}"#).unwrap();
        LogMark::End { attempt: format!("{node}/0/0"), record }.to_string().into()
    }

    /// Line `n` is written in second `n`.
    fn stream(log: &[Vec<u8>]) -> Lines {
        let timed = |(second, line): (i64, &Vec<u8>)| {
            [format!("{} ", Timestamp::from_second(second).unwrap()).as_bytes(), line, b"\n"].concat()
        };
        Lines::new(Cursor::new((0..).zip(log).flat_map(timed).collect::<Vec<_>>()), None)
    }

    /// Each section as its node, with `…` if it has no end, and its lines.
    fn split(log: &[Vec<u8>], mut splitter: Splitter, mut spool: Spool) -> Vec<String> {
        let mut lines = stream(log);
        let next = || splitter.next_section(&mut lines, &mut spool).now_or_never().unwrap().unwrap();
        let sections: Vec<_> = std::iter::from_fn(next).collect();
        let show = |section: Section| {
            let lines = spool.read(&section.lines).unwrap().split(b'\n').map(Result::unwrap);
            let lines: Vec<_> =
                lines.map(|line| split_timestamp(&line).1.escape_ascii().to_string()).collect();
            format!("{}{}: {}", section.attempt.node, section.record.map_or("…", |_| ""), lines.join("|"))
        };
        sections.into_iter().map(show).collect()
    }

    fn split_all(log: &[Vec<u8>]) -> Vec<String> {
        split(log, Splitter::default(), Spool::new(None, None))
    }

    #[test]
    fn each_item_has_its_own_lines_and_no_mark() {
        let log = [
            "waiting".into(),
            begin("a"),
            "one".into(),
            [b"\xff no line end".into(), end("a")].concat(),
            "between".into(),
            begin("b"),
            end("b"),
            begin("c"),
            "still runs".into(),
        ];
        assert_eq!(split_all(&log), [r"a: one|\xff no line end", "b: ", "c…: still runs"]);
    }

    #[test]
    fn an_item_that_prints_another_items_marks_keeps_its_lines() {
        let printed = [end("b"), begin("b")].map(|mark| mark.escape_ascii().to_string());
        let log = [begin("a"), end("b"), begin("b"), "mine".into(), end("a")];
        assert_eq!(split_all(&log), [format!("a: {}|mine", printed.join("|"))]);
    }

    #[test]
    fn a_rotated_log_begins_within_the_item_that_ends_first_or_else_still_runs() {
        let log = ["rest".into(), end("a"), begin("b"), "own".into(), end("b")];
        assert_eq!(split_all(&log), ["a: rest", "b: own"]);
        let running = || Splitter::new(AttemptId::parse("c/0/0"));
        assert_eq!(split(&log[..1], running(), Spool::new(None, None)), ["c…: rest"]);
        assert_eq!(split(&log[..2], running(), Spool::new(None, None)), ["a: rest"]);
        assert!(split_all(&log[..1]).is_empty());
    }

    #[test]
    fn a_mark_is_found_wherever_a_long_line_is_split() {
        for length in [MAX_LINE_LENGTH - 60, MAX_LINE_LENGTH + 4000, MAX_LINE_LENGTH * 2 - 60] {
            let log = [begin("a"), [vec![b'x'; length], end("a")].concat(), begin("b"), end("b")];
            assert!(split_all(&log) == [format!("a: {}", "x".repeat(length)), "b: ".into()], "{length}");
        }
    }

    #[test]
    fn only_the_lines_that_are_asked_for_are_held() {
        let log = [begin("a"), "early".into(), "late".into(), end("a"), begin("b"), "other".into(), end("b")];
        let spool = Spool::new(Some(["a".into()].into()), Timestamp::from_second(2).ok());
        assert_eq!(split(&log, Splitter::default(), spool), ["a: late", "b: "]);
    }

    #[test]
    fn a_section_is_read_no_further_than_its_end() {
        let mut lines = stream(&[begin("a"), end("a"), "next".into()]);
        let (mut splitter, mut spool) = (Splitter::default(), Spool::new(None, None));
        splitter.next_section(&mut lines, &mut spool).now_or_never().unwrap().unwrap().unwrap();
        assert_eq!(lines.next().now_or_never().unwrap().unwrap().unwrap().text, b"next\n");
    }
}

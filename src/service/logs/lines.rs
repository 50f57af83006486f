//! Cuts the stream of a container's log into lines, each with the time that the kubelet has put before it.

use std::io;
use std::pin::Pin;

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use kube::api::LogParams;
use podreeve_engine::pod::Pod;

use crate::service::{Cluster, Error};

/// A longer line is split, so that output with no line ends cannot fill the memory.
pub const MAX_LINE_LENGTH: usize = 1024 * 1024;
/// The last piece of a split line is longer than this, so that a mark at its end stays whole.
const MIN_LAST_PIECE: usize = 4096;

/// Which lines the kubelet is asked for.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub follow: bool,
    pub tail: Option<usize>,
    pub since: Option<Timestamp>,
    /// The time of the last line that an earlier stream gave. It replaces `tail` and `since`.
    pub after: Option<Timestamp>,
}

pub struct Lines {
    stream: Pin<Box<dyn AsyncBufRead + Send>>,
    buffer: Vec<u8>,
    /// How much of the buffer has been given out.
    given: usize,
    after: Option<Timestamp>,
    /// Of the line that is being read.
    time: Option<Timestamp>,
    /// The time of the last line that has been read to its end.
    pub last_whole: Option<Timestamp>,
    /// Leaves a last line that has no end yet to the next stream.
    pub whole_only: bool,
}

/// A line, or a piece of a long one.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// When the line began.
    pub time: Option<Timestamp>,
    pub is_first_piece: bool,
    pub text: &'a [u8],
}

impl Lines {
    pub async fn open(cluster: &Cluster, pod: &Pod, container: &str, extent: Extent) -> Result<Self, Error> {
        let Extent { follow, tail, since, after } = extent;
        let options = LogParams {
            container: Some(container.into()),
            follow,
            timestamps: true,
            tail_lines: tail.filter(|_| after.is_none()).and_then(|tail| tail.try_into().ok()),
            since_time: (after.or(since))
                .and_then(|time| k8s_openapi::jiff::Timestamp::from_second(time.as_second()).ok()),
            ..LogParams::default()
        };
        Ok(Self::new(cluster.log_stream(pod, &options).await?, after))
    }

    pub fn new(stream: impl AsyncBufRead + Send + 'static, after: Option<Timestamp>) -> Self {
        let stream = Box::pin(stream);
        Self { stream, buffer: Vec::new(), given: 0, time: None, last_whole: after, whole_only: false, after }
    }

    pub async fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        const ROOM: usize = MAX_LINE_LENGTH + MIN_LAST_PIECE;
        loop {
            self.buffer.drain(..std::mem::take(&mut self.given));
            let (is_first_piece, room) = (self.buffer.is_empty(), ROOM - self.buffer.len());
            (&mut self.stream).take(room as u64).read_until(b'\n', &mut self.buffer).await?;
            let is_whole = self.buffer.ends_with(b"\n");
            let is_split = !is_whole && self.buffer.len() == ROOM;
            if self.buffer.is_empty() || (self.whole_only && !is_whole && !is_split) {
                return Ok(None);
            }
            self.given = if is_split { MAX_LINE_LENGTH } else { self.buffer.len() };
            let mut start = 0;
            if is_first_piece && let (Some(time), text) = split_timestamp(&self.buffer) {
                (self.time, start) = (Some(time), self.buffer.len() - text.len());
            }
            if is_whole {
                self.last_whole = self.time.max(self.last_whole);
            }
            // The kubelet takes whole seconds, so a stream that resumes repeats some lines.
            if self.after.is_none() || self.time > self.after {
                return Ok(Some(Line {
                    time: self.time,
                    is_first_piece,
                    text: &self.buffer[start..self.given],
                }));
            }
        }
    }
}

impl Line<'_> {
    /// The rest of a long line has no time of its own.
    pub fn own_time(&self) -> Option<Timestamp> {
        self.time.filter(|_| self.is_first_piece)
    }
}

/// The time that the kubelet has put before a line, and the line.
pub fn split_timestamp(line: &[u8]) -> (Option<Timestamp>, &[u8]) {
    let space = line.iter().take(40).position(|byte| *byte == b' ');
    let time = |space| Some((str::from_utf8(&line[..space]).ok()?.parse().ok()?, space));
    space.and_then(time).map_or((None, line), |(time, space)| (Some(time), &line[space + 1..]))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::io::Cursor;

    use super::*;

    #[test]
    fn only_a_time_is_taken_from_the_start_of_a_line() {
        let time = "2030-01-01T00:00:00.5Z".parse().ok();
        assert_eq!(split_timestamp(b"2030-01-01T00:00:00.500000000Z  a \xff"), (time, &b" a \xff"[..]));
        assert_eq!(split_timestamp(b"the rest of a long line"), (None, &b"the rest of a long line"[..]));
    }

    #[test]
    fn a_second_stream_goes_on_with_the_line_that_the_first_left_unfinished() {
        let log = "2030-01-01T00:00:00.1Z one\n2030-01-01T00:00:00.2Z two";
        let read = |log: String, after| {
            let (mut lines, mut text) = (Lines::new(Cursor::new(log), after), Vec::new());
            lines.whole_only = true;
            while let Some(line) = lines.next().now_or_never().unwrap().unwrap() {
                text.extend(line.text);
            }
            (String::from_utf8(text).unwrap(), lines.last_whole)
        };
        let (first, after) = read(log.into(), None);
        assert_eq!([first, read(format!("{log} more\n"), after).0], ["one\n", "two more\n"]);
    }
}

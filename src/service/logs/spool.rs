//! Holds the lines of items until their turn comes, since a reused pod's log has them in another order.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use jiff::Timestamp;
use podreeve_model::status::NodeId;
use tempfile::SpooledTempFile;

use super::lines::Line;

/// More than this goes to a temporary file.
const MAX_IN_MEMORY: usize = 4 * 1024 * 1024;

pub struct Spool {
    file: BufWriter<SpooledTempFile>,
    length: u64,
    /// The items whose lines are kept. `None` is all.
    nodes: Option<HashSet<NodeId>>,
    since: Option<Timestamp>,
    /// The first failure to write. It is reported to whoever reads.
    error: Option<io::Error>,
}

impl Spool {
    pub fn new(nodes: Option<HashSet<NodeId>>, since: Option<Timestamp>) -> Self {
        let file = BufWriter::new(SpooledTempFile::new(MAX_IN_MEMORY));
        Self { file, length: 0, nodes, since, error: None }
    }

    /// Where the next line will be.
    pub fn position(&self) -> u64 {
        self.length
    }

    /// `node` is `None` if it is not known yet whose line this is.
    pub fn push(&mut self, node: Option<&str>, line: Line) {
        let is_kept = |nodes: &HashSet<NodeId>| node.map_or(!nodes.is_empty(), |node| nodes.contains(node));
        if line.text.is_empty() || line.time < self.since || !self.nodes.as_ref().is_none_or(is_kept) {
            return;
        }
        let time = line.own_time().map(|time| format!("{time} ")).unwrap_or_default();
        self.length += (time.len() + line.text.len()) as u64;
        if self.error.is_none() {
            self.error = [time.as_bytes(), line.text].iter().try_for_each(|it| self.file.write_all(it)).err();
        }
    }

    /// The lines have their times before them, as the kubelet gives them. Nothing may be pushed after this.
    pub fn read(&mut self, range: &Range<u64>) -> io::Result<impl BufRead + use<'_>> {
        if let Some(error) = &self.error {
            return Err(io::Error::other(format!("cannot hold a log in a temporary file: {error}")));
        }
        self.file.seek(SeekFrom::Start(range.start))?;
        Ok(BufReader::new(self.file.get_mut().take(range.end - range.start)))
    }
}

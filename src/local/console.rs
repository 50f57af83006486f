//! Writes the steps' output, a line at a time behind each step's name, and the run's own notes.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use anstream::AutoStream;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::terminal::tree;

/// A longer line is broken, so that output with no line ends cannot fill the memory.
const MAX_LINE_LENGTH: usize = 1024 * 1024;
/// How many reads may await the writer before steps are made to wait for it.
const BACKLOG: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

enum Message {
    Text(Stream, Vec<u8>, Option<OwnedSemaphorePermit>),
    Flush(oneshot::Sender<()>),
}

/// A thread does the writing, so that a stalled reader holds up the steps but never Ctrl-C.
#[derive(Clone)]
pub struct Console {
    messages: mpsc::Sender<Message>,
    backlog: Arc<Semaphore>,
    bars: MultiProgress,
    noted: Arc<Mutex<BTreeSet<String>>>,
    /// Where the steps' standard output goes.
    step_output: Stream,
}

impl Console {
    pub fn new(step_output: Stream) -> Self {
        let (messages, queue) = mpsc::channel();
        let bars = MultiProgress::new();
        let shown = bars.clone();
        // The progress bars are hidden only for a write to a terminal. Hiding them takes a lock that image pulls
        // need, and a write to a pipe may block.
        let write = move |is_terminal: bool, write: &dyn Fn() -> io::Result<()>| {
            if is_terminal { shown.suspend(write) } else { write() }
        };
        let terminals = (io::stdout().is_terminal(), io::stderr().is_terminal());
        thread::spawn(move || {
            for message in queue {
                // A reader that has gone, as `head` does, is no reason to end the workflow.
                let _ = match message {
                    Message::Text(Stream::Output, text, _permit) => {
                        write(terminals.0, &|| io::stdout().write_all(&text))
                    }
                    Message::Text(Stream::Errors, text, _permit) => {
                        write(terminals.1, &|| io::stderr().write_all(&text))
                    }
                    Message::Flush(done) => done.send(()).map_err(|()| io::ErrorKind::BrokenPipe.into()),
                };
            }
        });
        Self {
            messages,
            backlog: Arc::new(Semaphore::new(BACKLOG)),
            bars,
            noted: Arc::default(),
            step_output,
        }
    }

    /// One line of the run's own, on standard error.
    pub fn note(&self, text: impl std::fmt::Display) {
        self.prompt(format!("podreeve: {text}\n"));
    }

    /// As [`Self::note`], but the same text is written only once, however many steps cause it.
    pub fn note_once(&self, text: String) {
        if self.noted.lock().is_ok_and(|mut noted| noted.insert(text.clone())) {
            self.note(text);
        }
    }

    pub fn prompt(&self, text: String) {
        let _ = self.messages.send(Message::Text(Stream::Errors, text.into(), None));
    }

    /// Writes a debugging shell's output unchanged, on standard error.
    pub async fn show(&self, bytes: &[u8]) {
        self.send_with_backpressure(Stream::Errors, bytes.into()).await;
    }

    async fn send_with_backpressure(&self, stream: Stream, text: Vec<u8>) {
        if let Ok(permit) = self.backlog.clone().acquire_owned().await {
            let _ = self.messages.send(Message::Text(stream, text, Some(permit)));
        }
    }

    /// From now on, steps do not wait for a reader. The history still gets their logs.
    pub fn drop_step_output(&self) {
        self.backlog.close();
    }

    /// A bar that counts bytes below all other output, on a terminal, until it is dropped.
    pub fn progress(&self, title: String, bytes: u64) -> ProgressBar {
        let style = ProgressStyle::with_template("{msg} [{wide_bar}] {bytes}/{total_bytes} {eta:>4}");
        let style = style.expect("the template is constant").progress_chars("=> ");
        let bar = self.bars.add(ProgressBar::new(bytes));
        bar.with_style(style).with_message(title).with_finish(ProgressFinish::AndClear)
    }

    /// Returns once all that came before has been written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        let _ = self.messages.send(Message::Flush(done));
        let _ = written.await;
    }

    /// Passes on one of a step's streams, to its end, and gives `copy` all that it reads. With no `label`,
    /// nothing is shown.
    pub async fn relay(
        &self,
        label: Option<&str>,
        kind: Stream,
        mut source: impl AsyncRead + Unpin,
        copy: impl Fn(&[u8]),
    ) {
        let stream = if kind == Stream::Output { self.step_output } else { kind };
        let mut lines = label.map(|label| Lines { prefix: prefix(label, stream), partial: Vec::new() });
        let mut buffer = Vec::with_capacity(16 * 1024);
        loop {
            buffer.clear();
            let ended = !matches!(source.read_buf(&mut buffer).await, Ok(1..));
            if !ended {
                copy(&buffer);
            }
            let text = lines.as_mut().map(|lines| if ended { lines.finish() } else { lines.push(&buffer) });
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                self.send_with_backpressure(stream, text).await;
            }
            if ended {
                return;
            }
        }
    }
}

fn prefix(label: &str, stream: Stream) -> String {
    let choice = match stream {
        Stream::Output => AutoStream::choice(&io::stdout()),
        Stream::Errors => AutoStream::choice(&io::stderr()),
    };
    tree::prefix(label, choice)
}

/// Holds back an unfinished line, so that the lines of two steps never mix.
struct Lines {
    prefix: String,
    partial: Vec<u8>,
}

impl Lines {
    fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.partial.len() >= MAX_LINE_LENGTH {
                self.emit(&mut text);
            }
        }
        text
    }

    fn finish(&mut self) -> Vec<u8> {
        let mut text = Vec::new();
        if !self.partial.is_empty() {
            self.emit(&mut text);
        }
        text
    }

    fn emit(&mut self, text: &mut Vec<u8>) {
        text.extend_from_slice(self.prefix.as_bytes());
        text.append(&mut self.partial);
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_held_until_it_is_whole() {
        let mut lines = Lines { prefix: "a: ".into(), partial: Vec::new() };
        assert_eq!(lines.push(b"one\n\nt"), b"a: one\na: \n");
        assert_eq!(lines.push(b"w\xff"), b"");
        assert_eq!(lines.finish(), b"a: tw\xff\n");
        assert_eq!(lines.finish(), b"");
    }

    #[test]
    fn an_endless_line_is_broken() {
        let mut lines = Lines { prefix: String::new(), partial: Vec::new() };
        assert_eq!(lines.push(&vec![b'x'; MAX_LINE_LENGTH]).len(), MAX_LINE_LENGTH + 1);
        assert!(lines.partial.is_empty());
    }
}

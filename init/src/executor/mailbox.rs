//! What the executor has to report and what it has been told, whether or not the channel is up.
//!
//! A start is taken here, as its line is read, so the reports show it before any later directive is looked at.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::rc::Rc;

use podreeve_protocol::{Directive, Hold, Point, Record, Report, Spec, Start, Warm};
use tokio::sync::{Notify, watch};

/// What the controller has said. A directive, once heard, stands until another of its kind replaces it.
#[derive(Default)]
pub struct Directives {
    pub terminate: bool,
    pub hold: Hold,
    pub released: Option<Point>,
    pub received: bool,
    pub stored: bool,
    /// Why the last attempt to connect failed, if there was a record for it to carry.
    pub failure: Option<String>,
}

/// One report, and the directives that concern it.
#[derive(Default)]
pub struct Mailbox {
    pub report: watch::Sender<Report>,
    pub heard: watch::Sender<Directives>,
}

/// A report as it goes over the channel.
pub type Line = Rc<Vec<u8>>;

#[derive(Default)]
pub struct Mailboxes {
    pub own: Mailbox,
    /// That of a reused pod's latest item. Its report names an attempt only until the item has ended.
    pub item: Mailbox,
    pub is_connected: Cell<bool>,
    warm: Option<Warm>,
    /// A start that has been taken, until it is run.
    start: RefCell<Option<Box<Start>>>,
    latest_attempt: RefCell<String>,
    attempts: RefCell<BTreeSet<String>>,
    /// The last report of each item that has ended and is not yet stored, oldest first.
    unstored: RefCell<VecDeque<(String, Line)>>,
    /// The last reports that this connection has yet to carry. A `watch` would keep only the latest.
    unsent: RefCell<Vec<Line>>,
    changed: Notify,
}

pub fn line(report: &Report) -> Line {
    let mut line = serde_json::to_vec(report).expect("a report holds only strings, numbers and lists");
    line.push(b'\n');
    line.into()
}

impl Mailbox {
    fn reset(&self, report: Report) {
        self.heard.send_replace(Directives { hold: report.hold, ..Directives::default() });
        self.report.send_replace(report);
    }

    fn hear(&self, directive: &Directive) {
        let Self { report, heard } = self;
        match *directive {
            Directive::Terminate => {
                tracing::debug!("received the directive Terminate");
                heard.send_modify(|heard| heard.terminate = true);
                report.send_if_modified(|report| !mem::replace(&mut report.stopping, true));
            }
            Directive::Hold(hold) => {
                tracing::debug!("received the directive Hold({hold:?})");
                heard.send_modify(|heard| heard.hold = hold);
                report.send_if_modified(|report| mem::replace(&mut report.hold, hold) != hold);
            }
            Directive::Release { point } => {
                tracing::debug!("received the directive Release({point:?})");
                heard.send_modify(|heard| heard.released = Some(point));
            }
            Directive::Received => {
                tracing::debug!("received the directive Received");
                heard.send_modify(|heard| heard.received = true);
            }
            Directive::Stored => {
                tracing::debug!("received the directive Stored");
                heard.send_modify(|heard| heard.stored = true);
            }
            Directive::Start(_) | Directive::Item { .. } | Directive::Unknown => {
                tracing::debug!("received a directive that this version does not know");
            }
        }
    }
}

impl Mailboxes {
    pub fn new(spec: &Spec) -> Self {
        let mailboxes = Self { warm: spec.warm, ..Self::default() };
        mailboxes.own.reset(Report {
            container: spec.container.clone(),
            hold: spec.hold,
            ..Report::default()
        });
        mailboxes
    }

    pub fn hear(&self, directive: Directive) {
        match directive {
            Directive::Start(start) => self.take_start(start),
            Directive::Item { attempt, item } => {
                if attempt == *self.latest_attempt.borrow() {
                    self.item.hear(&item);
                }
                let mut unstored = self.unstored.borrow_mut();
                if matches!(*item, Directive::Stored)
                    && let Some(index) = unstored.iter().position(|(ended, _)| *ended == attempt)
                {
                    unstored.remove(index);
                }
            }
            directive => {
                self.own.hear(&directive);
                if matches!(directive, Directive::Terminate) && self.has_running_item() {
                    self.item.hear(&directive);
                }
            }
        }
        self.changed.notify_waiters();
    }

    fn take_start(&self, start: Box<Start>) {
        let Report { waiting, stopping, hold, ref container, .. } = self.own.report.borrow().clone();
        let attempt = &start.attempt;
        if !waiting
            || stopping
            || self.has_running_item()
            || !self.attempts.borrow_mut().insert(attempt.clone())
        {
            return tracing::debug!("ignored a start for {attempt}");
        }
        tracing::debug!("took the start for {attempt}");
        let report = Report { container: container.clone(), hold: start.spec.hold, ..Report::default() };
        if self.warm == Some(Warm::Reused) {
            self.latest_attempt.replace(attempt.clone());
            self.item.reset(Report { attempt: Some(attempt.clone()), ..report });
        } else {
            // A hold directive takes the place of the spec's, even if it has come first.
            self.own.reset(if hold.is_empty() { report } else { Report { hold, ..report } });
        }
        self.start.replace(Some(start));
    }

    /// Waits for a start to be taken. Nothing is lost if this is dropped before it returns.
    pub async fn next_start(&self) -> Option<Box<Start>> {
        self.until(|this| this.start.borrow().is_some()).await;
        self.start.take()
    }

    /// Waits for something that a directive or a change of connection brings about.
    pub async fn until(&self, holds: fn(&Self) -> bool) {
        while !holds(self) {
            self.changed.notified().await;
        }
    }

    pub fn set_waiting(&self, waiting: bool) {
        self.own.report.send_if_modified(|report| mem::replace(&mut report.waiting, waiting) != waiting);
    }

    /// Reports the running item's record, which makes room for the next start.
    pub fn end_item(&self, record: Record) {
        let line = line(&Report { record: Some(record), ..self.item.report.send_replace(Report::default()) });
        if !self.item.heard.borrow().stored {
            self.unstored.borrow_mut().push_back((self.latest_attempt.borrow().clone(), line.clone()));
        }
        self.unsent.borrow_mut().push(line);
    }

    pub fn has_running_item(&self) -> bool {
        self.item.report.borrow().attempt.is_some()
    }

    pub fn has_taken_a_start(&self) -> bool {
        !self.attempts.borrow().is_empty()
    }

    pub fn is_all_stored(&self) -> bool {
        self.unstored.borrow().is_empty()
    }

    /// A new connection has everything to carry again.
    pub fn set_connected(&self, is_connected: bool) {
        self.is_connected.set(is_connected);
        self.unsent.replace(self.unstored.borrow().iter().map(|(_, line)| line.clone()).collect());
        self.changed.notify_waiters();
    }

    pub fn take_unsent(&self) -> Vec<Line> {
        self.unsent.take()
    }
}

//! A reused pod's container: runs one item after another, each as an ordinary step with a shared folder of its own.

use std::io;
use std::mem;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use nix::unistd::dup2_stderr;
use podreeve_protocol::{LogMark, Record, Start};
use tokio::time::{Instant, timeout_at};

use super::cgroup::Cgroup;
use super::container::Container;
use super::delivery::SHORTCUT_LIMIT;
use super::folder_watch::SpareInstances;
use super::leftovers::Leftovers;
use super::mailbox::Mailboxes;
use super::shared::{ITEM_PREFIX, SharedVolume};
use super::step::{Step, StepError};
use super::supervisor::Supervisor;
use super::warm::{self, Started};
use super::{capture, in_thread};

struct Items<'a> {
    container: &'a Container,
    /// The executor's own step, which goes on between the items.
    idle: Step<'a>,
    /// As it was before the first item, when its peak still showed whether it is this container's alone.
    cgroup: Option<Cgroup>,
    /// The pod's other wrapped containers. All have started by the time that the first item comes.
    others: Option<Vec<String>>,
    leftovers: Leftovers,
    spare: Rc<SpareInstances>,
}

/// The life of a reused container. `idle` holds the container's lock.
pub async fn run_all(container: &Container, idle: Step<'_>) {
    // The runtime reads two streams in no fixed order, so a line on the second could land outside its item's marks.
    let _ = dup2_stderr(io::stdout());
    let mailboxes = &container.mailboxes;
    let mut items = Items {
        container,
        idle,
        cgroup: Cgroup::open(),
        others: None,
        leftovers: Leftovers::default(),
        spare: Rc::default(),
    };
    while let Some(start) = warm::next_start(mailboxes, &mut items.idle).await {
        items.run(*start).await;
    }
    mailboxes.set_waiting(false);

    let is_received = |it: &Mailboxes| it.item.heard.borrow().received || it.is_all_stored();
    if items.idle.supervisor.killed_at.is_none() {
        items.offer(is_received, Duration::ZERO).await;
    }
    items.idle.record.all_stored = mailboxes.is_all_stored();
    warm::end(container, &mut items.idle).await;
    // An item has no termination message, so the channel is its record's only way out.
    if let Some(killed_at) = items.idle.supervisor.killed_at {
        items.offer(Mailboxes::is_all_stored, killed_at.duration_since(Instant::now())).await;
    }
}

impl Items<'_> {
    async fn run(&mut self, mut start: Start) {
        let Container { spec: own, mailboxes, signals, working_directory, .. } = self.container;
        let (attempt, scratch) = (start.attempt.clone(), mem::take(&mut start.scratch));
        let begin = LogMark::Begin { attempt: attempt.clone(), name: start.name.clone() };
        let folder = own
            .shared
            .as_ref()
            .map(|shared| shared.join(format!("{ITEM_PREFIX}{}", attempt.replace('/', "_"))));
        let started = Started::new(self.container, start, folder);
        let Started { spec, command, children, .. } = &started;
        let shared = SharedVolume::of(spec).ok().flatten().map(|it| it.with_spare(self.spare.clone()));
        let mut step = Step::new(spec, shared.as_ref(), children, signals, &mailboxes.item);
        step.reused_cgroup = self.cgroup.as_ref();

        let earlier = mem::take(&mut self.leftovers);
        let (mut leftovers, directory) =
            (Leftovers::of(spec, &children.environment), working_directory.clone());
        let prepare = in_thread(move || {
            write(&begin);
            earlier.remove()?;
            warm::enter(directory.as_deref())?;
            leftovers.add_scratch(&scratch);
            Ok(leftovers)
        });
        let prepared = step.supervisor.unless_overdue(prepare).await.flatten();
        // The lock is taken only now, since it also tells the other containers that this one has cleaned up.
        let lock = shared.as_ref().map(SharedVolume::lock).transpose();
        let ready = prepared.unwrap_or(Err(StepError::Unprepared)).and_then(|leftovers| {
            self.leftovers = leftovers;
            warm::check(spec)
        });
        let (ready, lock) = match lock {
            Ok(lock) => (ready, lock),
            Err(error) => (Err(error.into()), None),
        };
        let record = match &ready {
            Ok(()) => {
                // A command may write to a volume from which another container has yet to remove a declared output.
                if let (Some(item), Some(pod)) = (&shared, self.idle.shared) {
                    let others = self.others.get_or_insert_with(|| pod.others());
                    step.supervisor.during(item.all_started(others, pod), Supervisor::is_ending).await;
                }
                step.perform(command).await
            }
            Err(failure) => step.give_up(failure),
        };
        drop(lock);

        let end = LogMark::End { attempt, record: outcome(&record) };
        step.supervisor.unless_overdue(in_thread(move || write(&end))).await;
        self.idle.supervisor.take_signal_from(&step.supervisor);
        let is_clean = ready.is_ok() && self.leftovers.can_be_removed() && !step.supervisor.has_given_up;
        let is_stopping = mailboxes.own.report.borrow().stopping;
        // Before the record, which is what the controller answers with the next start.
        mailboxes.set_waiting(is_clean && !is_stopping);
        mailboxes.end_item(record);
    }

    /// Keeps the channel going until `enough` holds, for at most `limit` or a moment, whichever is longer.
    async fn offer(&mut self, enough: fn(&Mailboxes) -> bool, limit: Duration) {
        let offer = self.idle.supervisor.during(self.container.mailboxes.until(enough), |_| false);
        let _ = timeout_at(Instant::now() + limit.max(SHORTCUT_LIMIT), offer).await;
    }
}

fn outcome(record: &Record) -> Record {
    Record {
        message: None,
        signals: record.signals.clone(),
        result: None,
        outputs: Default::default(),
        ..*record
    }
}

/// This blocks while nothing reads the log.
fn write(mark: &LogMark) {
    let _ = capture::log(io::stdout().as_fd(), format!("{mark}\n").as_bytes());
}

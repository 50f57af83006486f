//! One answer to "why?", and the merging of findings that say the same.

use jiff::Timestamp;
use podreeve_model::status::Reason;

use super::lingering::Lingering;
use super::warm::Item;
use crate::pod::Pod;

/// The most findings of one topic that are shown in full.
const SHOWN: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub topic: Topic,
    /// The steps or pods of which it is true.
    pub subjects: Vec<String>,
    pub what: String,
    /// The particulars, often in Kubernetes' words.
    pub details: Vec<String>,
    pub since: Option<Timestamp>,
    /// What will end it.
    pub until: String,
    pub deadline: Deadline,
    /// The resources that a lingering pod reserves.
    pub reserves: String,
    pub advice: Vec<String>,
    /// Logs and process lists that the caller should fetch and show with it.
    pub lookups: Vec<Lookup>,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    NoController,
    /// With its cause's label.
    Failure(&'static str),
    NodeLost,
    Lingering(Lingering),
    Wait(Reason),
    Archive,
    Other,
    Running,
    Serving,
    Later,
}

/// When a wait ends at the latest.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Deadline {
    #[default]
    Unknown,
    /// Certainly none is set.
    None,
    /// With what happens then.
    At(Timestamp, String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Processes {
        pod: Box<Pod>,
        container: String,
    },
    Log {
        pod: Box<Pod>,
        container: String,
    },
    /// An item's own lines, in whichever of these reused pods has run it.
    ItemLog {
        item: Box<Item>,
        pods: Vec<Pod>,
        container: String,
    },
    /// The last lines that the archive may have kept of a pod that has gone.
    KeptLog {
        namespace: String,
        workflow_uid: String,
        node: String,
    },
}

impl Topic {
    pub fn label(self) -> &'static str {
        match self {
            Self::NoController => "no-controller",
            Self::Failure(cause) => cause,
            Self::NodeLost => "node-lost",
            Self::Lingering(kind) => kind.label(),
            Self::Wait(reason) => reason.label(),
            Self::Archive => "archive",
            Self::Other => "waiting",
            Self::Running => "running",
            Self::Serving => "serving",
            Self::Later => "not-started",
        }
    }
}

impl Deadline {
    /// Whichever comes first.
    pub fn min(self, other: Self) -> Self {
        match (self, other) {
            (Self::At(late, _), other @ Self::At(early, _)) if early < late => other,
            (at @ Self::At(..), _) | (_, at @ Self::At(..)) => at,
            (Self::None, Self::None) => Self::None,
            _ => Self::Unknown,
        }
    }
}

impl Finding {
    pub fn new(topic: Topic, what: impl Into<String>) -> Self {
        let (subjects, details, since, until, deadline, reserves, advice, lookups) = Default::default();
        Self {
            topic,
            subjects,
            what: what.into(),
            details,
            since,
            until,
            deadline,
            reserves,
            advice,
            lookups,
        }
    }

    pub fn about(mut self, subject: String) -> Self {
        self.subjects.push(subject);
        self
    }

    pub fn detail(mut self, detail: impl Into<Option<String>>) -> Self {
        self.details.extend(detail.into().filter(|detail| !detail.is_empty()));
        self
    }

    /// Sets the time unless one is already set, so give the most exact one first.
    pub fn since(self, time: Option<Timestamp>) -> Self {
        Self { since: self.since.or(time), ..self }
    }

    pub fn until(self, end: impl Into<String>) -> Self {
        Self { until: end.into(), ..self }
    }

    pub fn deadline(self, deadline: Deadline) -> Self {
        Self { deadline, ..self }
    }

    pub fn advise(mut self, advice: impl Into<Option<String>>) -> Self {
        self.advice.extend(advice.into());
        self
    }

    /// Whether it tells of more than a step's ordinary course.
    pub fn is_trouble(&self) -> bool {
        match self.topic {
            Topic::Wait(reason) => {
                !matches!(reason, Reason::Starting | Reason::Parallelism | Reason::Suspension)
            }
            topic => topic < Topic::Archive,
        }
    }

    /// Whether it is worth saying that nothing limits the wait.
    pub fn lacks_deadline(&self) -> bool {
        self.deadline == Deadline::None
            && !matches!(self.topic, Topic::Wait(Reason::Starting | Reason::Parallelism) | Topic::Serving)
    }

    fn merge(&mut self, other: Self) {
        self.subjects.extend(other.subjects);
        self.since = self.since.into_iter().chain(other.since).min();
        self.deadline = std::mem::take(&mut self.deadline).min(other.deadline);
    }
}

/// Merges findings that say the same, and merges those past [`SHOWN`] in a topic into one. `findings` must be
/// sorted by topic.
pub(super) fn merge_similar(findings: Vec<Finding>) -> Vec<Finding> {
    let mut folded: Vec<Finding> = Vec::new();
    for finding in findings {
        let first = folded.partition_point(|known| known.topic < finding.topic);
        let shown = &mut folded[first..];
        let same = |known: &Finding| {
            known.lookups.is_empty() && (&known.what, &known.details) == (&finding.what, &finding.details)
        };
        match shown.iter().position(same).or((shown.len() > SHOWN).then_some(SHOWN)) {
            Some(at) => shown[at].merge(finding),
            None if shown.len() < SHOWN => folded.push(finding),
            None => {
                let mut rest =
                    Finding::new(finding.topic, "much as above; `podreeve get` has each step's message");
                rest.merge(finding);
                folded.push(rest);
            }
        }
    }
    folded
}

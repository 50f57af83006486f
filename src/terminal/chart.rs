//! A timeline for the terminal, with colours that `anstream` strips where they are not wanted.

use std::fmt::Write;

use podreeve_engine::diagnosis::warm::PodKind;
use podreeve_engine::timeline::{Attempt, Stage, Timeline, format_duration};
use podreeve_model::text::{bytes, printable};

use crate::terminal::table;
use crate::terminal::tree::sign;

const BAR: usize = 32;
const MAX_LABEL_LENGTH: usize = 40;

/// Each stage has a character of its own, so that the chart needs no colour.
fn glyph_and_colour(stage: Stage) -> (char, u8) {
    match stage {
        Stage::Queued => ('·', 33),
        Stage::Scheduling => ('-', 33),
        Stage::Pulling => ('▒', 35),
        Stage::Starting => ('░', 34),
        Stage::Running => ('█', 32),
        Stage::Stopping => ('▓', 31),
        Stage::Suspended => ('=', 36),
        Stage::Unknown => ('?', 2),
    }
}

pub fn render(timeline: &Timeline) -> String {
    let (name, count, whole) =
        (printable(&timeline.name), timeline.attempts.len(), format_duration(timeline.duration()));
    let plural = if count == 1 { "" } else { "s" };
    let mut text = format!("Workflow {name}: {}, {count} attempt{plural} in {whole}.\n", timeline.phase);
    if timeline.attempts.is_empty() {
        return text;
    }
    // A stage in which no time was spent has no column.
    let is_used = |stage: &Stage| {
        timeline.attempts.iter().any(|it| it.time_in(*stage).is_some_and(|it| it.is_positive()))
    };
    let stages: Vec<_> = Stage::ALL.into_iter().filter(is_used).collect();
    let has_warm_pods = timeline.attempts.iter().any(|it| it.pod != PodKind::Ordinary);
    let axis = format!("0{whole:>rest$}", rest = BAR - 1);
    let titles = stages.iter().map(|stage| stage.label().to_uppercase());
    let titles = ["    STEP".into(), axis]
        .into_iter()
        .chain(titles)
        .chain(["MEMORY", "CPU"].into_iter().chain(has_warm_pods.then_some("POD")).map(String::from))
        .chain(["CAUSE".into()]);
    let row = |attempt: &Attempt| {
        let star = if attempt.critical { '*' } else { ' ' };
        let step = format!("{star} {} {}", sign(attempt.phase), shortened(&attempt.label));
        let pod = attempt.pod.label().or(attempt.pod.fallback().map(|_| "ordinary")).unwrap_or("-");
        let words = has_warm_pods.then_some(pod).into_iter().chain([attempt.cause]).map(String::from);
        [vec![step, bar(attempt, timeline)], figures(attempt, &stages), words.collect()].concat()
    };
    let rows: Vec<_> = std::iter::once(titles.collect()).chain(timeline.attempts.iter().map(row)).collect();
    let _ = write!(text, "\n{}", table::render(&rows));

    let key = stages.iter().map(|stage| (glyph_and_colour(*stage), stage.label()));
    let key: Vec<_> =
        key.map(|((mark, colour), label)| format!("\x1b[{colour}m{mark}\x1b[0m {label}")).collect();
    let shares = timeline.critical_shares().into_iter();
    let shares: Vec<_> = shares
        .map(|(stage, time)| {
            format!("{} {}", format_duration(time), stage.map_or("between steps", Stage::label))
        })
        .collect();
    let _ = writeln!(text, "\n{}", key.join("  "));
    let _ = writeln!(text, "* the critical path: {}", shares.join(", "));
    text.extend(timeline.fallbacks().into_iter().map(|sentence| sentence + "\n"));
    text
}

fn figures(attempt: &Attempt, stages: &[Stage]) -> Vec<String> {
    let times = stages.iter().map(|stage| attempt.time_in(*stage).map(format_duration));
    let usage = [
        attempt.usage.map(|it| bytes(it.peak_memory_bytes.into())),
        attempt.usage.map(|it| format_duration(it.cpu)),
    ];
    times.chain(usage).map(|cell| cell.unwrap_or_else(|| "-".into())).collect()
}

/// Cuts a long label at its start, since its end names the step.
fn shortened(label: &str) -> String {
    match label.chars().count().checked_sub(MAX_LABEL_LENGTH) {
        None | Some(0) => label.into(),
        Some(extra) => std::iter::once('…').chain(label.chars().skip(extra + 1)).collect(),
    }
}

/// Each cell shows the stage that has most of it, so that even the shortest attempt has one.
fn bar(attempt: &Attempt, timeline: &Timeline) -> String {
    let whole = timeline.duration().as_secs_f64().max(f64::MIN_POSITIVE);
    let place =
        |time: jiff::Timestamp| time.duration_since(timeline.start).as_secs_f64() / whole * BAR as f64;
    let mut cells = [None; BAR];
    for span in &attempt.spans {
        let (from, to) = (place(span.from), place(span.to));
        let first = (from as usize).min(BAR - 1);
        for (at, cell) in cells.iter_mut().enumerate().take((to.ceil() as usize).max(first + 1)).skip(first) {
            let share = to.min(at as f64 + 1.0) - from.max(at as f64);
            let is_all = attempt.duration().is_zero();
            if cell.map_or(share > 0.0 || is_all, |(most, _)| share > most) {
                *cell = Some((share, span.stage));
            }
        }
    }
    let stages = cells.map(|cell| cell.map(|(_, stage)| stage));
    let runs = stages.chunk_by(|a, b| a == b).map(|run| match run[0].map(glyph_and_colour) {
        Some((mark, colour)) => format!("\x1b[{colour}m{}\x1b[0m", mark.to_string().repeat(run.len())),
        None => " ".repeat(run.len()),
    });
    runs.collect()
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};
    use podreeve_engine::timeline::{Span, Usage};
    use podreeve_model::status::Phase;

    use super::*;

    #[test]
    fn a_row_has_the_time_of_each_stage_and_the_heading_those_of_the_critical_path() {
        let at = |millis| Timestamp::from_millisecond(millis).unwrap();
        let times = [0, 2000, 7000, 18_000, 20_500, 30_000, 36_000].map(at);
        let spans = Stage::ALL.into_iter().zip(times.windows(2));
        let attempt = Attempt {
            label: "w".into(),
            phase: Phase::Succeeded,
            cause: "completed",
            message: String::new(),
            spans: spans.map(|(stage, times)| Span { stage, from: times[0], to: times[1] }).collect(),
            usage: Some(Usage { peak_memory_bytes: 4096, cpu: SignedDuration::from_millis(1500) }),
            critical: true,
            node: String::new(),
            pod: PodKind::Ordinary,
        };
        let timeline = Timeline {
            name: "w".into(),
            phase: Phase::Succeeded,
            start: at(0),
            end: at(40_000),
            attempts: vec![attempt],
        };

        let chart = anstream::adapter::strip_str(&render(&timeline)).to_string();
        let shares = "2s queued, 5s scheduling, 11s pulling, 2.5s starting, 9.5s running, 6s stopping, 4s between steps";
        assert!(chart.contains(shares), "{chart}");
        let row = chart.lines().nth(3).unwrap().split_whitespace().skip(4).collect::<Vec<_>>().join(" ");
        assert_eq!(row, "2s 5s 11s 2.5s 9.5s 6s 4 KiB 1.5s completed", "{chart}");
    }
}

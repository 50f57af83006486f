//! A mutation fuzzer for the parsers, which needs no nightly compiler.
//!
//! By default each target runs the same few thousand cases. For a long run with new ones:
//!
//! ```sh
//! PODREEVE_FUZZ_SECONDS=600 PODREEVE_FUZZ_SEED=$RANDOM cargo test --test fuzz -- --nocapture
//! ```
//!
//! It sees no coverage. An input is kept for further mutation when its outcome is of a new shape.
//! To fuzz another parser, add a line to `targets!`.

#[path = "../crates/template/tests/template/fixture.rs"]
mod fixture;

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use fastrand::Rng;
use podreeve_model::manifest::{CheckOptions, Documents};
use podreeve_template::{self, Depends, Error};

const DEFAULT_CASES: usize = 2000;
const MAX_INPUT: usize = 4096;
const MAX_CORPUS: usize = 5000;

/// Each line makes a test from a name, the seeds, and a function that panics on a fault and otherwise
/// describes its outcome.
macro_rules! targets {
    ($($name:ident: $seeds:expr => $run:expr;)*) => {$(
        #[test]
        fn $name() {
            fuzz(stringify!($name), $seeds.into_iter().map(Vec::from).collect(), $run);
        }
    )*};
}

targets! {
    tags_survive_mutation: TAGS => run_tags;
    expr_survives_mutation: expressions() => run_expr;
    when_survives_mutation: fixture::examples(fixture::WHEN).map(|(text, _)| text) => run_when;
    depends_survives_mutation: DEPENDS => run_depends;
    manifests_survive_mutation: manifests() => run_manifest;
}

const TAGS: [&str; 5] = [
    "a {{workflow.name}} {{ item }} {{.Id}} {{tasks.skipped.outputs.result}}",
    "{{workflow.parameters.url-{{workflow.parameters.region}}}} {{inputs.parameters.sly}}",
    "{{= {a: {b: '}}'}} }} {{=`{{` + \"\\\"\" /* }} */ }}",
    "{{= inputs.parameters.n // it's\n }} {{=it.name}}",
    "{{ {{{workflow.parameters}}} }} {{}}",
];
const DEPENDS: [&str; 2] = ["a && (b-1.Failed || !c.AnySucceeded)", "!(a.Omitted||a.Errored) &&\nb.Daemoned"];

/// Each example, and each call in it alone: one mutation in a long list would hide all that follows it.
fn expressions() -> Vec<&'static str> {
    let mut seeds = Vec::new();
    for (text, _) in fixture::examples(fixture::EXPR) {
        seeds.push(text);
        let mut starts = Vec::new();
        for (at, bracket) in text.match_indices(['(', ')']) {
            match bracket {
                "(" => {
                    starts.push(text[..at].trim_end_matches(|c: char| c.is_alphanumeric() || c == '.').len())
                }
                _ => seeds.extend(starts.pop().map(|start| &text[start..=at])),
            }
        }
    }
    seeds.retain(|seed| podreeve_template::references(seed).is_ok());
    seeds
}

fn run_tags(input: &[u8]) -> String {
    let text = String::from_utf8_lossy(input);
    let rendered = podreeve_template::render(&text, fixture::context());
    let count = podreeve_template::tags(&text).count();
    assert!(count > 0 || rendered.as_deref() == Ok(&text), "text without tags changed");
    format!("{} {}", "t".repeat(count), describe(rendered.map(drop)))
}

fn run_expr(input: &[u8]) -> String {
    let text = String::from_utf8_lossy(input);
    let result = podreeve_template::evaluate_text(&text, fixture::context());
    let unreadable = |error: Option<&Error>| matches!(error, Some(Error::Syntax { .. }));
    let checked = podreeve_template::references(&text);
    assert_eq!(
        unreadable(checked.as_ref().err()),
        unreadable(result.as_ref().err()),
        "lint and run disagree"
    );
    describe(result)
}

fn run_when(input: &[u8]) -> String {
    describe(podreeve_template::when(&String::from_utf8_lossy(input)))
}

fn run_depends(input: &[u8]) -> String {
    describe(Depends::parse(&String::from_utf8_lossy(input)).map(|depends| {
        let tasks = depends.tasks();
        let holds = depends.holds(&|task, _| {
            assert!(tasks.contains(&task), "asked about a task that is not listed");
            task.len() % 2 == 0
        });
        (holds, "t".repeat(tasks.len()), depends.results().last().map(|(_, result)| *result))
    }))
}

/// Each file of rules, and each of its documents alone, as YAML and as JSON.
fn manifests() -> Vec<String> {
    let mut seeds = vec![r#"{a: &a [-, "\'", 0x1F, !!binary aGk=], <<: [{b: *a}]}# c"#.to_owned()];
    let folder =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/crates/model/tests/manifest/rules")).unwrap();
    for path in folder.map(|entry| entry.unwrap().path()).collect::<BTreeSet<_>>() {
        let text = std::fs::read_to_string(path).unwrap();
        let text: String = text.lines().flat_map(|line| [line.split("#~").next().unwrap(), "\n"]).collect();
        seeds.extend(Documents::from_bytes("", text.as_bytes()).0.iter().map(|it| it.value.to_string()));
        seeds.extend(text.split("---\n").map(String::from).chain([text.clone()]));
    }
    seeds
}

fn run_manifest(input: &[u8]) -> String {
    let (documents, mut reports) = Documents::from_bytes("fuzz.yaml", input);
    reports.extend(documents.check_all(CheckOptions::default()));
    for report in &reports {
        assert!(report.place.as_ref().is_some_and(|place| place.column() > 0), "a report has no place");
        assert!(!report.problem.to_string().contains(char::is_control), "a report is not one plain line");
    }
    // Rendering costs more than all the rest, so the input's length picks one report.
    let Some(report) = reports.get(input.len() % reports.len().max(1)) else { return "clean".into() };
    podreeve::terminal::diagnostic::write(report, &mut std::io::sink()).unwrap();
    report.problem.message.split('`').step_by(2).collect()
}

fn describe(result: Result<impl std::fmt::Debug, Error>) -> String {
    let error = match result {
        Ok(value) => return format!("{value:?}"),
        Err(error) => error,
    };
    assert!(error.to_string().chars().count() < 1000, "the message is too long for a status");
    match error {
        Error::Syntax { text, offset, .. } if !text.is_char_boundary(offset) => panic!("bad offset {offset}"),
        Error::Syntax { cause, .. } | Error::Evaluation { cause, .. } => {
            cause.split(['\'', '`']).step_by(2).collect()
        }
        Error::Limit { limit, .. } => limit.to_string(),
        Error::Unresolved(_) | Error::Absent(_) => "no value".into(),
    }
}

fn fuzz(name: &str, mut corpus: Vec<Vec<u8>>, run: fn(&[u8]) -> String) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let duration = setting("PODREEVE_FUZZ_SECONDS").map(Duration::from_secs);
    let seed = setting("PODREEVE_FUZZ_SEED").unwrap_or(1);
    let (mut random, seeds, started) = (Rng::with_seed(seed), corpus.len(), Instant::now());
    let (mut cases, mut shapes, mut slowest) = (0, BTreeSet::new(), (Duration::ZERO, Vec::new()));

    while duration.map_or(cases < DEFAULT_CASES, |duration| started.elapsed() < duration) {
        // Half of the picks are seeds, so that what is valid is not crowded out by what is broken.
        let mut pick = || {
            let among = if random.bool() { seeds } else { corpus.len() };
            &corpus[random.usize(..among)]
        };
        let (mut input, donor) = (pick().clone(), pick());
        for _ in 0..[1, 1, 2, 4][random.usize(..4)] {
            mutate(&mut input, donor, &mut random);
        }

        let before = Instant::now();
        let Ok(outcome) = catch_unwind(|| run(&input)) else {
            panic!("seed {seed}, case {cases}: \"{}\"", input.escape_ascii());
        };
        if before.elapsed() > slowest.0 {
            slowest = (before.elapsed(), input.clone());
        }
        let shape: String = outcome.chars().filter(|c| !c.is_numeric()).take(40).collect();
        if corpus.len() < MAX_CORPUS && shapes.insert(shape) {
            corpus.push(input);
        }
        cases += 1;
    }
    let (time, input) = (slowest.0, slowest.1[..slowest.1.len().min(200)].escape_ascii());
    println!(
        "{name}: {cases} cases, seed {seed}, {} shapes; the slowest took {time:.0?}: {input}",
        shapes.len()
    );
}

/// Values at the edges of their types.
const EDGES: [&str; 24] = [
    "0",
    "1",
    "-1",
    "7",
    "64",
    "99999",
    "9223372036854775807",
    "(-9223372036854775807-1)",
    "1e308",
    "-0.5",
    "(0/0)",
    "(1/0)",
    "nil",
    "true",
    "''",
    "' '",
    "'é😀'",
    "'\\x00'",
    "[]",
    "[[]]",
    "{}",
    "now()",
    "date('9999-12-30')",
    "duration('-2562047h')",
];

fn mutate(input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
    let place = if random.u8(..4) == 0 { span(input, random) } else { token(input, random) };
    let replacement = match random.u8(..10) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2 => [&input[place.clone()], random.choice(["é", "😀", "\u{2003}", "\\", "\n"]).unwrap().as_bytes()]
            .concat(),
        3 => input[place.clone()].repeat(1 << random.u8(1..9)),
        4 => donor[span(donor, random)].to_vec(),
        5 => donor[token(donor, random)].to_vec(),
        6 => donor.to_vec(),
        _ => EDGES[random.usize(..EDGES.len())].into(),
    };
    input.splice(place, replacement);
    input.truncate(MAX_INPUT);
}

fn span(text: &[u8], random: &mut Rng) -> std::ops::Range<usize> {
    let start = random.usize(..=text.len());
    start..text.len().min(start + random.usize(..12))
}

/// A quoted string or a word, if there is any.
fn token(text: &[u8], random: &mut Rng) -> std::ops::Range<usize> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = text.get(at) {
        let rest = text[at + 1..].iter();
        let length = match first {
            b'\'' => 2 + rest.take_while(|byte| **byte != b'\'').count(),
            _ if first.is_ascii_alphanumeric() => {
                1 + rest.take_while(|byte| byte.is_ascii_alphanumeric()).count()
            }
            _ => 0,
        };
        tokens.extend((length > 0).then_some(at..text.len().min(at + length)));
        at += length.max(1);
    }
    random.choice(tokens).unwrap_or(0..0)
}

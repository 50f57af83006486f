//! A manifest's problem as text, below the line of its file that has it.

use std::io::{self, Write};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use podreeve_model::manifest::{CONTEXT_BYTES, Diagnostic, SourceSpan};

/// Writes the report in colour. Give it one of `anstream`'s streams, which drop the colours where
/// they are not wanted.
pub fn write(diagnostic: &Diagnostic, output: &mut impl Write) -> io::Result<()> {
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let mut group = Group::with_title(level.primary_title(&diagnostic.problem.message));
    if let Some(place) = &diagnostic.place {
        group = show(place, group);
    }
    let note = diagnostic.holder.as_ref().map(|holder| {
        let path = if diagnostic.problem.path.is_root() {
            String::new()
        } else {
            format!(", at {}", diagnostic.problem.path)
        };
        let user =
            diagnostic.reached_from.as_ref().map(|user| format!(", as used by {user}")).unwrap_or_default();
        Level::NOTE.message(format!("in {holder}{path}{user}"))
    });
    let help = diagnostic.problem.help.as_ref().map(|help| Level::HELP.message(help));
    writeln!(output, "{}\n", Renderer::styled().render(&[group.elements(note).elements(help)]))
}

fn show<'a>(place: &'a SourceSpan, group: Group<'a>) -> Group<'a> {
    let (Range { start, end }, text) = (place.bytes.clone(), &place.source.text);
    let file: String = place.file().chars().map(|it| if it.is_control() { '?' } else { it }).collect();
    if text.is_empty() {
        return group.element(Origin::path(file));
    }
    let (line, line_start) = place.source.line(start);
    let from = line_start.max(text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES)));
    let shown =
        text[from..text.floor_char_boundary(end + CONTEXT_BYTES)].split('\n').next().unwrap_or_default();
    let snippet = Snippet::source(shown)
        .line_start(line)
        .annotation(AnnotationKind::Primary.span(start - from..end - from));
    if from == line_start {
        return group.element(snippet.path(file));
    }
    group
        .element(Origin::path(file).line(line).char_column(place.column()))
        .element(snippet.line_numbering(false))
}

//! Shows lint's problems, each with the line of the pasted manifest that it is about.

use maud::{Markup, html};
use podreeve_model::manifest::{CONTEXT_BYTES, Diagnostic, SourceSpan};

use crate::server::pages::error::sentence;

/// The file name that a pasted manifest is read under. Other problems are in the cluster's templates.
pub const PASTED: &str = "the manifest";
/// One mistake in a large manifest can have thousands of consequences.
const MAX_SHOWN: usize = 50;

pub fn list(found: &[Diagnostic]) -> Markup {
    html! {
        @if found.iter().any(Diagnostic::is_error) {
            p.failure { "The workflow is not valid, so nothing was submitted." }
        }
        @for diagnostic in found.iter().take(MAX_SHOWN) { (problem(diagnostic)) }
        @if found.len() > MAX_SHOWN { p.muted { "There are " (found.len() - MAX_SHOWN) " more problems." } }
    }
}

pub fn failure(message: &str) -> Markup {
    html! { div.notice.bad { b { "Error: " } (sentence(message)) } }
}

fn problem(diagnostic: &Diagnostic) -> Markup {
    let (problem, is_error) = (&diagnostic.problem, diagnostic.is_error());
    html! {
        div.notice.bad[is_error].warn[!is_error] {
            @let place = diagnostic.place.as_ref().filter(|place| place.file() == PASTED);
            @if let Some(place) = place {
                button.button.quiet type="button" data-line=(place.line()) { "Line " (place.line()) }
            }
            b { @if is_error { "Error: " } @else { "Warning: " } }
            @if let Some(place) = place {
                (problem.message)
                (excerpt(place))
                @if let Some(help) = &problem.help { p.muted { (help) } }
            } @else {
                (problem.to_string())
            }
        }
    }
}

/// The place's line with the place marked. JSON may be one long line, so only a part of that is shown.
fn excerpt(place: &SourceSpan) -> Markup {
    let (text, marked) = (&*place.source.text, place.bytes.clone());
    let start = text.floor_char_boundary(marked.start.saturating_sub(CONTEXT_BYTES));
    let end = text.floor_char_boundary(marked.end + CONTEXT_BYTES);
    let before = text[start..marked.start].rsplit('\n').next().unwrap_or_default();
    let after = text[marked.end..end].split('\n').next().unwrap_or_default();
    html! { pre { (before.trim_start()) mark { (text[marked]) } (after) } }
}

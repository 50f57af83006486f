//! Errors in words for a node's message: with their causes, and without Secrets.

/// Hiding anything shorter would garble text that holds it by chance.
const MIN_HIDDEN_LENGTH: usize = 8;

/// An error with its causes, since a client's own words seldom say what went wrong.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut words = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !words.contains(&cause) {
            words = format!("{words}: {cause}");
        }
    }
    words
}

/// `text` without these Secrets' values, which a server may have echoed. Of `Bearer X`, `X` alone is hidden too.
pub fn hide<'a>(text: &str, secrets: impl IntoIterator<Item = &'a String>) -> String {
    let forms = secrets
        .into_iter()
        .flat_map(|secret| [secret.trim(), secret.trim().rsplit(' ').next().unwrap_or("")]);
    forms
        .filter(|form| form.len() >= MIN_HIDDEN_LENGTH)
        .fold(text.to_owned(), |text, form| text.replace(form, "[secret]"))
}

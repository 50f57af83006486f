//! Turns errors into a node's message: with their causes, and without the values of Secrets.

/// Hiding anything shorter would garble text that holds it by chance.
const MIN_HIDDEN_LENGTH: usize = 8;

/// Joins an error's message with those of its causes, since an HTTP client's own message seldom says what went wrong.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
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

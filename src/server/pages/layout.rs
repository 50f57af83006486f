//! The frame around every page, and the small parts that pages share.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use podreeve_model::status::Phase;
use podreeve_model::text;

use super::assets;
use crate::server::state::Server;

/// All but the characters that RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Page<'a> {
    pub server: &'a Server,
    pub title: &'a str,
    /// Empty for every namespace.
    pub namespace: &'a str,
    pub section: Section,
    /// The styles and scripts that it needs besides those of every page.
    pub assets: &'a [&'a str],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
pub enum Section {
    #[default]
    Workflows,
    Templates,
    Schedules,
}

impl Section {
    pub const ALL: [Self; 3] = [Self::Workflows, Self::Templates, Self::Schedules];

    pub fn name(self) -> &'static str {
        match self {
            Self::Workflows => "Workflows",
            Self::Templates => "Templates",
            Self::Schedules => "Schedules",
        }
    }

    /// The first segment of its pages' paths, which is the same as in Argo's UI.
    pub fn path(self) -> &'static str {
        match self {
            Self::Workflows => "workflows",
            Self::Templates => "workflow-templates",
            Self::Schedules => "cron-workflows",
        }
    }
}

impl Page<'_> {
    pub fn render(&self, body: Markup) -> Markup {
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            (self.header())
            div #connection .banner role="alert" hidden {}
            main #main tabindex="-1" { (body) }
            div #notices role="status" {}
            (dialogs())
        };
        document(self.server, self.title, self.assets, body)
    }

    fn header(&self) -> Markup {
        let Self { server, namespace, .. } = *self;
        let sections = if server.is_local() { &Section::ALL[..1] } else { &Section::ALL[..] };
        html! {
            header #top {
                a.brand href=(server.base_href()) { (logo(server)) span { "Podreeve" } }
                nav aria-label="Sections" {
                    @for section in sections {
                        a href=(href(server, &[section.path(), namespace], &[]))
                            aria-current=[(*section == self.section).then_some("page")] { (section.name()) }
                    }
                }
                @if server.is_local() {
                    span.place.muted { "Runs on this machine" }
                } @else if let Some(only) = server.managed_namespace() {
                    span.place.muted { "Namespace " (only) }
                } @else {
                    form.place action=(href(server, &["namespaces", "open"], &[])) {
                        input type="hidden" name="section" value=(self.section.name());
                        label.muted for="namespace" { "Namespace" }
                        input #namespace name="namespace" value=(namespace) placeholder="All namespaces"
                            list="namespaces" data-suggest=(href(server, &["namespaces"], &[]))
                            autocomplete="off" autocapitalize="off" spellcheck="false";
                        datalist #namespaces {}
                    }
                }
                button.button.quiet.keys type="button" data-opens="keys" aria-label="Keyboard shortcuts" { "?" }
                @if server.signs_in() {
                    form method="post" action=(href(server, &["logout"], &[])) {
                        button.button.quiet { "Sign out" }
                    }
                }
            }
        }
    }
}

/// A whole HTML document, with nothing around `body`.
pub fn document(server: &Server, title: &str, more_assets: &[&str], body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Podreeve" }
                link rel="icon" href=(assets::url(server, "icon.svg"));
                @for name in ["style.css", "app.js"].iter().chain(more_assets) {
                    @if name.ends_with(".css") {
                        link rel="stylesheet" href=(assets::url(server, name));
                    } @else {
                        script defer src=(assets::url(server, name)) {}
                    }
                }
            }
            body { (body) }
        }
    }
}

pub fn logo(server: &Server) -> Markup {
    html! { img src=(assets::url(server, "icon.svg")) alt="" width="22" height="22"; }
}

fn dialogs() -> Markup {
    let keys = [
        ("/", "Search"),
        ("j k", "Go to the next or the previous row"),
        ("x", "Select the row"),
        ("Enter", "Open the row"),
        ("1 2 3", "Go to workflows, templates or schedules"),
        ("?", "Show these keys"),
    ];
    html! {
        dialog #confirm aria-labelledby="question" {
            form method="dialog" {
                p #question {}
                div.toolbar {
                    button.button value="" autofocus { "Cancel" }
                    button.button.primary.danger value="yes" { "Yes" }
                }
            }
        }
        dialog #keys aria-label="Keyboard shortcuts" {
            form method="dialog" {
                dl.fields {
                    @for (keys, meaning) in keys {
                        dt { @for key in keys.split(' ') { kbd { (key) } " " } }
                        dd { (meaning) }
                    }
                }
                div.toolbar { button.button { "Close" } }
            }
        }
    }
}

/// A link to one of the server's paths. Each part is escaped, and an empty one is left out.
pub fn href(server: &Server, segments: &[&str], query: &[(&str, &str)]) -> String {
    format!("{}{}", server.base_href(), relative_url(segments, query))
}

fn relative_url(segments: &[&str], query: &[(&str, &str)]) -> String {
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let path: Vec<_> = segments.iter().filter(|it| !it.is_empty()).map(|it| escape(it)).collect();
    let pairs = query.iter().filter(|(_, value)| !value.is_empty());
    let pairs: Vec<_> = pairs.map(|(key, value)| format!("{}={}", escape(key), escape(value))).collect();
    format!("{}{}{}", path.join("/"), if pairs.is_empty() { "" } else { "?" }, pairs.join("&"))
}

/// A shape and a word, so that nobody has to tell phases by their colours.
pub fn phase(phase: Phase) -> Markup {
    let word = phase.to_string();
    html! { span class={ "phase phase-" (word.to_lowercase()) } { (word) } }
}

/// The script shows it as a distance from now, and keeps that fresh.
pub fn time(time: Option<Timestamp>) -> Markup {
    html! {
        @if let Some(time) = time {
            time datetime=(format!("{time:.0}")) { (time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()) }
        }
    }
}

/// The time from `start` to `end`. With no end the script counts on, so the markup stays the same as time passes.
pub fn duration(start: Option<Timestamp>, end: Option<Timestamp>) -> Markup {
    match (start, end) {
        (Some(start), Some(end)) => html! { (text::duration(start, end)) },
        (Some(start), None) => html! { span data-since=(format!("{start:.0}")) {} },
        (None, _) => html! {},
    }
}

/// A namespace as it is named in a sentence.
pub fn place(namespace: &str) -> &str {
    if namespace.is_empty() { "any namespace" } else { namespace }
}

/// What stands in place of a page's or a list's content, to say why there is none and what to do.
pub fn placeholder(heading: &str, advice: Markup) -> Markup {
    html! { div.placeholder { h2 { (heading) } (advice) } }
}

#[cfg(test)]
mod tests {
    use super::relative_url;

    #[test]
    fn a_users_text_cannot_add_a_segment_or_a_parameter_to_a_link() {
        let url = relative_url(&["workflows", "", "a/b?c#d"], &[("q", "x&y=\"z\" é"), ("empty", "")]);
        assert_eq!(url, "workflows/a%2Fb%3Fc%23d?q=x%26y%3D%22z%22%20%C3%A9");
    }
}

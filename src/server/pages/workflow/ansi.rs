//! A log's lines as HTML, with the colours of their ANSI escapes as classes, and every other escape left out.

use anstream::adapter::WinconBytes;
use anstyle::{Color, Effects, RgbColor, Style};
use maud::{Markup, html};
use regex::Regex;

/// The state of one log, since a colour may last for several lines.
#[derive(Default)]
pub struct Colours(WinconBytes);

impl Colours {
    /// What `search` matches is marked. As on a terminal, a carriage return drops the text before it.
    pub fn line(&mut self, line: &str, search: Option<&Regex>) -> Markup {
        let mut runs = Vec::new();
        for piece in line.trim_end_matches(['\n', '\r']).split('\r') {
            runs = self.0.extract_next(piece.as_bytes()).collect();
        }
        // An escape that is cut short must not swallow the lines that follow. CAN ends it.
        self.0.extract_next(b"\x18").for_each(drop);
        html! {
            @for (style, text) in runs {
                @match classes(style) {
                    classes if classes.is_empty() => (marked(&text, search)),
                    classes => span class=(classes) { (marked(&text, search)) },
                }
            }
        }
    }
}

fn marked(text: &str, search: Option<&Regex>) -> Markup {
    let mut end = 0;
    html! {
        @for found in search.into_iter().flat_map(|search| search.find_iter(text)) {
            (&text[std::mem::replace(&mut end, found.end())..found.start()]) mark { (found.as_str()) }
        }
        (&text[end..])
    }
}

fn classes(style: Style) -> String {
    let effects = [
        (Effects::BOLD, "bold"),
        (Effects::DIMMED, "dim"),
        (Effects::ITALIC, "italic"),
        (Effects::UNDERLINE, "underline"),
    ];
    let effects = effects.into_iter().filter(|(effect, _)| style.get_effects().contains(*effect));
    let colours = [("fg", style.get_fg_color()), ("bg", style.get_bg_color())].into_iter();
    let colours = colours.filter_map(|(ground, colour)| Some(format!("{ground}{}", basic(colour?))));
    colours.chain(effects.map(|(_, class)| class.into())).collect::<Vec<_>>().join(" ")
}

/// The nearest of the eight basic colours, which the style sheet keeps legible on light and on dark.
fn basic(colour: Color) -> u8 {
    const GREY: u8 = 7;
    let of_levels = |levels: [u8; 3]| {
        let half = levels.into_iter().max().unwrap_or(0) / 2;
        levels.into_iter().rev().fold(0, |bits, level| bits << 1 | u8::from(level > half))
    };
    match colour {
        Color::Ansi(colour) => colour as u8 % 8,
        Color::Ansi256(colour) => match colour.index() {
            index @ ..16 => index % 8,
            index @ ..232 => of_levels([(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6]),
            _ => GREY,
        },
        Color::Rgb(RgbColor(red, green, blue)) => of_levels([red, green, blue]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_become_classes_and_all_else_stays_text() {
        let mut colours = Colours::default();
        for (line, html) in [
            ("\x1b[1;31m<b>\x1b[0m & more\n", r#"<span class="fg1 bold">&lt;b&gt;</span> &amp; more"#),
            ("\x1b[38;5;46mstill", r#"<span class="fg2">still</span>"#),
            ("green\x1b[m", r#"<span class="fg2">green</span>"#),
            ("\x1b[48;2;0;0;200mblue\x1b[m", r#"<span class="bg4">blue</span>"#),
            ("10%\r\x1b[K100%\r\n", "100%"),
            ("\x1b]8;;javascript:x\x07link\x1b]0;never ended", "link"),
            ("next", "next"),
        ] {
            assert_eq!(colours.line(line, None).0, html);
        }
    }

    #[test]
    fn matches_are_marked() {
        let line = Colours::default().line("a <x> b <x>", Regex::new("<x>").ok().as_ref());
        assert_eq!(line.0, "a <mark>&lt;x&gt;</mark> b <mark>&lt;x&gt;</mark>");
    }
}

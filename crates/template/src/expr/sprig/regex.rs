//! sprig's regular expressions: `regexX(pattern, text, …)`.

use super::lenient;
use crate::error::Evaluated;
use crate::expr::function::{Arguments, Function, MANY, function};
use crate::expr::value::{SLOT, Value};
use crate::limits::{EvaluationLimit, MAX_VALUE};

pub const FUNCTIONS: &[Function] = &[
    function("regexMatch", 2..=2, |a| {
        a.each(0, Arguments::text)?;
        lenient(is_match(a), || Ok(false.into()))
    }),
    function("mustRegexMatch", 2..=2, is_match),
    function("regexFind mustRegexFind", 2..=2, |a| {
        Ok(find(a, 1)?.pop().map_or("", |found| found.as_str()).into())
    }),
    function("regexFindAll mustRegexFindAll", 3..=3, |a| {
        let found = find(a, a.most(2)?)?;
        if found.is_empty() {
            Ok(Value::nil_list())
        } else {
            Value::list(found.iter().map(::regex::Match::as_str))
        }
    }),
    function("regexReplaceAll mustRegexReplaceAll", 3..=3, |a| replace(a, true)),
    function("regexReplaceAllLiteral mustRegexReplaceAllLiteral", 3..=3, |a| replace(a, false)),
    function("regexSplit mustRegexSplit", 3..=3, split),
    function("regexQuoteMeta", 1..=1, |a| {
        let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(String::from_iter(a.text(0)?.chars().flat_map(escaped)).into())
    }),
];

fn is_match(arguments: &mut Arguments) -> Evaluated<Value> {
    Ok(arguments.pattern(0)?.is_match(arguments.text(1)?, &mut arguments.resources.meter)?.into())
}

fn find<'a>(arguments: &mut Arguments<'a, '_>, most: usize) -> Evaluated<Vec<::regex::Match<'a>>> {
    let mut matches = Vec::new();
    arguments.pattern(0)?.each_match(
        arguments.text(1)?,
        most,
        &mut arguments.resources.meter,
        |found, _| {
            matches.push(found.get_match());
            EvaluationLimit::Value.unless(matches.len() * SLOT <= MAX_VALUE)
        },
    )?;
    Ok(matches)
}

/// If `expand`, `$1` and `${name}` in the replacement stand for groups.
fn replace(arguments: &mut Arguments, expand: bool) -> Evaluated<Value> {
    let (text, replacement) = (arguments.text(1)?, arguments.text(2)?);
    let groups = if expand { replacement.matches('$').count() } else { 0 };
    let (mut out, mut done) = (String::new(), 0);
    arguments.pattern(0)?.each_match(text, MANY, &mut arguments.resources.meter, |found, meter| {
        let whole = found.get_match();
        // Each `${` that is never closed is searched to the replacement's end.
        meter.scan(replacement.len().saturating_mul(1 + groups))?;
        EvaluationLimit::Value.unless(out.len() + groups.saturating_mul(whole.len()) <= MAX_VALUE)?;
        out.push_str(&text[done..whole.start()]);
        done = whole.end();
        if expand {
            found.expand(replacement, &mut out)
        } else {
            out.push_str(replacement)
        }
        Ok(())
    })?;
    Ok((out + &text[done..]).into())
}

/// An empty match at either end of the text makes no empty part.
fn split(arguments: &mut Arguments) -> Evaluated<Value> {
    let (text, most) = (arguments.text(1)?, arguments.most(2)?);
    let cuts = find(arguments, MANY)?.into_iter().filter(|cut| cut.end() > 0 && cut.start() < text.len());
    let (mut parts, mut done) = (Vec::new(), 0);
    for cut in cuts.take(most.saturating_sub(1)) {
        parts.push(&text[done..cut.start()]);
        done = cut.end();
    }
    Value::list(parts.into_iter().chain([&text[done..]]).take(most))
}

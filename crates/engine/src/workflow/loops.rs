//! `withItems`, `withParam` and `withSequence`: one step becomes one call for each item.

use jiff::Timestamp;
use podreeve_model::manifest::{FAN_OUT_LIMIT, Sequence, Step};
use serde_json::Value;

use super::budget::{Budget, COSTLY_STEPS};
use super::item::Item;
use super::variables::{Env, Scope};
use super::{Pass, WaitOrError};

/// Variables that can change while a loop is under way.
const VOLATILE: [&str; 4] =
    ["workflow.outputs", "workflow.duration", "workflow.labels", "workflow.annotations"];

/// A loop that is costly to work out is stored too, while all that are stored take no more bytes than this.
const STORED_ITEMS: usize = 64 * 1024;

impl Pass<'_> {
    /// The items of the step whose node is named `name`. They are the same on every pass, since
    /// the loop is read as at `began`.
    pub(super) fn items(
        &mut self,
        step: &Step,
        name: &str,
        env: &Env,
        began: Timestamp,
    ) -> Result<Vec<Item>, WaitOrError> {
        if let Some(pinned) = self.workflow.state.loops.get(name) {
            return Ok(pinned.iter().cloned().map(Item).collect());
        }
        self.budget.next_step();
        let (scope, before) = (self.variables(Some(env), name).at(began), self.budget.steps());
        let items = match expand(step, &scope, &self.budget) {
            // A step that will not run needs no items, and may well name an output that is missing.
            Err(_) if scope.render(&step.when).and_then(|when| scope.when(&when)) == Ok(false) => Vec::new(),
            items => items?,
        };
        let written = serde_json::to_string(&(&step.with_items, &step.with_param, &step.with_sequence))?;
        let fits = || {
            let stored =
                self.workflow.state.loops.iter().flat_map(|(name, items)| items.iter().chain([name]));
            let all = stored.chain(items.iter().map(|item| &item.0));
            name.len() + all.map(|text| text.len() + 1).sum::<usize>() <= STORED_ITEMS
        };
        let is_costly = self.budget.steps() - before >= COSTLY_STEPS;
        if VOLATILE.iter().any(|name| written.contains(name)) || (is_costly && fits()) {
            self.workflow
                .state
                .loops
                .insert(name.to_owned(), items.iter().map(|item| item.0.clone()).collect());
            self.plan.urgent = true;
        }
        Ok(items)
    }
}

fn expand(step: &Step, scope: &Scope, budget: &Budget) -> Result<Vec<Item>, WaitOrError> {
    let items = if let Some(sequence) = &step.with_sequence {
        count(sequence, scope, budget).map_err(|snag| snag.within("withSequence"))?
    } else if step.with_param.is_empty() {
        let items = scope.render_all(&step.with_items).map_err(|snag| snag.within("withItems"))?;
        items.into_iter().map(Item::from).collect()
    } else {
        let text =
            scope.render(&step.with_param).map_err(|error| WaitOrError::from(error).within("withParam"))?;
        within_limit(Item::count(&text) as u64)?;
        Item::list(&text).map_err(|error| {
            let start = &text[..text.floor_char_boundary(200)];
            WaitOrError::Fault(format!(
                "withParam value could not be parsed as a JSON list: {start}: {error}"
            ))
        })?
    };
    within_limit(items.len() as u64)?;
    budget.step(items.len());
    budget.prepare(items.iter().map(Item::size).sum());
    Ok(items)
}

fn within_limit(count: u64) -> Result<(), WaitOrError> {
    match count > FAN_OUT_LIMIT as u64 {
        true => {
            Err(WaitOrError::Fault(format!("the loop has {count} items, past the limit of {FAN_OUT_LIMIT}")))
        }
        false => Ok(()),
    }
}

fn count(sequence: &Sequence, scope: &Scope, budget: &Budget) -> Result<Vec<Item>, WaitOrError> {
    let start: i64 = scope.number("start", sequence.start.as_deref())?.unwrap_or(0);
    let end: Option<i64> = scope.number("end", sequence.end.as_deref())?;
    let (length, stride) = match (end, scope.number::<u64>("count", sequence.count.as_deref())?) {
        (Some(end), _) => (start.abs_diff(end).saturating_add(1), if end < start { -1 } else { 1 }),
        (None, Some(count)) => (count, 1),
        (None, None) => return Err(WaitOrError::Fault("it needs a count or an end".into())),
    };
    within_limit(length)?;
    let format = scope.render(&sequence.format)?;
    let numbers = (0..length as i64).map(|index| start.saturating_add(index * stride));
    let item = |number| {
        let text = format_number(if format.is_empty() { "%d" } else { &format }, number)?;
        budget.render(text.len());
        Ok(Value::from(text).into())
    };
    numbers.take_while(|_| budget.exceeded().is_none()).map(item).collect()
}

/// Go's `Sprintf`, for one whole number.
fn format_number(format: &str, number: i64) -> Result<String, WaitOrError> {
    let mut text = String::new();
    let mut rest = format;
    while let Some((before, directive)) = rest.split_once('%') {
        let unsupported = || {
            WaitOrError::Fault(format!("format {format:?} needs a verb for a number, such as %d, %03d or %x"))
        };
        let at =
            directive.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).ok_or_else(unsupported)?;
        let (flags, size) = directive[..at].split_at(directive.find(|c| !"+-0".contains(c)).unwrap_or(at));
        let (width, precision) = size.split_once('.').unwrap_or((size, ""));
        let [width, precision] = [width, precision].map(|digits| digits.parse::<u8>().map_or(0, usize::from));
        let magnitude = number.unsigned_abs();
        let digits = match directive.as_bytes()[at] {
            b'%' => None,
            b'd' | b'v' => Some(format!("{magnitude:0precision$}")),
            b'x' => Some(format!("{magnitude:0precision$x}")),
            b'X' => Some(format!("{magnitude:0precision$X}")),
            b'o' => Some(format!("{magnitude:0precision$o}")),
            b'b' => Some(format!("{magnitude:0precision$b}")),
            b'c' => Some(u32::try_from(number).ok().and_then(char::from_u32).ok_or_else(unsupported)?.into()),
            _ => return Err(unsupported()),
        };
        let sign = if number < 0 { "-" } else { &"+"[..usize::from(flags.contains('+'))] };
        text += before;
        text += &match digits {
            None => "%".to_owned(),
            Some(digits) if flags.contains('-') => format!("{:<width$}", format!("{sign}{digits}")),
            Some(digits) if flags.contains('0') => {
                format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len()))
            }
            Some(digits) => format!("{:>width$}", format!("{sign}{digits}")),
        };
        rest = &directive[at + 1..];
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_formatted_as_go_would() {
        let cases = [
            ("u%02X", 10, "u0A"),
            ("%04d", -7, "-007"),
            ("%3d|", 5, "  5|"),
            ("%-3d|", 5, "5  |"),
            ("%.3d%%", 5, "005%"),
        ];
        for (format, number, text) in cases {
            assert_eq!(format_number(format, number).unwrap(), text);
        }
        for format in ["%s", "100%", "%é"] {
            assert!(format_number(format, 1).is_err(), "{format}");
        }
    }
}

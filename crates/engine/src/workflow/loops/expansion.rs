//! Turns a step's loop into its list of items.

use podreeve_model::manifest::{FAN_OUT_LIMIT, Sequence, Step};
use podreeve_model::status::{Outcome, Phase};
use serde_json::Value;

use super::item::Item;
use super::number_format::format_number;
use crate::workflow::error::WaitOrError;
use crate::workflow::variables::Renderer;

pub fn expand(step: &Step, renderer: &Renderer) -> Result<Vec<Item>, WaitOrError> {
    match written_items(step, renderer) {
        // A step that will not run needs no items, and may well name an output that is missing.
        Err(_) if renderer.render(&step.when).and_then(|when| renderer.when(&when)) == Ok(false) => {
            Ok(Vec::new())
        }
        items => items,
    }
}

/// The outcome of a step whose loop has no items.
pub fn skipped_as_empty() -> Outcome {
    Outcome::new(Phase::Skipped, "Skipped, empty params")
}

fn written_items(step: &Step, renderer: &Renderer) -> Result<Vec<Item>, WaitOrError> {
    let items = if let Some(sequence) = &step.with_sequence {
        sequence_items(sequence, renderer).map_err(|error| error.within("withSequence"))?
    } else if step.with_param.is_empty() {
        let items = renderer.render_all(&step.with_items).map_err(|error| error.within("withItems"))?;
        items.into_iter().map(Item::from).collect()
    } else {
        let text = renderer
            .render(&step.with_param)
            .map_err(|error| WaitOrError::from(error).within("withParam"))?;
        check_fan_out(Item::count(&text) as u64)?;
        Item::list(&text).map_err(|error| {
            let start = &text[..text.floor_char_boundary(200)];
            WaitOrError::Error(format!(
                "withParam value could not be parsed as a JSON list: {start}: {error}"
            ))
        })?
    };
    check_fan_out(items.len() as u64)?;
    renderer.budget().step(items.len());
    renderer.budget().prepare(items.iter().map(Item::size).sum());
    Ok(items)
}

fn check_fan_out(count: u64) -> Result<(), WaitOrError> {
    match count > FAN_OUT_LIMIT as u64 {
        true => {
            Err(WaitOrError::Error(format!("the loop has {count} items, past the limit of {FAN_OUT_LIMIT}")))
        }
        false => Ok(()),
    }
}

fn sequence_items(sequence: &Sequence, renderer: &Renderer) -> Result<Vec<Item>, WaitOrError> {
    let start: i64 = renderer.number("start", sequence.start.as_deref())?.unwrap_or(0);
    let end: Option<i64> = renderer.number("end", sequence.end.as_deref())?;
    let (length, stride) = match (end, renderer.number::<u64>("count", sequence.count.as_deref())?) {
        (Some(end), _) => (start.abs_diff(end).saturating_add(1), if end < start { -1 } else { 1 }),
        (None, Some(count)) => (count, 1),
        (None, None) => return Err(WaitOrError::Error("it needs a count or an end".into())),
    };
    check_fan_out(length)?;
    let format = renderer.render(&sequence.format)?;
    let numbers = (0..length as i64).map(|index| start.saturating_add(index * stride));
    let item = |number| {
        let text = format_number(if format.is_empty() { "%d" } else { &format }, number)?;
        renderer.budget().render(text.len());
        Ok(Value::from(text).into())
    };
    numbers.take_while(|_| renderer.budget().exceeded().is_none()).map(item).collect()
}

//! Prints workflows in the formats that `-o` chooses.

use podreeve_model::status::Workflow;
use podreeve_model::text::printable;
use serde_json::{Value, json};

use super::command::CommandResult;
use super::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
    Wide,
}

/// The forms of a report that is not a Kubernetes object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
}

/// Prints an object that need not be stored or valid. Every format other than JSON and the name gives YAML.
fn print_object(format: Option<Format>, object: &Value) -> CommandResult<()> {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
    match format {
        Some(Format::Json) => output::print_json(object)?,
        Some(Format::Name) => output::print(printable(name) + "\n")?,
        _ => output::print_bytes(yaml(object)?.as_bytes())?,
    }
    Ok(())
}

/// As kubectl does: the object itself if only one could have been meant, and otherwise a List.
pub fn print_workflows(format: Format, workflows: &[Workflow], only_one: bool) -> CommandResult<()> {
    if format == Format::Name {
        return Ok(output::print(
            workflows.iter().map(|it| printable(it.name()) + "\n").collect::<String>(),
        )?);
    }
    let objects = workflows.iter().map(Workflow::to_json).collect::<Result<Vec<_>, _>>()?;
    print_objects(Some(format), objects, only_one)
}

pub fn print_objects(format: Option<Format>, objects: Vec<Value>, only_one: bool) -> CommandResult<()> {
    if only_one || format == Some(Format::Name) {
        return objects.iter().try_for_each(|object| print_object(format, object));
    }
    print_object(format, &json!({"apiVersion": "v1", "kind": "List", "items": objects}))
}

fn yaml(value: &Value) -> CommandResult<String> {
    Ok(serde_saphyr::to_string(value)?)
}

#[cfg(test)]
mod tests {
    use podreeve_model::manifest::parse_text;
    use proptest::prelude::*;

    use super::*;

    fn survives(text: &str) {
        let value = json!({"value": text, "list": [text, {"nested": [[{"deep": text}]]}], "map": {text: []}});
        let written = yaml(&value).unwrap();
        assert_eq!(parse_text(&written), Ok(value), "it was written as:\n{written}");
    }

    #[test]
    fn yaml_keeps_text_that_looks_like_something_else() {
        let long = "word  word ".repeat(30);
        let texts =
            ["no", "y", "On", "1.10", "007", "0x1f", "1_000", "1e3", "~", "", "null", "a: b", "{{x}}"];
        let blocks = [" a\nb", "a\n\n", "\n", "a \nb\t", "\x1b[2J", "a\r\nb", "#!/bin/sh\n\techo\n", &long];
        texts.into_iter().chain(blocks).for_each(survives);
    }

    proptest! {
        #[test]
        fn yaml_keeps_any_text(text in "[ \n\t:#'\"a0.|>&*!%@`\\[\\]{},é-]{0,12}") {
            survives(&text);
        }
    }
}

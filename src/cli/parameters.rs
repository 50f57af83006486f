//! Values for a workflow's parameters, from `-p` and from a file.

use std::fs;

use podreeve_model::manifest;
use serde_json::Value;

#[derive(clap::Args)]
pub struct ParameterFlags {
    /// Set a workflow parameter
    #[arg(short, long = "parameter", value_name = "NAME=VALUE", value_parser = assignment)]
    parameters: Vec<(String, String)>,

    /// Set parameters from a YAML or JSON mapping; -p wins over it
    #[arg(short = 'f', long, value_name = "FILE", value_parser = read, value_hint = clap::ValueHint::FilePath)]
    parameter_file: Option<Mapping>,
}

#[derive(Clone)]
struct Mapping(Vec<(String, String)>);

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

/// A value that is not a string becomes its JSON, which is what `withParam` reads.
fn read(path: &str) -> Result<Mapping, String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    let fields = match manifest::parse_text(text.trim_start_matches('\u{feff}'))? {
        Value::Object(fields) => fields,
        Value::Null => Default::default(),
        _ => return Err("it must be a mapping, with lines such as `name: value`".into()),
    };
    let as_text = |(name, value)| match value {
        Value::String(text) => (name, text),
        Value::Null => (name, String::new()),
        other => (name, other.to_string()),
    };
    Ok(Mapping(fields.into_iter().map(as_text).collect()))
}

impl ParameterFlags {
    /// Of two with one name, the later counts.
    pub fn values(&self) -> Vec<(String, String)> {
        self.parameter_file.iter().flat_map(|file| &file.0).chain(&self.parameters).cloned().collect()
    }
}

//! The `sprig.*` functions. As in Go templates, the value worked on is the last argument. Many of them return
//! an empty value for bad input, and have a `must` variant that fails instead.

mod case;
mod date;
mod dict;
mod encoding;
mod list;
mod logic;
mod math;
mod path;
mod random;
mod regex;
pub mod semver;
mod text;

use super::function::Function;
use super::value::Value;
use crate::error::{Evaluated, RawError};

pub const TABLES: &[&[Function]] = &[
    text::FUNCTIONS,
    case::FUNCTIONS,
    list::FUNCTIONS,
    dict::FUNCTIONS,
    math::FUNCTIONS,
    logic::FUNCTIONS,
    regex::FUNCTIONS,
    date::FUNCTIONS,
    encoding::FUNCTIONS,
    path::FUNCTIONS,
    random::FUNCTIONS,
    semver::FUNCTIONS,
];

/// Why a function that sprig has is left out.
pub fn refusal(name: &str) -> Option<&'static str> {
    match name {
        "env" | "expandenv" | "getHostByName" => {
            Some("expressions cannot read the environment or the network")
        }
        "bcrypt"
        | "htpasswd"
        | "derivePassword"
        | "encryptAES"
        | "decryptAES"
        | "genPrivateKey"
        | "buildCustomCert"
        | "genCA"
        | "genCAWithKey"
        | "genSelfSignedCert"
        | "genSelfSignedCertWithKey"
        | "genSignedCert"
        | "genSignedCertWithKey" => {
            Some("a secret made here would be stored in the workflow's status; make it in a step")
        }
        _ => None,
    }
}

/// Answers bad input with `fallback`. A limit stays an error.
fn lenient(outcome: Evaluated<Value>, fallback: impl FnOnce() -> Evaluated<Value>) -> Evaluated<Value> {
    match outcome {
        Err(RawError::Evaluation(_)) => fallback(),
        other => other,
    }
}

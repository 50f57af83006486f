//! sprig's random values. They follow from the context's seed, and are for names, not for secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::error::{Evaluated, fail};
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("randAlphaNum", 1..=1, |a| characters(a, fastrand::Rng::alphanumeric)),
    function("randAlpha", 1..=1, |a| characters(a, fastrand::Rng::alphabetic)),
    function("randNumeric", 1..=1, |a| characters(a, |random| random.digit(10))),
    function("randAscii", 1..=1, |a| characters(a, |random| random.char(' '..='~'))),
    function("randBytes", 1..=1, |a| {
        let mut bytes = vec![0; paid_length(a)?];
        a.resources.random.fill(&mut bytes);
        Ok(STANDARD.encode(bytes).into())
    }),
    function("randInt", 2..=2, |a| match a.int(0)?..a.int(1)? {
        range if range.is_empty() => fail("the maximum must be above the minimum"),
        range => Ok(a.resources.random.i64(range).into()),
    }),
    function("shuffle", 1..=1, |a| {
        a.resources.meter.step(a.text(0)?.len())?;
        let mut characters = Vec::from_iter(a.text(0)?.chars());
        a.resources.random.shuffle(&mut characters);
        Ok(String::from_iter(characters).into())
    }),
    function("uuidv4", 0..=0, |a| {
        let random = &mut a.resources.random;
        let digit = |place| match place {
            'x' => random.digit(16),
            'y' => ['8', '9', 'a', 'b'][random.usize(..4)],
            fixed => fixed,
        };
        Ok(String::from_iter("xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".chars().map(digit)).into())
    }),
];

fn paid_length(arguments: &mut Arguments) -> Evaluated<usize> {
    let length = arguments.count(0)?;
    arguments.resources.meter.step(length).map(|()| length)
}

fn characters(arguments: &mut Arguments, draw: fn(&mut fastrand::Rng) -> char) -> Evaluated<Value> {
    Ok(String::from_iter((0..paid_length(arguments)?).map(|_| draw(&mut arguments.resources.random))).into())
}

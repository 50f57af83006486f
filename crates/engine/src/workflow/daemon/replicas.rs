//! Reads how many pods a daemon asks for.

use podreeve_model::manifest::{REPLICAS, REPLICAS_LIMIT, Template};

use crate::workflow::error::WaitOrError;
use crate::workflow::variables::Renderer;

pub fn count(template: &Template, renderer: &Renderer) -> Result<usize, WaitOrError> {
    match renderer
        .number(REPLICAS, template.annotation(REPLICAS).filter(|_| template.daemon == Some(true)))?
    {
        None => Ok(1),
        Some(count @ 1..=REPLICAS_LIMIT) => Ok(count),
        Some(count) => {
            Err(WaitOrError::Error(format!("{REPLICAS} is {count}, and must be from 1 to {REPLICAS_LIMIT}")))
        }
    }
}

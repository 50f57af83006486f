//! What tags, inputs and outputs come to in a whole run, with the real engine and pods that end at once.

mod artifacts;
mod harness;
mod parameters;
mod steps;
mod suspend;

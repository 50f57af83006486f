//! Places a graph's boxes in layers, from the top down.
//!
//! It takes a fixed number of sweeps and keeps ties in running order, so a graph that grows by one step hardly moves.

use std::collections::{BTreeSet, HashMap};

use super::Graph;

pub const BOX_WIDTH: i32 = 184;
pub const BOX_HEIGHT: i32 = 46;
const COLUMN_GAP: i32 = 16;
const LAYER_GAP: i32 = 28;

pub type Point = (i32, i32);

pub struct Layout {
    pub width: i32,
    pub height: i32,
    /// The top left corner of each vertex's box.
    pub boxes: Vec<Point>,
    /// The pieces of the edges, each from its upper end to its lower one.
    pub lines: Vec<(Point, Point)>,
}

/// A box, or the place where the edges from one box pass through a layer.
#[derive(Default)]
struct Slot {
    layer: usize,
    width: i32,
    centre: i32,
    above: BTreeSet<usize>,
    below: BTreeSet<usize>,
}

impl Graph<'_> {
    pub fn layout(&self) -> Layout {
        let mut slots = self.slots();
        let mut layers = vec![Vec::new(); slots.iter().map(|slot| slot.layer + 1).max().unwrap_or(0)];
        slots.iter().enumerate().for_each(|(at, slot)| layers[slot.layer].push(at));
        layers.iter_mut().for_each(|layer| place(layer, &mut slots, |slot| &slot.above));
        layers.iter_mut().rev().for_each(|layer| place(layer, &mut slots, |slot| &slot.below));
        layers.iter_mut().for_each(|layer| place(layer, &mut slots, |slot| &slot.above));

        let left = slots.iter().map(|slot| slot.centre - slot.width / 2).min().unwrap_or(0) - COLUMN_GAP;
        let right = slots.iter().map(|slot| slot.centre + slot.width / 2).max().unwrap_or(0) + COLUMN_GAP;
        let y = |layer: usize| COLUMN_GAP + layer as i32 * (BOX_HEIGHT + LAYER_GAP);
        let top = |slot: &Slot| (slot.centre - left, y(slot.layer));
        let bottom = |slot: &Slot| (slot.centre - left, y(slot.layer) + BOX_HEIGHT);
        let (boxes, passages) = slots.split_at(self.vertices.len());
        let between =
            slots.iter().flat_map(|slot| slot.below.iter().map(|next| (bottom(slot), top(&slots[*next]))));
        Layout {
            width: right - left,
            height: y(layers.len()) - LAYER_GAP + COLUMN_GAP,
            boxes: boxes.iter().map(top).map(|(x, y)| (x - BOX_WIDTH / 2, y)).collect(),
            lines: between.chain(passages.iter().map(|slot| (top(slot), bottom(slot)))).collect(),
        }
    }

    /// The vertices' slots come first. The edges are in the order of their ends, so one pass finds the layers.
    fn slots(&self) -> Vec<Slot> {
        let mut slots: Vec<_> =
            self.vertices.iter().map(|_| Slot { width: BOX_WIDTH, ..Slot::default() }).collect();
        for &(from, to) in &self.edges {
            slots[to].layer = slots[to].layer.max(slots[from].layer + 1);
        }
        let mut passages = HashMap::new();
        for &(from, to) in &self.edges {
            let mut path = vec![from];
            for layer in slots[from].layer + 1..slots[to].layer {
                path.push(*passages.entry((from, layer)).or_insert_with(|| {
                    slots.push(Slot { layer, ..Slot::default() });
                    slots.len() - 1
                }));
            }
            path.push(to);
            for pair in path.windows(2) {
                slots[pair[0]].below.insert(pair[1]);
                slots[pair[1]].above.insert(pair[0]);
            }
        }
        slots
    }
}

/// Puts each of a layer's slots as near to the middle of its neighbours as the others let it be.
fn place(layer: &mut [usize], slots: &mut [Slot], neighbours: fn(&Slot) -> &BTreeSet<usize>) {
    let wanted = |at: usize| {
        let sum: i32 = neighbours(&slots[at]).iter().map(|other| slots[*other].centre).sum();
        sum.checked_div(neighbours(&slots[at]).len() as i32).unwrap_or(slots[at].centre)
    };
    layer.sort_by_cached_key(|at| wanted(*at));
    // Packed tightly, each slot would be at its offset. Slots that push each other form a run, which moves by the mean
    // of what they want. A run is the sum of those shifts and their count.
    let (mut offsets, mut runs, mut end) = (Vec::new(), Vec::<(i32, i32)>::new(), 0);
    for &at in &*layer {
        let offset = end + slots[at].width / 2;
        let mut run = (wanted(at) - offset, 1);
        while let Some(last) = runs.pop_if(|last| last.0 / last.1 > run.0 / run.1) {
            run = (last.0 + run.0, last.1 + run.1);
        }
        runs.push(run);
        offsets.push(offset);
        end += slots[at].width + COLUMN_GAP;
    }
    let shifts = runs.into_iter().flat_map(|(sum, count)| (0..count).map(move |_| sum / count));
    for ((at, offset), shift) in layer.iter().zip(offsets).zip(shifts) {
        slots[*at].centre = offset + shift;
    }
}

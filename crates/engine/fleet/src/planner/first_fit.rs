//! Quick packing, bulkiest tasks first. It settles the easy problems and finishes the others.

use super::{
    model::{Model, copies, occupy},
    packing::{Packing, Pattern, Rest},
};

/// Fills the free rooms, smallest first, so that whole idle machines are the last to be used.
pub(super) fn fill_rooms(model: &Model, packing: &mut Packing) {
    for bin in model.rooms() {
        if packing.rest.is_done() {
            return;
        }
        fill_bin(model, packing, bin);
    }
}

/// Places every task that can still be placed: in gaps, in free rooms, and on new machines.
pub(super) fn finish(model: &Model, packing: &mut Packing) {
    fill_gaps(model, packing);
    fill_rooms(model, packing);
    for bin in model.offerings() {
        fill_bin(model, packing, bin);
    }
}

fn fill_bin(model: &Model, packing: &mut Packing, bin: usize) {
    while packing.rest.stock(model, bin) > 0 {
        let pattern = topped_up(model, &packing.rest, Pattern { bin, tasks: Vec::new() });
        if pattern.tasks.is_empty() {
            return;
        }
        packing.add_all(model, pattern);
    }
}

fn fill_gaps(model: &Model, packing: &mut Packing) {
    for index in (0..packing.machines.len()).rev() {
        let (pattern, mut count) = packing.machines[index].clone();
        while count > 0 && !packing.rest.is_done() {
            let fuller = topped_up(model, &packing.rest, pattern.clone());
            let had = |shape| pattern.tasks.iter().find(|it| it.0 == shape).map_or(0, |it| it.1);
            let repeats = fuller.tasks.iter().filter_map(|&(shape, each)| {
                packing.rest.tasks[shape].checked_div(each - had(shape))
            });
            let Some(moved) = repeats.min().map(|repeats| repeats.min(count)) else { break };
            packing.remove(model, index, moved);
            packing.add(model, fuller, moved);
            count -= moved;
        }
    }
}

/// The pattern with as many waiting tasks added as fit.
pub(super) fn topped_up(model: &Model, rest: &Rest, mut pattern: Pattern) -> Pattern {
    let mut gap = pattern.gap(model);
    for (shape, &waiting) in rest.tasks.iter().enumerate().filter(|(_, waiting)| **waiting > 0) {
        let need = &model.shapes[shape].need;
        let count = copies(need, &gap).min(waiting);
        if count > 0 {
            occupy(&mut gap, need, count);
            pattern.add(shape, count);
        }
    }
    pattern
}

//! The plain savings that rounding leaves behind. The main function is [`tidy`].

use super::{
    first_fit,
    model::{Model, fits},
    packing::{Packing, Pattern},
    steps::Steps,
};

/// Moves each load to the cheapest bin that holds it, and then places whatever still can be.
pub(super) fn tidy(model: &Model, packing: &mut Packing, steps: &mut Steps) {
    for index in (0..packing.machines.len()).rev() {
        let (Pattern { bin, .. }, count) = packing.machines[index];
        if model.rooms().contains(&bin) {
            continue;
        }
        steps.spend(100 + 3 * bin);
        let gap = packing.machines[index].0.gap(model);
        let load: Vec<_> =
            model.bins[bin].space.iter().zip(gap).map(|(all, gap)| all - gap).collect();
        let holds = |&other: &usize| fits(&load, &model.bins[other].space);
        let mut cheaper = (0..bin).filter(holds).peekable();
        if cheaper.peek().is_none() {
            continue;
        }
        let Pattern { tasks, .. } = packing.remove(model, index, count);
        let mut left = count;
        for other in cheaper.chain([bin]) {
            let moved = packing.rest.stock(model, other).min(left);
            if moved > 0 {
                packing.add(model, Pattern { bin: other, tasks: tasks.clone() }, moved);
                left -= moved;
            }
        }
    }
    if !packing.rest.is_done() {
        steps.spend((packing.machines.len() + model.bins.len()) * (50 + 4 * model.shapes.len()));
        first_fit::finish(model, packing);
    }
}

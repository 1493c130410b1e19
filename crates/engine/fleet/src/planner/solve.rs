//! The order in which the methods are tried. The main function is [`solve`].
#![allow(dead_code)]

use super::{first_fit, model::Model, packing::Packing};

pub(super) fn solve(model: &Model) -> Packing {
    let mut packing = Packing::new(model.whole.clone());
    first_fit::finish(model, &mut packing);
    let _ = packing.cost(model);
    packing
}

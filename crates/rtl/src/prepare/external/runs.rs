//! Finds the loops over which a group of loads goes through memory in order, so that bursts can serve it.

use alluvion_ir::{Affine, Binary, Builder, Predicate, Scalar, Value};

use super::groups::Group;
use super::tree::Tree;

/// Loops in which the group happens in every trip, never goes back, and leaves no word out.
#[derive(Clone)]
pub struct Run {
    /// Outermost first. All but that one have constant bounds.
    pub loops: Vec<usize>,
    /// The fewest and the most bytes by which it moves from one trip to the next.
    pub least_step: i64,
    pub most_step: i64,
    /// The same in the innermost loop.
    pub step: i64,
}

impl Run {
    /// The longest within `scope`.
    pub fn find(tree: &Tree, group: &Group, scope: usize, word_bytes: i64) -> Option<Self> {
        let (mut run, mut travel) = (None::<Self>, 0);
        for outer in tree.ancestry(group.leader()).skip(1).take_while(|outer| *outer >= scope) {
            let Some(counted) = tree.counted(outer).filter(|_| !tree.jumps.contains_key(&outer)) else {
                break;
            };
            let is_counter = |value: Value| {
                let mut loops = run.iter().flat_map(|run| &run.loops).chain([&outer]);
                loops.any(|each| tree.counted(*each).is_some_and(|counted| counted.counter == value))
            };
            let is_steady =
                !group.start.uses_any(|value| tree.is_defined_in(value, outer) && !is_counter(value));
            let stride =
                group.start.coefficient(counted.counter).and_then(|each| each.checked_mul(counted.step));
            let Some(stride) = stride.filter(|stride| is_steady && *stride < 1 << 40) else { break };
            let step = stride - travel;
            if !(0..=group.bytes + word_bytes - group.slot.min(word_bytes)).contains(&step)
                || step > word_bytes && group.words(word_bytes) == 1
            {
                break;
            }
            let longer =
                run.get_or_insert(Self { loops: Vec::new(), least_step: step, most_step: step, step });
            longer.loops.insert(0, outer);
            (longer.least_step, longer.most_step) = (longer.least_step.min(step), longer.most_step.max(step));
            let trips = counted.constant_bounds().and(counted.trip_count()).filter(|trips| *trips > 0);
            match trips.and_then(|trips| stride.checked_mul(trips as i64 - 1)?.checked_add(travel)) {
                Some(further) => travel = further,
                None => break,
            }
        }
        run
    }

    pub fn outermost(&self) -> usize {
        self.loops[0]
    }

    /// What its ends are computed from.
    pub fn inputs(&self, tree: &Tree, group: &Group) -> Vec<Value> {
        let mut inputs = tree.operation(self.outermost()).operands().to_vec();
        group.start.for_each_value(&mut |value| inputs.push(value));
        inputs.retain(|value| !tree.is_defined_in(*value, self.outermost()));
        inputs
    }

    /// Whether it has any trip, and where the group starts in the first and in the last.
    pub fn ends(&self, builder: &mut Builder, tree: &Tree, group: &Group) -> (Value, [Affine; 2]) {
        let (mut ends, mut has_trips) =
            ([group.start.clone(), group.start.clone()], builder.constant(Scalar::BOOL, 1));
        for counted in self.loops.iter().filter_map(|node| tree.counted(*node)) {
            let mut bound = |operator, bounds: &[Affine]| match bounds {
                [only] => only.clone(),
                _ => builder.extreme(operator, bounds).into(),
            };
            let (first, end) =
                (bound(Binary::Maximum, &counted.lower), bound(Binary::Minimum, &counted.upper));
            let enters = builder.compare_affine(Predicate::Less, first.clone(), end.clone());
            has_trips = builder.binary(Binary::And, has_trips, enters);
            let last = (end - first.clone() - 1).floor_divide(counted.step) * counted.step + first.clone();
            ends = [ends[0].substitute(counted.counter, &first), ends[1].substitute(counted.counter, &last)];
        }
        (has_trips, ends)
    }
}

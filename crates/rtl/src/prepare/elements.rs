//! Gives an element one load and one store in each trip of a pipeline, where several branches use it. Lanes at the
//! edge of a tile and the statements of a first trip would otherwise each take a port.
//!
//! ```text
//! if k == 0: C[j] = 0              c = C[j]
//! C[j] += x                 ->     if k == 0: c = 0
//!                                  c += x
//!                                  C[j] = c
//! ```

use std::mem;

use alluvion_ir::analysis::{Guards, Ranges, defined_values, jumps_out};
use alluvion_ir::storage::{Placements, placements};
use alluvion_ir::{
    Affine, ArrayType, Block, Builder, Function, Key, Kind, Operation, Scalar, Value, contains, walk_mut,
};
use alluvion_transform::loops::{declaration, element_mut, element_of, push_guarded};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::banks::is_memory;
use crate::prepared::UNDEFINED;

type Element = (Value, Vec<Affine>);

/// For each block on the way to an operation: the position in it, and which of that operation's blocks comes next.
type Way = Vec<(usize, usize)>;

/// A load or a store.
#[derive(Default)]
struct Use {
    way: Way,
    /// The conditions around it, each with the branch that it is in.
    guard: Vec<(Value, usize)>,
    writes: bool,
}

/// An element that is held in a variable while some operations of one block run.
struct Held {
    variable: Value,
    /// Whether it is stored back, and the flag that says so if only some branches write it.
    is_written: bool,
    flag: Option<Value>,
}

/// By the way to an operation, the elements that are loaded before it and those that are stored after it.
type Places = FxHashMap<Way, [Vec<usize>; 2]>;

struct Merger {
    guards: Guards,
    ranges: Ranges,
    placements: Placements,
}

pub fn merge_elements(function: &mut Function) {
    let is_wanted = |operation: &Operation| {
        let is_plain = |each: &Operation| {
            each.is_pure()
                || element_of(each).is_some()
                || matches!(each.kind, Kind::If { .. } | Kind::Allocate { .. } | Kind::Directive { .. })
        };
        let body = operation
            .as_loop()
            .filter(|_| operation.attributes.has(Key::PIPELINE))
            .map(|counted| &counted.body);
        body.is_some_and(|body| {
            !jumps_out(body)
                && !contains(body, |each| !is_plain(each))
                && body.iter().any(|each| matches!(each.kind, Kind::If { .. }))
        })
    };
    if !contains(&function.body, is_wanted) {
        return;
    }
    let merger = Merger {
        guards: Guards::new(function),
        ranges: Ranges::new(function),
        placements: placements(function),
    };
    function.rebuild(|builder, mut body| {
        walk_mut(&mut body, &mut |operation| {
            if is_wanted(operation) {
                builder.span = operation.span.clone();
                merger.merge(builder, &mut operation.as_loop_mut().expect("it is a loop").body);
            }
        });
        builder.block = body;
    });
}

/// Whether the lowering would give these uses of an element more than a read and a write.
fn wastes_ports(uses: &[Use]) -> bool {
    let is_fresh = |position: &usize| {
        let own = &uses[*position];
        let covers_it = |earlier: &Use| earlier.guard.iter().all(|condition| own.guard.contains(condition));
        !own.writes && !uses[..*position].iter().any(covers_it)
    };
    let has_store = |part: &[Use]| part.iter().any(|each| each.writes);
    match Vec::from_iter((0..uses.len()).filter(is_fresh).take(2))[..] {
        [] => false,
        [only] => has_store(&uses[..only]) && has_store(&uses[only..]),
        _ => true,
    }
}

impl Merger {
    fn element(&self, operation: &Operation) -> Option<Element> {
        element_of(operation)
            .map(|(array, indices)| (array, indices.iter().map(|index| self.guards.expand(index)).collect()))
    }

    /// `place` is that of the block.
    fn find_uses(&self, block: &[Operation], place: &mut Use, found: &mut IndexMap<Element, Vec<Use>>) {
        for (position, operation) in block.iter().enumerate() {
            if let Some(element) = self.element(operation) {
                let (way, guard) = ([&place.way[..], &[(position, 0)]].concat(), place.guard.clone());
                let writes = matches!(operation.kind, Kind::Store { .. });
                found.entry(element).or_default().push(Use { way, guard, writes });
            } else if let Kind::If { condition, then, otherwise } = &operation.kind {
                for (which, inner) in [then, otherwise].into_iter().enumerate() {
                    place.way.push((position, which));
                    place.guard.push((*condition, which));
                    self.find_uses(inner, place, found);
                    place.way.pop();
                    place.guard.pop();
                }
            }
        }
    }

    fn merge(&self, builder: &mut Builder, body: &mut Block) {
        let (mut found, own) = (IndexMap::new(), defined_values(body));
        self.find_uses(body, &mut Use::default(), &mut found);
        // Elements of a written array are known to be apart only if their subscripts differ in nothing but constants.
        let mut arrays = FxHashMap::<Value, (&[Affine], bool, bool)>::default();
        for ((array, indices), uses) in &found {
            let (first, is_written, is_mixed) = arrays.entry(*array).or_insert((indices, false, false));
            *is_written |= uses.iter().any(|each| each.writes);
            *is_mixed |= !first.iter().map(Affine::terms).eq(indices.iter().map(Affine::terms));
        }
        let (mut held, mut places) = (IndexMap::new(), Places::default());
        for (element @ (array, indices), uses) in &found {
            let ((_, is_written, is_mixed), array_type) = (arrays[array], builder.values.array(*array));
            if is_written && is_mixed
                || own.contains(array)
                || array_type.is_dynamic()
                || !is_memory(&self.placements, *array, array_type)
                || self.placements.get(array).is_some_and(|placement| {
                    placement.is_contended || placement.origins.iter().any(Option::is_some)
                })
                || indices.iter().any(|index| index.uses_any(|value| own.contains(&value)))
                || !wastes_ports(uses)
            {
                continue;
            }
            // It is held within the innermost block that has all its uses.
            let (first, last) = (&uses[0].way, &uses[uses.len() - 1].way);
            let depth =
                first[..first.len() - 1].iter().zip(last).take_while(|(left, right)| left == right).count();
            for (side, way) in [first, last].into_iter().enumerate() {
                places.entry([&way[..depth], &[(way[depth].0, 0)]].concat()).or_default()[side]
                    .push(held.len());
            }
            let mut stores = uses.iter().filter(|each| each.writes).peekable();
            let is_written = stores.peek().is_some();
            let needs_flag = is_written && !stores.any(|each| each.way.len() == depth + 1);
            let [variable, flag] = [builder.scalar(*array), Scalar::BOOL]
                .map(|scalar| builder.values.add(ArrayType::new(scalar, [])));
            held.insert(element.clone(), Held { variable, is_written, flag: needs_flag.then_some(flag) });
        }
        if !held.is_empty() {
            *body = self.rewrite(builder, mem::take(body), &mut Way::new(), &held, &places);
        }
    }

    fn rewrite(
        &self,
        builder: &mut Builder,
        block: Block,
        way: &mut Way,
        held: &IndexMap<Element, Held>,
        places: &Places,
    ) -> Block {
        builder.nested(|builder| {
            for (position, mut operation) in block.into_iter().enumerate() {
                let [loaded, stored] =
                    places.get(&[&way[..], &[(position, 0)]].concat()).cloned().unwrap_or_default();
                builder.span = operation.span.clone();
                for (element, own) in loaded.into_iter().filter_map(|number| held.get_index(number)) {
                    self.load(builder, element, own);
                }
                let own = self.element(&operation).and_then(|element| held.get(&element));
                if let Some((own, (array, indices))) = own.zip(element_mut(&mut operation)) {
                    (*array, *indices) = (own.variable, Vec::new());
                }
                for (which, inner) in operation.blocks_mut().enumerate() {
                    way.push((position, which));
                    *inner = self.rewrite(builder, mem::take(inner), way, held, places);
                    way.pop();
                }
                let flag =
                    own.filter(|_| matches!(operation.kind, Kind::Store { .. })).and_then(|own| own.flag);
                builder.push(operation);
                if let Some(flag) = flag {
                    builder.set(flag, 1);
                }
                for (element, own) in stored.into_iter().filter_map(|number| held.get_index(number)) {
                    store(builder, element, own);
                }
            }
        })
    }

    /// The load may now run where none of the old ones did, so it keeps within the array.
    fn load(&self, builder: &mut Builder, (array, indices): &Element, held: &Held) {
        if let Some(flag) = held.flag {
            builder.push(Operation::new(Kind::Allocate { zeroed: true }, &[flag], &builder.span));
        }
        let axes = indices.iter().zip(&builder.values.array(*array).shape);
        let margins = axes.flat_map(|(index, extent)| [index.clone(), -index.clone() + (*extent as i64 - 1)]);
        let doubtful =
            Vec::from_iter(margins.filter(|margin| !self.ranges.of_affine(margin).is_non_negative()));
        let mut declared = declaration(held.variable, &builder.span);
        declared.attributes.set(UNDEFINED, ());
        builder.push(declared);
        let fetch = builder.nested(|builder| {
            let element = builder.load(*array, indices.clone());
            builder.store(element, held.variable, Vec::new());
        });
        push_guarded(builder, &doubtful, fetch);
    }
}

fn store(builder: &mut Builder, (array, indices): &Element, held: &Held) {
    let write = |builder: &mut Builder| {
        let element = builder.load(held.variable, Vec::new());
        builder.store(element, *array, indices.clone());
    };
    match held.flag {
        Some(flag) => {
            let is_set = builder.load(flag, Vec::new());
            builder.if_then(is_set, write);
        }
        None if held.is_written => write(builder),
        None => {}
    }
}

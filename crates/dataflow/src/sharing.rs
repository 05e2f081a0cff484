//! Processes may share an array that they only read, or whose elements they divide.
//! What cannot be decided before the run is checked during it.
//!
//! ```text
//! A[k] = x    # in process p    =>    check(marks[k] is untouched or p's); marks[k] = -p
//!                                     A[k] = x
//! ```

use std::mem;

use alluvion_ir::analysis::Effects;
use alluvion_ir::{
    Affine, ArrayType, Binary, Builder, Diagnostic, FaultKind, Function, Key, Kind, Module, Predicate,
    Scalar, Span, Value, subscripts_at,
};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::network::Networks;
use crate::region::launches;
use crate::survey::{Estimate, Footprint, for_each_position};

/// Elements that may be marked before the question is left to the run.
const EFFORT: usize = 1 << 26;
const HELP: &str = "give each kernel its own elements, or pass the values through a stream";

/// The arrays that go to several processes, of which one writes.
pub fn shared_arrays(region: &Function, effects: &Effects) -> Vec<Value> {
    let mut users = IndexMap::<Value, (usize, bool)>::new();
    for (call, ..) in launches(region).filter(|(call, ..)| !call.attributes.has(Key::MEMORY_CLIENT)) {
        effects.for_each_array(call, &region.values, &mut |array, usage| {
            let (count, written) = users.entry(array).or_default();
            *count += usize::from(usage.read || usage.written);
            *written |= usage.written;
        });
    }
    users.into_iter().filter(|(_, (count, written))| *count > 1 && *written).map(|(array, _)| array).collect()
}

/// For each element, the first claim of each kind (from 1): possible or certain, to touch or to write.
type Marks = Vec<[[u32; 2]; 2]>;

#[derive(Default)]
pub struct Claims<'module> {
    claims: Vec<(usize, &'module Span)>,
    arrays: IndexMap<Value, (Marks, bool)>,
    effort: usize,
}

impl<'module> Claims<'module> {
    /// Processes must come in order, so that an element's first claim is another's if any is.
    pub fn add(
        &mut self,
        region: &Function,
        processes: &[String],
        process: usize,
        footprint: Footprint<'module>,
    ) -> Result<(), Diagnostic> {
        let Footprint { array, writes, subscripts, certain, span } = footprint;
        let array_type = region.values.array(array);
        let (marks, unproven) = self.arrays.entry(array).or_default();
        if array_type.is_dynamic() || array_type.count() > EFFORT / 4 || self.effort > EFFORT {
            *unproven = true;
            return Ok(());
        }
        if *unproven && !certain {
            return Ok(());
        }
        if marks.is_empty() {
            *marks = vec![[[0; 2]; 2]; array_type.count()];
        }
        self.claims.push((process, span));
        let (claim, mut race) = (self.claims.len() as u32, None);
        let whole = || vec![Estimate::any(Scalar::Index, 0); array_type.shape.len()];
        for_each_position(&subscripts.unwrap_or_else(whole), &array_type.shape, 0, &mut |position| {
            self.effort += 1;
            for (sure, marks) in marks[position].iter_mut().enumerate().take(1 + usize::from(certain)) {
                let rival = marks[usize::from(!writes)] as usize;
                if rival != 0 && self.claims[rival - 1].0 != process {
                    *unproven = true;
                    race = race.or((sure == 1).then_some((position, self.claims[rival - 1])));
                }
                marks
                    .iter_mut()
                    .take(1 + usize::from(writes))
                    .filter(|mark| **mark == 0)
                    .for_each(|mark| *mark = claim);
            }
        });
        let Some((position, (rival, place))) = race else { return Ok(()) };
        let element =
            format!("{}{:?}", region.values.name(array), subscripts_at(position, &array_type.shape));
        let (first, second) = (&processes[rival], &processes[process]);
        let problem = format!("`{first}` and `{second}` race: both use `{element}`, and one writes it");
        Err(Diagnostic::new("race", problem, span).note(place, format!("`{first}` uses it here")).help(HELP))
    }

    pub fn unproven(self) -> Vec<Value> {
        self.arrays.into_iter().filter(|(_, (_, unproven))| *unproven).map(|(array, _)| array).collect()
    }
}

/// Makes every use of an array whose sharing is unproven check that no other process got there first.
///
/// Each element has a mark: 0 if untouched, `p` if only process `p` has read it, `-p` if that
/// process has written it, and `MANY` if several have read it.
pub fn guard_shared_arrays(module: &mut Module, networks: &Networks) -> Result<(), Diagnostic> {
    // Inner regions come first, so that the copies made for outer ones keep their checks.
    for network in networks.values() {
        for &array in &network.unproven {
            let mut region = mem::take(&mut module.functions[&network.name]);
            let (array_type, name) =
                (region.values.array(array).clone(), region.values.name(array).to_owned());
            if array_type.is_dynamic() {
                let problem = format!("kernels can only write parts of `{name}` if its size is known");
                return Err(Diagnostic::new("race", problem, &region.span).help(HELP));
            }
            let marks_type = ArrayType::new(Scalar::INT32, array_type.shape);
            let mut guard = Guard { module, marks_type, name, copies: FxHashMap::default() };
            region.rebuild(|builder, body| {
                let marks = builder.allocate(guard.marks_type.clone(), None);
                let identities: Vec<_> = (1..=network.processes.len())
                    .map(|number| builder.constant(Scalar::INT32, number))
                    .collect();
                let mut identities = identities.into_iter();
                for mut operation in body {
                    if let Kind::Call { callee, arguments } = &mut operation.kind {
                        guard.pass(
                            callee,
                            arguments,
                            &[array],
                            [marks, identities.next().expect("one for each call")],
                        );
                    }
                    builder.push(operation);
                }
            });
            module.functions[&network.name] = region;
        }
    }
    Ok(())
}

const MANY: i32 = i32::MAX;

struct Guard<'module> {
    module: &'module mut Module,
    marks_type: ArrayType,
    name: String,
    copies: FxHashMap<(String, Vec<usize>), String>,
}

impl Guard<'_> {
    /// If a call passes one of `arrays`, makes it call a checking copy with the marks and the process's number.
    fn pass(&mut self, callee: &mut String, arguments: &mut Vec<Value>, arrays: &[Value], extra: [Value; 2]) {
        let positions: Vec<_> =
            (0..arguments.len()).filter(|position| arrays.contains(&arguments[*position])).collect();
        if positions.is_empty() {
            return;
        }
        arguments.extend(extra);
        let key = (callee.clone(), positions);
        if !self.copies.contains_key(&key) {
            let copy = self.checking_copy(callee, &key.1);
            self.copies.insert(key.clone(), copy);
        }
        callee.clone_from(&self.copies[&key]);
    }

    fn checking_copy(&mut self, original: &str, positions: &[usize]) -> String {
        let mut function = self.module.functions[original].clone();
        let arrays: Vec<_> = positions.iter().map(|position| function.parameters[*position]).collect();
        let extra = [function.values.add(self.marks_type.clone()), function.values.add(Scalar::INT32)];
        function.parameters.extend(extra);
        // A copy of a region runs the same network.
        if crate::is_region(&function) && !function.attributes.has(Key::COPY_OF) {
            function.attributes.set(Key::COPY_OF, original);
        }
        function.rewrite(|builder, mut operation| {
            let whole = operation.operands().iter().any(|operand| arrays.contains(operand));
            match &mut operation.kind {
                Kind::Call { callee, arguments } => self.pass(callee, arguments, &arrays, extra),
                Kind::Load { indices, .. } if whole => self.check(builder, extra, indices.clone(), false),
                Kind::Store { indices, .. } if whole => self.check(builder, extra, indices.clone(), true),
                Kind::Stream { .. } | Kind::Return(_) if whole => builder
                    .for_each_position(&self.marks_type.shape, |builder, position| {
                        self.check(builder, extra, position, false)
                    }),
                _ => {}
            }
            builder.push(operation);
        });
        function.values[extra[0]].name = Some(self.name.clone());
        function.name = self.module.unused_name(&format!("{original}_checked"));
        let name = function.name.clone();
        self.module.add_callee(function);
        name
    }

    fn check(&self, builder: &mut Builder, [marks, process]: [Value; 2], indices: Vec<Affine>, writes: bool) {
        let (mark, zero) = (builder.load(marks, indices.clone()), builder.constant(Scalar::INT32, 0));
        let writer = builder.binary(Binary::Subtract, zero, process);
        let [fresh, read, written] =
            [zero, process, writer].map(|known| builder.compare(Predicate::Equal, mark, known));
        let own = builder.binary(Binary::Or, fresh, read);
        let (harmless, next) = if writes {
            (own, writer)
        } else {
            let many = builder.constant(Scalar::INT32, MANY);
            let shared = builder.select(written, writer, many);
            (builder.compare(Predicate::GreaterEqual, mark, zero), builder.select(own, process, shared))
        };
        let allowed = builder.binary(Binary::Or, harmless, written);
        let details: Vec<_> = indices.iter().map(|index| builder.apply(index.clone())).collect();
        let element = format!("{}[{}]", self.name, vec!["{}"; indices.len()].join(", "));
        builder.check(
            allowed,
            FaultKind::Race,
            &format!("two kernels race: both use `{element}`, and one writes it"),
            &details,
        );
        builder.store(next, marks, indices);
    }
}

//! Gives a function on-chip copies of its arrays, filled and emptied by functions of their own.

use std::mem;

use alluvion_ir::analysis::{Effects, Interval, Ranges, Usage, jumps_out};
use alluvion_ir::{
    Affine, ArrayType, Block, Builder, Function, Key, Kind, Module, Operation, Scalar, Span, Type, Value,
    ValueData, text, walk_blocks_mut,
};
use indexmap::IndexMap;

use crate::loops::{Extent, build, counting, overwrites, substitute_all};
use crate::schedule::{Result, names, refusal};

const MAX_LOOPS: usize = 16;

/// For each function and parameter: `in`, `out`, `both`, `scalar`, or `func` for an array that is not used.
pub fn argument_directions(module: &Module) -> IndexMap<String, Vec<&'static str>> {
    let effects = Effects::new(module);
    let directions = |function: &Function| {
        let direction = |(parameter, usage): (&Value, &Usage)| match (usage.read, usage.written) {
            _ if !function.values.is_array(*parameter) => "scalar",
            (true, true) => "both",
            (true, false) => "in",
            (false, true) => "out",
            (false, false) => "func",
        };
        function.parameters.iter().zip(&effects.of(&function.name).parameters).map(direction).collect()
    };
    module.functions.values().map(|function| (function.name.clone(), directions(function))).collect()
}

/// The loops that move one array. The default is every element, in row-major order.
#[derive(Clone)]
pub struct Movement {
    pub extents: Vec<usize>,
    /// What is read and what is written: subscripts in `d0`, `d1`..., or one row-major position.
    pub subscripts: [Option<String>; 2],
}

impl Movement {
    fn reversed(&self) -> Self {
        let [source, target] = self.subscripts.clone();
        Self { extents: self.extents.clone(), subscripts: [target, source] }
    }
}

/// Makes the top function work on buffers `buf0`, `buf1`... With `flatten`, its arrays have one
/// dimension. Gives the names of the buffers that are loaded, and of those that are stored.
///
/// `movements` is for the parameters and then the results. That of a parameter which the function
/// reads describes its loading, and any other describes storing; the way back is the reverse.
pub fn buffer_arguments(
    module: &mut Module,
    name: &str,
    flatten: bool,
    movements: &[Option<Movement>],
) -> Result<[Vec<String>; 2]> {
    buffer_chosen_arguments(module, name, flatten, movements, &|_| true)
}

/// The same for only some of the parameters and results, by position. The others are used in place.
pub fn buffer_chosen_arguments(
    module: &mut Module,
    name: &str,
    flatten: bool,
    movements: &[Option<Movement>],
    is_chosen: &dyn Fn(usize) -> bool,
) -> Result<[Vec<String>; 2]> {
    let function = names::function(module, name)?;
    if name != module.top().name {
        return Err(refusal(
            format!("only the top function has buffers for its arguments, and `{name}` is not it"),
            &function.span,
        ));
    }
    let ports =
        function.parameters.iter().map(|parameter| &function.values[*parameter]).chain(&function.results);
    let is_movable = |port: &ValueData| matches!(&port.value_type, Type::Array(array) if !array.is_dynamic());
    let movable: Vec<_> = ports.map(is_movable).collect();
    let is_misplaced =
        |position: &usize| movements[*position].is_some() && movable.get(*position) != Some(&true);
    if let Some(position) = (0..movements.len()).find(is_misplaced) {
        let problem =
            format!("mapping {position} is not for an argument or a result that is an array of fixed size");
        return Err(refusal(problem, &function.span));
    }
    let movement_of = |position: usize| movements.get(position).cloned().flatten();
    let usages = Effects::new(module).of(name).parameters.clone();
    let mut function = function.clone();
    let span = function.span.clone();
    let outside = |array: &ArrayType| {
        if flatten { ArrayType::new(array.element, [array.count()]) } else { array.clone() }
    };
    let (mut entry, mut stores, mut loaded, mut stored) = (Block::new(), Vec::new(), Vec::new(), Vec::new());
    for (position, usage) in usages.into_iter().enumerate() {
        let parameter = function.parameters[position];
        if !movable[position] || !is_chosen(position) {
            continue;
        }
        let (inside, buffer_name) = (function.values.array(parameter).clone(), format!("buf{position}"));
        let whole = Extent::whole(&inside);
        // An output that is written only in part must keep the rest.
        let needs_contents = (usage.read || usage.written)
            && !(is_straight(&function) && overwrites(&function.body, parameter, &whole));
        function.values[parameter].value_type = outside(&inside).into();
        let given = movement_of(position);
        let reversed = given.as_ref().map(Movement::reversed);
        let (inward, outward) = if usage.read { (given, reversed) } else { (reversed, given) };
        let mut mover = |wanted: bool, name: &str, types, movement| {
            wanted
                .then(|| add_mover(module, &format!("{name}{position}"), types, movement, &span))
                .transpose()
        };
        let port = outside(&inside);
        let loader = mover(needs_contents, "load_buf", [&port, &inside], inward)?;
        let storer = mover(usage.written, "store_res", [&inside, &port], outward)?;
        entry.extend(build(&mut function.values, &span, |builder| {
            let buffer = builder.allocate(inside.clone(), Some(&buffer_name));
            substitute_all(&mut function.body, &[(parameter, buffer)].into_iter().collect());
            if let Some(callee) = loader {
                builder.effect(Kind::Call { callee, arguments: vec![parameter, buffer] });
                loaded.push(buffer_name.clone());
            }
            if let Some(callee) = storer {
                stores.push(Kind::Call { callee, arguments: vec![buffer, parameter] });
                stored.push(buffer_name);
            }
        }));
    }
    let mut results = Vec::new();
    for (index, result) in function.results.iter_mut().enumerate() {
        let Type::Array(inside) = result.value_type.clone() else { continue };
        let position = function.parameters.len() + index;
        if !is_chosen(position) {
            continue;
        }
        let callee = add_mover(
            module,
            &format!("store_res{position}"),
            [&inside, &outside(&inside)],
            movement_of(position),
            &span,
        )?;
        result.value_type = outside(&inside).into();
        entry.extend(build(&mut function.values, &span, |builder| {
            results.push((index, callee, builder.allocate(outside(&inside), Some(&format!("res{position}")))))
        }));
    }
    walk_blocks_mut(&mut function.body, &mut |block| {
        let Some(mut exit) = block.pop_if(|last| matches!(last.kind, Kind::Return(_))) else { return };
        let Kind::Return(returned) = &mut exit.kind else { return };
        let mut calls = stores.clone();
        for (index, callee, outgoing) in &results {
            let buffer = mem::replace(&mut returned[*index], *outgoing);
            stored.extend(function.values[buffer].name.clone());
            calls.push(Kind::Call { callee: callee.clone(), arguments: vec![buffer, *outgoing] });
        }
        block.extend(calls.into_iter().map(|call| Operation::new(call, &[], &span)).chain([exit]));
    });
    function.body.splice(0..0, entry);
    *module.top_mut() = function;
    Ok([loaded, stored])
}

fn is_straight(function: &Function) -> bool {
    !jumps_out(&function.body[..function.body.len() - 1])
}

/// The subscripts of `array` for those given, which are its own, `shaped`'s or one row-major position.
fn place(given: Vec<Affine>, array: &ArrayType, shaped: &ArrayType) -> Vec<Affine> {
    if given.len() == array.shape.len() {
        return given;
    }
    if let [position] = &given[..] {
        let axes = array.strides().into_iter().zip(&array.shape);
        return axes
            .map(|(stride, extent)| position.clone().floor_divide(stride as i64).modulo(*extent as i64))
            .collect();
    }
    let terms = given.into_iter().zip(shaped.strides()).map(|(index, stride)| index * stride as i64);
    vec![terms.fold(Affine::default(), |sum, term| sum + term)]
}

/// Adds a function that copies its first argument to its second, one element a cycle.
fn add_mover(
    module: &mut Module,
    name: &str,
    types: [&ArrayType; 2],
    movement: Option<Movement>,
    span: &Span,
) -> Result<String> {
    let mut builder = Builder::default();
    builder.span = span.clone();
    let parameters = [("source", types[0]), ("target", types[1])]
        .map(|(name, array)| builder.values.add_named(array.clone(), name));
    let shaped = if types[0].shape.len() > types[1].shape.len() { types[0] } else { types[1] };
    let Movement { extents, subscripts } =
        movement.unwrap_or_else(|| Movement { extents: shaped.shape.to_vec(), subscripts: [None, None] });
    if extents.len() > MAX_LOOPS.max(shaped.shape.len()) {
        return Err(refusal(format!("a mapping may have {MAX_LOOPS} loops"), span));
    }
    let counters: Vec<_> = (0..extents.len())
        .map(|axis| builder.values.add_named(Scalar::Index, &format!("{name}_l_{axis}")))
        .collect();
    let mut ranges = Ranges::default();
    for (counter, extent) in counters.iter().zip(&extents) {
        ranges.set(*counter, Interval::new(0, extent - 1));
    }
    let side = |side: usize| {
        let given = match &subscripts[side] {
            Some(text) => text::parse_subscripts(text, &counters)?,
            None => counters.iter().copied().map(Affine::from).collect(),
        };
        let bounds = if given.len() == 1 { vec![shaped.count()] } else { shaped.shape.to_vec() };
        let is_inside = |(index, bound): (&Affine, &usize)| ranges.of_affine(index).is_below(*bound);
        if given.len() != bounds.len() || !given.iter().zip(&bounds).all(is_inside) {
            let what = subscripts[side].as_ref().map_or("the counters".into(), |text| format!("`{text}`"));
            let problem =
                format!("in the mapping for `{name}`, {what} over {extents:?} does not fit a `{shaped}`");
            return Err(refusal(problem, span));
        }
        Ok(place(given, types[side], shaped))
    };
    let element = builder.load(parameters[0], side(0)?);
    builder.store(element, parameters[1], side(1)?);
    for (axis, counter) in counters.iter().enumerate().rev() {
        let mut nest = counting(*counter, extents[axis] as i64, mem::take(&mut builder.block), span);
        if axis + 1 == counters.len() {
            nest.attributes.set(Key::PIPELINE, 1);
            nest.attributes.set(Key::REWIND, ());
        }
        if axis == 0 {
            nest.attributes.set(Key::NEST_NAME, format!("S_{name}").as_str());
        }
        builder.push(nest);
    }
    builder.effect(Kind::Return(Vec::new()));
    let name = module.unused_name(name);
    let (body, values, span) = (builder.block, builder.values, span.clone());
    module.add_callee(Function {
        name: name.clone(),
        parameters: parameters.to_vec(),
        body,
        values,
        span,
        ..Function::default()
    });
    Ok(name)
}

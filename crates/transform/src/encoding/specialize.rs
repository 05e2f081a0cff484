//! `specialize-encodings`: resolves every request, from the top function down.
//!
//! A function runs where it is placed, or else where its caller runs. A parameter with a request
//! takes the layouts of that place, and one with none takes its argument's. A function is copied
//! once for each distinct outcome, so devices that resolve alike share a copy.
//!
//! ```text
//! encoding(A, ["any"])    =>    encoding(A, ["layouts", [["tiles", 4, 16]]])
//! ```

use std::mem;
use std::rc::Rc;

use alluvion_ir::analysis::Effects;
use alluvion_ir::encoding::{Encoding, ImageType, Layout};
use alluvion_ir::storage::Partition;
use alluvion_ir::{
    ArrayType, Attribute, Builder, Diagnostic, DirectiveKind, Function, Key, Kind, Module, Operation, Scalar,
};
use alluvion_ir::{Span, Type, Value, ValueData, walk};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::conversions::{Conversions, Layouts};
use super::{
    AffinityAnalysis, LayoutResolver, describe, encoded_arrays, image_type, problem, read_encoding, subject,
};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Leaves the module as it was if it fails.
pub fn specialize(module: &mut Module, analysis: &dyn AffinityAnalysis) -> Result<()> {
    let mut specializer = Specializer {
        source: module,
        analysis,
        effects: Effects::new(module),
        resolvers: FxHashMap::default(),
        visited: FxHashMap::default(),
        variants: FxHashMap::default(),
        functions: IndexMap::new(),
    };
    let top = module.top();
    specializer.variant(
        top,
        top.attributes.get(Key::AFFINITY),
        vec![Layouts::new(); top.parameters.len()],
    )?;
    *module.functions = specializer.functions;
    Ok(())
}

/// One copy of a function, as its callers see it.
struct Variant {
    name: String,
    parameters: Vec<Layouts>,
    results: Vec<Layouts>,
}

/// All that can differ between the copies of a function.
#[derive(Default, PartialEq, Eq, Hash)]
struct Outcome {
    arrays: Vec<(Value, Layouts)>,
    results: Vec<Layouts>,
    callees: Vec<String>,
}

/// A function's name, where it runs, and the layouts of its arguments.
type Use<'module> = (&'module str, Option<&'module Attribute>, Vec<Layouts>);

struct Specializer<'module> {
    source: &'module Module,
    analysis: &'module dyn AffinityAnalysis,
    effects: Effects,
    resolvers: FxHashMap<&'module Attribute, Vec<Box<dyn LayoutResolver>>>,
    visited: FxHashMap<Use<'module>, Rc<Variant>>,
    variants: FxHashMap<(&'module str, Outcome), Rc<Variant>>,
    functions: IndexMap<String, Function>,
}

/// One function in one place.
struct Site<'module> {
    function: &'module Function,
    affinity: Option<&'module Attribute>,
    banks: FxHashMap<Value, Vec<Partition>>,
}

impl<'module> Specializer<'module> {
    fn variant(
        &mut self,
        function: &'module Function,
        affinity: Option<&'module Attribute>,
        arguments: Vec<Layouts>,
    ) -> Result<Rc<Variant>> {
        let used = (function.name.as_str(), affinity, arguments);
        if let Some(known) = self.visited.get(&used) {
            return Ok(known.clone());
        }
        let site = Site { function, affinity, banks: banks(function) };
        let mut conversions = Conversions::default();
        for (parameter, layouts) in function.parameters.iter().zip(&used.2) {
            if function.values.is_array(*parameter) && !function.values.array(*parameter).is_dynamic() {
                conversions.layouts.insert(*parameter, layouts.clone());
            }
        }
        for (array, encoding, span) in encoded_arrays(function)? {
            let (name, array_type) = (function.values.name(array), function.values.array(array));
            let layouts = self.resolve(&site, &encoding, (name, array_type), Some(array), &span)?;
            conversions.layouts.insert(array, layouts);
        }
        let results = self.results(&site)?;
        let calls = self.callees(&site, &mut conversions)?;
        conversions.layouts.retain(|_, layouts| !layouts.is_empty());
        let mut arrays: Vec<_> = conversions.layouts.clone().into_iter().collect();
        arrays.sort_by_key(|(array, _)| *array);
        let names = calls.iter().map(|callee| callee.name.clone()).collect();
        let key = (function.name.as_str(), Outcome { arrays, results: results.clone(), callees: names });
        let variant = if let Some(known) = self.variants.get(&key) {
            known.clone()
        } else {
            let parameters = function.parameters.iter().map(|parameter| conversions.of(*parameter)).collect();
            let variant = Rc::new(Variant { name: self.name_for(function), parameters, results });
            let copy = self.rewrite(function, &variant, conversions, calls)?;
            self.functions.insert(copy.name.clone(), copy);
            self.variants.insert(key, variant.clone());
            variant
        };
        self.visited.insert(used, variant.clone());
        Ok(variant)
    }

    /// The first copy keeps the name.
    fn name_for(&self, function: &Function) -> String {
        let copies = (0..).map(|number| self.source.unused_name(&format!("{}_dup{number}", function.name)));
        let mut names = [function.name.clone()].into_iter().chain(copies);
        names.find(|name| !self.functions.contains_key(name)).expect("the names never end")
    }

    /// `banked` is the value whose partitions count.
    fn resolve(
        &mut self,
        site: &Site<'module>,
        encoding: &Encoding,
        (name, array): (&str, &ArrayType),
        banked: Option<Value>,
        span: &Span,
    ) -> Result<Layouts> {
        let function = &site.function.name;
        let Encoding::Requested(request) = encoding else {
            return image_type(name, array, encoding.layouts(), span).map(|_| unless_plain(encoding));
        };
        let Some(affinity) = site.affinity else {
            let subject = describe(name, array);
            return Err(problem(format!("{subject} has an encoding, but `{function}` is on no device"), span).help(
                format!(
                    "call `s.place(device)` before `build`, or `s.place(device, \"{function}\")` for this function \
                     alone; `alluvion.encoding` has `Device`, `host_cpu` and some boards"
                ),
            ));
        };
        if !self.resolvers.contains_key(affinity) {
            let found = self.analysis.resolvers(affinity).filter(|found| !found.is_empty());
            let malformed =
                || problem(format!("the affinity of `{function}` names no device"), &site.function.span);
            self.resolvers.insert(affinity, found.ok_or_else(malformed)?);
        }
        let banks = banked.and_then(|banked| site.banks.get(&banked)).map_or(&[][..], Vec::as_slice);
        let layouts = self.resolvers[affinity].iter().map(|resolver| {
            resolver.layout(*request, array, banks).and_then(|layout| layout.simplified(array)).map_err(
                |reason| {
                    problem(
                        format!(
                            "`{}` has no layout for {}: {reason}",
                            resolver.name(),
                            describe(name, array)
                        ),
                        span,
                    )
                },
            )
        });
        Ok(unless_plain(&encoding.clone_with_layouts(layouts.collect::<Result<Vec<_>>>()?)))
    }

    fn results(&mut self, site: &Site<'module>) -> Result<Vec<Layouts>> {
        let function = site.function;
        let result = |(position, data): (usize, &ValueData)| {
            let (Some(attribute), Type::Array(array)) =
                (function.attributes.get(Key::RESULT_ENCODING.at(position)), &data.value_type)
            else {
                return Ok(Layouts::new());
            };
            let returned = function.body.last().and_then(|last| last.operands().get(position).copied());
            let encoding = read_encoding(Some(attribute), &function.span)?;
            self.resolve(site, &encoding, (&format!("result{position}"), array), returned, &function.span)
        };
        function.results.iter().enumerate().map(result).collect()
    }

    /// The copy that each call needs. The arrays that it returns take that copy's layouts.
    fn callees(&mut self, site: &Site<'module>, conversions: &mut Conversions) -> Result<Vec<Rc<Variant>>> {
        let (mut operations, mut callees) = (Vec::new(), Vec::new());
        walk(&site.function.body, &mut |operation| operations.push(operation));
        for operation in operations {
            let Some((callee, arguments)) = self.called(operation) else { continue };
            let placed = operation.attributes.get(Key::AFFINITY).or(callee.attributes.get(Key::AFFINITY));
            let layouts = arguments.iter().map(|argument| conversions.of(*argument)).collect();
            let variant = self.variant(callee, placed.or(site.affinity), layouts)?;
            conversions.layouts.extend(operation.results.iter().copied().zip(variant.results.clone()));
            callees.push(variant);
        }
        Ok(callees)
    }

    /// The function and the arguments of any call but one to `sizeof`.
    fn called<'call>(&self, operation: &'call Operation) -> Option<(&'module Function, &'call [Value])> {
        let Kind::Call { callee, arguments } = &operation.kind else { return None };
        let callee = &self.source.functions[callee];
        let is_sizeof =
            callee.attributes.has(Key::SIZEOF) && (arguments.len(), operation.results.len()) == (1, 1);
        (!is_sizeof).then_some((callee, arguments))
    }

    /// A copy of the function in which everything has its layouts. `calls` are in the body's order.
    fn rewrite(
        &self,
        function: &Function,
        variant: &Variant,
        mut conversions: Conversions,
        calls: Vec<Rc<Variant>>,
    ) -> Result<Function> {
        let mut copy = Function { name: variant.name.clone(), ..function.clone() };
        for (position, layouts) in variant.results.iter().enumerate() {
            copy.attributes.remove(Key::RESULT_ENCODING.at(position));
            if !layouts.is_empty() {
                copy.attributes.set(
                    Key::RESULT_ENCODING.at(position),
                    Encoding::Resolved(layouts.clone()).to_attribute(),
                );
            }
        }
        // A region's calls run at once, so its conversions go before the first and after the last.
        let is_region = alluvion_dataflow::is_region(function)
            && function.body.iter().filter_map(|operation| self.called(operation)).count() == calls.len();
        let (mut calls, mut launches, mut verdict) = (calls.into_iter(), Vec::new(), Ok(()));
        let mut visit = |builder: &mut Builder, mut operation: Operation| {
            if subject(&operation, DirectiveKind::Encoding).is_some() {
                return;
            }
            let defined = operation.results.clone();
            match (self.called(&operation).map(|(callee, _)| callee), &mut operation.kind) {
                (Some(original), Kind::Call { callee, arguments }) => {
                    let variant = calls.next().expect("each call has its copy");
                    let usages = &self.effects.of(&original.name).parameters;
                    for ((argument, wanted), usage) in
                        arguments.iter_mut().zip(&variant.parameters).zip(usages)
                    {
                        *argument = conversions.convert(builder, *argument, wanted, usage.written);
                    }
                    callee.clone_from(&variant.name);
                    launches.push(operation);
                    if is_region && calls.len() > 0 && defined.is_empty() {
                        return;
                    }
                    builder.block.append(&mut launches);
                }
                (None, Kind::Call { arguments, .. }) => {
                    let size = size_of(builder, arguments[0], &conversions.of(arguments[0]));
                    let size = builder.cast(size, builder.scalar(operation.result()));
                    return builder.replace(operation.result(), size);
                }
                (_, Kind::Return(values)) => {
                    for (value, wanted) in values.iter_mut().zip(&variant.results) {
                        *value = conversions.convert(builder, *value, wanted, false);
                    }
                    builder.push(operation);
                }
                (_, Kind::Stream { item: Some(item), .. }) => {
                    *item = conversions.convert(builder, *item, &Layouts::new(), false);
                    builder.push(operation);
                }
                _ => builder.push(operation),
            }
            for array in defined.iter() {
                conversions.declare(builder, *array);
            }
            if launches.is_empty() {
                verdict = mem::replace(&mut verdict, Ok(())).and(conversions.finish(builder));
            }
        };
        copy.rebuild(|builder, body| builder.rewrite(body, &mut visit));
        copy.rebuild(|builder, body| {
            for parameter in function.parameters.iter() {
                conversions.declare(builder, *parameter);
            }
            builder.block.extend(body);
        });
        verdict.map(|()| copy)
    }
}

/// Row-major order on every target needs no mention.
fn unless_plain(encoding: &Encoding) -> Layouts {
    if encoding.layouts() == [Layout::default()] { Layouts::new() } else { encoding.layouts().to_vec() }
}

fn size_of(builder: &mut Builder, array: Value, layouts: &Layouts) -> Value {
    let Type::Array(array_type) = builder.values[array].value_type.clone() else {
        return builder.constant(Scalar::Index, builder.scalar(array).storage_bytes());
    };
    match ImageType::new(&array_type, layouts) {
        Ok(image) => builder.constant(Scalar::Index, image.bytes),
        Err(_) => {
            let slices = if array_type.is_dynamic() { builder.extent(array, 0) } else { 1.into() };
            builder.apply(slices * array_type.bytes() as i64)
        }
    }
}

/// What the function's partitions ask for.
fn banks(function: &Function) -> FxHashMap<Value, Vec<Partition>> {
    let mut banks = FxHashMap::<Value, Vec<Partition>>::default();
    walk(&function.body, &mut |operation| {
        let Some((array, partition)) =
            subject(operation, DirectiveKind::Partition).zip(Partition::of(&operation.attributes))
        else {
            return;
        };
        banks.entry(array).or_default().extend(partition.by_axis(&function.values.array(array).shape));
    });
    banks
}

//! Streams, the calls on them, and a region's form for C simulation.

use alluvion_dataflow::{is_region, launches};
use alluvion_ir::{
    ArrayType, BigInt, Diagnostic, Kind, Module, Operation, Scalar, StreamAction, Type, Value, walk,
};
use rustc_hash::FxHashSet;

use crate::canonical::COPIES_ARRAYS;
use crate::expression::{Expression, Precedence};
use crate::function::Writer;
use crate::options::Options;
use crate::support::Need;
use crate::tasks::puts;
use crate::types::VITIS_MAX_WIDTH;

/// In C simulation, more room saves switches where it cannot change the result.
const ROOMY_DEPTH: usize = 1024;
/// A process's stack for everything but arrays.
const SPARE_STACK: usize = 1 << 20;

/// Enough for a function and all that it calls. An `ap_` type may take more room than its slot.
fn stack_bytes(module: &Module, name: &str) -> usize {
    let (function, mut own) = (&module.functions[name], 0);
    walk(&function.body, &mut |operation| {
        let arrays =
            operation.operands().into_iter().filter(|_| matches!(operation.kind, Kind::Stream { .. }));
        let arrays =
            arrays.chain(operation.results.iter().copied()).filter(|value| function.values.is_array(*value));
        own += arrays.map(|array| 6 * function.values.array(array).bytes()).sum::<usize>();
    });
    own + function
        .callees()
        .into_iter()
        .map(|callee| stack_bytes(module, callee))
        .max()
        .unwrap_or(SPARE_STACK)
}

/// Whether each kernel can run to its end before the next starts, given streams with no bound. That
/// is how the C simulations of AMD and of Catapult run them.
pub fn can_run_in_order(module: &Module) -> bool {
    for region in module.functions.values().filter(|function| is_region(function)) {
        let mut used = FxHashSet::default();
        for (_, callee, arguments) in launches(region) {
            let callee = &module.functions[callee];
            for (argument, parameter) in arguments.iter().zip(&callee.parameters) {
                let is_stream = region.values.is_stream(*argument);
                if is_stream && !used.insert(*argument) && puts(module, callee, *parameter) {
                    return false;
                }
            }
        }
    }
    !module.polls()
}

/// The arrays that are too wide for Vitis HLS to move as one item. A call that does not block must
/// take an item whole or not at all, so there they are refused.
pub fn items_to_split(module: &Module, options: &Options) -> Result<Vec<ArrayType>, Diagnostic> {
    let (mut wide, mut polled) = (Vec::new(), Vec::new());
    for function in module.functions.values().filter(|_| options.target.dialect().is_amd) {
        walk(&function.body, &mut |operation| {
            let Kind::Stream { action, stream, .. } = operation.kind else { return };
            let Type::Stream(stream) = &function.values[stream].value_type else { return };
            let Type::Array(item) = &*stream.item else { return };
            if item.count() * item.element.width() as usize <= VITIS_MAX_WIDTH as usize {
                return;
            }
            if !matches!(action, StreamAction::Get | StreamAction::Put | StreamAction::Element) {
                polled.push((item, &operation.span));
            } else if !wide.contains(item) {
                wide.push(item.clone());
            }
        });
    }
    if let Some((item, span)) = polled.first().filter(|_| options.needs_vitis()) {
        let problem =
            format!("Vitis HLS cannot poll a stream of `{item}`, which has over {VITIS_MAX_WIDTH} bits");
        return Err(Diagnostic::new("too-wide", problem, span)
            .help("use only `get` and `put`, or send smaller arrays"));
    }
    wide.retain(|item| polled.iter().all(|(other, _)| *other != item));
    Ok(wide)
}

impl<'module> Writer<'_, 'module> {
    /// The number of elements in an item, if they move one by one.
    fn split_count(&self, stream: Value) -> Option<usize> {
        match &*self.function.values.stream(stream).item {
            Type::Array(item) if self.unit.split_items.contains(item) => Some(item.count()),
            _ => None,
        }
    }

    /// The width of the data, for a host pipe with sidebands.
    fn packet_width(&self, stream: Value) -> Option<u32> {
        let packets = Some(&self.unit.ports.packets).filter(|packets| !packets.is_empty())?;
        packets.get(&(self.function.name.clone(), stream)).copied()
    }

    pub fn item_type(&mut self, stream: Value) -> String {
        if let Some(width) = self.packet_width(stream) {
            return format!("{}<{width}, 1, 0, 0>", self.unit.support.need(Need::Beat));
        }
        let element = self.type_name(self.scalar(stream));
        match &*self.function.values.stream(stream).item {
            Type::Array(block) if self.split_count(stream).is_none() => {
                format!("{}< {element}, {} >", self.unit.support.need(Need::Vector), block.count())
            }
            _ => element,
        }
    }

    /// `hls::stream< float > name`, with `before` in front of the name.
    pub fn stream_declarator(&mut self, stream: Value, before: &str) -> String {
        let shape = &self.function.values.stream(stream).shape;
        let sizes: String = shape.iter().map(|extent| format!("[{extent}]")).collect();
        let before = if shape.is_empty() { before } else { "" };
        format!(
            "{}< {} > {before}{}{sizes}",
            self.unit.support.need(Need::Stream),
            self.item_type(stream),
            self.arrays[stream]
        )
    }

    pub fn declare_stream(&mut self, operation: &Operation) {
        let stream = operation.result();
        self.arrays[stream] = self.name_for(stream);
        let depth = self.function.values.stream(stream).depth * self.split_count(stream).unwrap_or(1);
        if self.dialect().has_tasks() {
            return self.declare_task_stream(operation, depth);
        }
        let (declaration, name) = (self.stream_declarator(stream, ""), self.arrays[stream].clone());
        if self.dialect().has_channels && !self.unit.simulating {
            if self.is_top() {
                self.unit.channel_depths.push((name.clone(), depth));
            }
            self.line(&format!("#pragma hls_fifo_depth {depth}"));
            self.line(&format!("static {declaration};"));
        } else {
            self.line(&format!("{declaration};"));
        }
        self.pragmas(vec![format!("stream variable={name} depth={depth}")]);
        if self.unit.simulating {
            let depth = if self.unit.polls { depth } else { depth.max(ROOMY_DEPTH) };
            self.line(&format!("{name}.set_depth({depth});"));
        }
    }

    /// In C simulation, a region's processes are started, and then run together. `None` for other calls.
    pub fn spawn(&mut self, operation: &Operation, callee: &str, call: &str) -> Option<()> {
        let is_process = |operation: &&Operation| {
            matches!(operation.kind, Kind::Call { .. }) && !operation.attributes.has(COPIES_ARRAYS)
        };
        if !(self.unit.simulating && is_region(self.function) && is_process(&operation)) {
            return None;
        }
        let mut processes = self.function.body.iter().filter(is_process);
        if self.region.is_none() {
            self.unit.support.need(Need::Stream);
            let region = self.unit.names.claim("region");
            self.line(&format!("alluvion::Region {region};"));
            self.region = Some(region);
        }
        let region = self.region.clone()?;
        let module = self.unit.module;
        let stack = *self.unit.stacks.entry(callee.to_owned()).or_insert_with(|| stack_bytes(module, callee));
        self.line(&format!("{region}.spawn({stack}, [&] {{ {call} }});"));
        if std::ptr::eq(processes.next_back()?, operation) {
            self.line(&format!("{region}.join();"));
        }
        Some(())
    }

    /// Writes loops over a block's elements. `statement` is given an element and its place in a vector.
    fn for_each_element(&mut self, block: Value, statement: impl Fn(&str, &str) -> String) {
        let (array, mark) = (self.function.values.array(block), self.unit.names.mark());
        let (mut element, mut terms) = (self.arrays[block].clone(), Vec::new());
        for (extent, stride) in array.shape.iter().zip(array.strides()) {
            let counter = self.unit.names.claim("n");
            self.line(&format!("for (int {counter} = 0; {counter} < {extent}; {counter}++) {{"));
            self.depth += 1;
            element += &format!("[{counter}]");
            terms.push(if stride == 1 { counter } else { format!("{stride} * {counter}") });
        }
        self.line(&statement(&element, &terms.join(" + ")));
        for _ in &array.shape {
            self.depth -= 1;
            self.line("}");
        }
        self.unit.names.release(mark);
    }

    fn stream_name(&mut self, operation: &Operation) -> String {
        let Kind::Stream { stream, indices, .. } = &operation.kind else { unreachable!("a stream call") };
        if let Some(width) = self.packet_width(*stream) {
            let (adapter, word) =
                (self.unit.support.need(Need::Packets), self.type_name(self.scalar(*stream)));
            return format!("{adapter}<{word}, {width}>{{{}}}", self.arrays[*stream]);
        }
        let subscripts: String =
            indices.iter().map(|index| format!("[{}]", self.affine(index).text)).collect();
        format!("{}{subscripts}", self.arrays[*stream])
    }

    /// Makes a `get` part of the assignment that follows it, if one does.
    pub fn read_in_place(&mut self, operation: &Operation, following: &[Operation]) -> bool {
        let next = || following.iter().find(|next| !matches!(next.kind, Kind::Allocate { .. }));
        let assigned = matches!(operation.kind, Kind::Stream { action: StreamAction::Get, .. })
            && next().is_some_and(
                |next| matches!(next.kind, Kind::Store { value, .. } if value == operation.result()),
            );
        if assigned {
            let text = format!("{}.read()", self.stream_name(operation));
            self.define(
                operation.result(),
                Expression::new(text, Precedence::Postfix, self.scalar(operation.result()), &[]),
            );
        }
        assigned
    }

    /// Declares a new name for a scalar.
    fn declare_scalar(&mut self, value: Value, initial: &str) -> String {
        let (name, scalar) = (self.name_for(value), self.scalar(value));
        let line = format!("{} {name} = {initial};", self.type_name(scalar));
        self.line(&line);
        self.bind_name(value, name.clone(), scalar);
        self.excuse_if_unread(value);
        name
    }

    /// Puts or gets an array an element at a time.
    fn move_elements(&mut self, stream: &str, array: Value, puts: bool) {
        if puts {
            return self.for_each_element(array, |element, _| format!("{stream}.write({element});"));
        }
        self.arrays[array] = self.name_for(array);
        let declaration = self.declarator(array);
        self.line(&format!("{declaration};"));
        self.for_each_element(array, |element, _| format!("{element} = {stream}.read();"));
        self.excuse_if_unread(array);
    }

    pub fn stream_call(&mut self, operation: &Operation) {
        use StreamAction::*;
        let crate::dialect::Dialect { try_get, try_put, empty, full, .. } = *self.dialect();
        let Kind::Stream { action, stream, item, .. } = operation.kind else { unreachable!("a stream call") };
        let (name, moved) = (self.stream_name(operation), item.unwrap_or_else(|| operation.results[0]));
        if action != Element && self.split_count(stream).is_some() {
            return self.move_elements(&name, moved, action == Put);
        }
        let (is_block, zero) = (
            self.function.values.is_array(moved),
            self.unit.support.constant(self.scalar(stream), &BigInt::ZERO),
        );
        let vector = if is_block { self.unit.names.claim("block") } else { String::new() };
        if is_block {
            let initial = if action == Get { format!(" = {name}.read()") } else { String::new() };
            let line = format!("{} {vector}{initial};", self.item_type(stream));
            self.line(&line);
        }
        match action {
            Put | TryPut => {
                let text = if is_block {
                    self.for_each_element(moved, |element, position| {
                        format!("{vector}[{position}] = {element};")
                    });
                    vector
                } else {
                    let number = self.take(moved);
                    let text = self.assigned(number).text;
                    // Catapult's `nb_write` takes only a variable.
                    if action == TryPut && self.dialect().has_channels {
                        let (item, element) = (self.unit.names.claim("item"), self.item_type(stream));
                        self.line(&format!("{element} {item} = {text};"));
                        item
                    } else {
                        text
                    }
                };
                match operation.results.first() {
                    Some(flag) => drop(self.declare_scalar(*flag, &format!("{name}.{try_put}({text})"))),
                    None => self.line(&format!("{name}.write({text});")),
                }
            }
            Get | TryGet if is_block => {
                let got = operation
                    .results
                    .get(1)
                    .map(|flag| self.declare_scalar(*flag, &format!("{name}.{try_get}({vector})")));
                self.arrays[moved] = self.name_for(moved);
                let (declaration, element_type) =
                    (self.declarator(moved), self.type_name(self.scalar(moved)));
                self.line(&format!("{declaration};"));
                self.for_each_element(moved, |element, position| match &got {
                    Some(got) => {
                        format!("{element} = {got} ? {vector}[{position}] : {element_type}({zero});")
                    }
                    None => format!("{element} = {vector}[{position}];"),
                });
                self.excuse_if_unread(moved);
            }
            Get if !self.is_used(moved) => self.line(&format!("{name}.read();")),
            Get => drop(self.declare_scalar(moved, &format!("{name}.read()"))),
            TryGet => {
                let number = self.declare_scalar(moved, &zero);
                let got = self.declare_scalar(operation.results[1], &format!("{name}.{try_get}({number})"));
                self.line(&format!("if (!{got}) {number} = {zero};"));
            }
            Empty | Full => {
                debug_assert_eq!(self.scalar(moved), Scalar::BOOL);
                self.declare_scalar(
                    moved,
                    &format!(
                        "{name}.{}()",
                        if action == Empty { empty } else { full }.expect("it was checked")
                    ),
                );
            }
            _ => self.arrays[moved] = name,
        }
    }
}

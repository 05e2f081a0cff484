//! The modules of the library's units, and the copies of them that a function's steps share.

use super::logic::Logic;
use super::names::Names;
use super::text::{Text, any};
use super::{Request, Writer, chosen};
use crate::Probes;
use crate::circuit::Operator;
use crate::lower::{Library, Purpose};

const INPUTS: [&str; 3] = ["first", "second", "third"];

/// Such as `add_float32`, or `multiply_int8_int16_to_int24`.
fn describe((task, types, result): &Purpose) -> String {
    if types.iter().all(|scalar| scalar == result) {
        return format!("{}_{result}", task.name());
    }
    let operands: Vec<_> = types.iter().map(ToString::to_string).collect();
    format!("{}_{}_to_{result}", task.name(), operands.join("_"))
}

pub fn write(library: &Library, position: usize, module: &str, names: Names) -> (String, Probes) {
    let (purpose @ (_, types, result), unit) = library.units.get_index(position).expect("it was built");
    let mut text = Text::new(names);
    text.input("clock", 1);
    text.input("advance", unit.latency as u32);
    types.iter().zip(INPUTS).for_each(|(scalar, name)| text.input(name, scalar.width()));
    text.output("result", result.width());
    let mut logic = Logic::new(&unit.graph, &unit.schedule, 1, "advance");
    for (id, node) in unit.graph.nodes.iter().enumerate().filter(|(_, node)| node.is_built()) {
        match node.operator {
            Operator::Input(position) => logic.define(id, INPUTS[position], 0),
            _ => logic.compute(&mut text, id),
        }
    }
    let signal = logic.at(&mut text, unit.result, unit.latency);
    let value = text.bits(&signal, 0, result.width());
    text.assign("result", &value);
    logic.finish(&mut text);
    let stages = format!(
        "{}, of depth {}. Each stage moves when its bit of `advance` is set.",
        purpose.0.name(),
        unit.latency
    );
    text.finish(&format!("One {stages}"), module)
}

impl Writer<'_, '_> {
    /// Gives the signal of the result.
    pub(super) fn use_unit(&mut self, unit: usize, copy: usize, request: Request) -> String {
        let ((task, _, result), _) = self.project.library.units.get_index(unit).expect("it was built");
        let (name, requests) = self.units.entry((unit, copy)).or_insert_with(|| {
            let name = self.text.names.fresh(&format!("{}_result", task.name()));
            self.text.declare(&name, result.width());
            (name, Vec::new())
        });
        requests.push(request);
        name.clone()
    }

    pub(super) fn write_units(&mut self) {
        if !self.units.is_empty() {
            self.text.heading("Operators, which stages and steps share");
        }
        for ((unit, _), (result, requests)) in std::mem::take(&mut self.units) {
            let (purpose, _) = self.project.library.units.get_index(unit).expect("it was built");
            if !self.project.units.contains_key(&unit) {
                let module = self.project.module_name(&describe(purpose));
                self.project.units.insert(unit, module);
            }
            let advance = any(requests.iter().map(|request| request.happens.clone()));
            let mut connections =
                vec![("clock".to_owned(), "clock".to_owned()), ("advance".to_owned(), advance)];
            let operands = purpose.1.iter().zip(INPUTS).enumerate();
            connections.extend(operands.map(|(position, (scalar, port))| {
                (port.to_owned(), chosen(&requests, position, scalar.width()))
            }));
            connections.push(("result".to_owned(), result));
            self.text.instance(&self.project.units[&unit], purpose.0.name(), &connections);
        }
    }
}

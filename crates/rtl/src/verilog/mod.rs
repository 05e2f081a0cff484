//! SystemVerilog text: one module for each function and each unit, and one for every stream's queue.

pub mod axi;
mod launch;
mod logic;
mod memories;
mod names;
mod steps;
mod streams;
mod text;
mod units;

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
pub use names::Names;
use text::Text;

use crate::circuit::{Binding, Cell, Circuit};
use crate::lower::Library;
use crate::{Argument, Bank, Interface, Pipe, Probes};

/// The names of a module's signals that are not its own business.
#[derive(Default)]
struct Face {
    module: String,
    /// For each storage, its banks.
    banks: Vec<Vec<Bank>>,
    /// For each stream, the stem of its signals.
    streams: Vec<String>,
}

/// What the modules of one design share.
struct Project<'design> {
    circuits: &'design IndexMap<String, Circuit>,
    library: &'design Library,
    stallable: bool,
    top: String,
    names: Names,
    faces: IndexMap<String, Face>,
    units: BTreeMap<usize, String>,
    queue: Option<String>,
}

/// One use of a port, a stream's end or a unit.
struct Request {
    /// True in the cycle of the use.
    happens: String,
    /// True then too, and never while another user needs it. It does not wait for stall signals.
    selects: String,
    operands: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Read(Cell, usize),
    Write(Cell, usize),
    Get(usize),
    Put(usize),
}

struct Writer<'project, 'design> {
    project: &'project mut Project<'design>,
    circuit: &'design Circuit,
    text: Text,
    face: Face,
    requests: BTreeMap<Target, Vec<Request>>,
    /// The ends of streams that an instance drives directly.
    wired: BTreeSet<Target>,
    /// By the unit and the number of the copy: its result, and its uses.
    units: BTreeMap<(usize, usize), (String, Vec<Request>)>,
    pipes: Vec<Pipe>,
}

/// Each module's name and text, the top one first, and the top one's ports. Callees come first in `circuits`.
pub fn write(
    circuits: &IndexMap<String, Circuit>,
    library: &Library,
    stallable: bool,
) -> (Vec<(String, String)>, Interface) {
    let (mut names, (top_name, top)) = (Names::default(), circuits.last().expect("there is a top function"));
    let top_module = names.fresh(top_name);
    let mut project = Project {
        circuits,
        library,
        stallable,
        top: top_module.clone(),
        names: names.clone(),
        faces: IndexMap::new(),
        units: BTreeMap::new(),
        queue: None,
    };
    let (mut files, mut pipes, mut probes) = (Vec::new(), Vec::new(), IndexMap::new());
    for (name, circuit) in circuits {
        let module = if name == top_name { top_module.clone() } else { project.module_name(name) };
        let mut writer = Writer {
            project: &mut project,
            circuit,
            text: Text::new(names.clone()),
            face: Face { module: module.clone(), ..Face::default() },
            requests: BTreeMap::new(),
            wired: BTreeSet::new(),
            units: BTreeMap::new(),
            pipes: Vec::new(),
        };
        writer.write();
        let Writer { text, face, .. } = writer;
        pipes = writer.pipes;
        let (text, own) = text.finish(&format!("The function {}.", names::comment(name)), &module);
        probes.insert(module.clone(), Probes { function: Some(name.clone()), ..own });
        files.push((module, text));
        project.faces.insert(name.clone(), face);
    }
    files.reverse();
    for (unit, module) in &project.units {
        let (text, own) = units::write(library, *unit, module, names.clone());
        probes.insert(module.clone(), own);
        files.push((module.clone(), text));
    }
    files.extend(
        project.queue.map(|module| (module.clone(), include_str!("queue.sv").replace("QUEUE", &module))),
    );
    let arguments = arguments(top, &project.faces[top_name]);
    (files, Interface { module: top_module, arguments, pipes, stallable, probes })
}

fn arguments(top: &Circuit, face: &Face) -> Vec<Argument> {
    let argument = |binding: &Binding| {
        let Binding::Storage(position, _) = *binding else { unreachable!("the host passes only data") };
        let storage = &top.storages[position];
        Argument {
            name: storage.name.clone(),
            width: storage.width(),
            layout: storage.layout.clone(),
            banks: face.banks[position].clone(),
            length: storage.length.and_then(|length| face.banks[length][0].value.clone()),
        }
    };
    top.parameters.iter().map(argument).collect()
}

impl Project<'_> {
    /// The top module's name comes first, so that two designs can be built together.
    fn module_name(&mut self, wanted: &str) -> String {
        self.names.fresh(&format!("{}_{wanted}", self.top))
    }
}

impl Writer<'_, '_> {
    fn write(&mut self) {
        ["clock", "reset", "start"].into_iter().for_each(|port| self.text.input(port, 1));
        self.text.output("done", 1);
        if self.project.stallable {
            self.text.input("stall", 1);
        }
        self.declare_storages();
        self.declare_streams();
        self.write_steps();
        self.write_units();
        self.write_storages();
        self.write_streams();
    }

    fn request(&mut self, target: Target, request: Request) {
        self.requests.entry(target).or_default().push(request);
    }

    /// Drives a port's enable and its operands from its users. With none, they are zero.
    fn serve(&mut self, target: Target, enable: &str, operands: &[(&str, u32)]) {
        if self.wired.contains(&target) {
            return;
        }
        let requests = self.requests.remove(&target).unwrap_or_default();
        self.text.assign(enable, &text::any(requests.iter().map(|request| request.happens.clone())));
        for (position, (name, width)) in operands.iter().enumerate() {
            self.text.assign(name, &chosen(&requests, position, *width));
        }
    }
}

/// One operand of whichever user is selected.
fn chosen(requests: &[Request], position: usize, width: u32) -> String {
    match requests {
        [] => text::literal(&0.into(), width),
        _ => text::one_of(
            requests.iter().map(|request| (request.selects.clone(), request.operands[position].clone())),
        ),
    }
}

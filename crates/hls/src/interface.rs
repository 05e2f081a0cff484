//! The edges of functions, where vendors differ most: ports, linkage and the marks before them.

use alluvion_dataflow::is_region;
use alluvion_ir::{Attributes, Key, Scalar, Type, Unroll, Value};

use crate::dialect::{Dialect, Model};
use crate::function::Writer;
use crate::tasks::puts;

/// One parameter of the top function, as C++ has it.
pub struct Port {
    pub name: String,
    pub value_type: Type,
    pub element: String,
    pub written: bool,
    /// The name of the parameter after it that gives its length, if it has one.
    pub length: Option<String>,
    /// The number of its AXI master, if it has one.
    pub master: Option<usize>,
}

impl Port {
    pub fn scalar(&self) -> Scalar {
        self.value_type.element()
    }

    /// Its elements. An open size counts as one row.
    pub fn count(&self) -> usize {
        if let Type::Array(array) = &self.value_type { array.count() } else { 1 }
    }

    /// Behind an AXI master, Vitis pads each element to a power of two.
    pub fn bytes_in_memory(&self) -> usize {
        (self.scalar().width() as usize).div_ceil(8).next_power_of_two()
    }

    pub fn is_array(&self) -> bool {
        matches!(self.value_type, Type::Array(_))
    }
}

/// What a project needs to know of the top function.
#[derive(Default)]
pub struct Interface {
    pub name: String,
    pub prototype: String,
    pub ports: Vec<Port>,
}

impl Writer<'_, '_> {
    pub fn dialect(&self) -> &'static Dialect {
        self.unit.support.dialect
    }

    pub fn is_top(&self) -> bool {
        self.function.name == self.unit.module.top().name
    }

    fn is_process(&self) -> bool {
        self.unit.processes.contains(self.function.name.as_str())
    }

    /// Writes everything up to the opening brace, and gives the pragmas of the ports.
    pub fn open_function(&mut self, name: &str, mut parameters: Vec<String>) -> Vec<String> {
        let is_top = self.is_top();
        let linkage = if is_top && self.unit.options.has_axi() { "extern \"C\" " } else { "" };
        match self.dialect().design_marks {
            Some([top, _]) if is_top => self.line(top),
            Some([_, block]) if self.is_process() => self.line(block),
            _ => {}
        }
        match self.dialect().model {
            Model::Sycl if is_region(self.function) => parameters.insert(0, "sycl::queue &queue".into()),
            Model::Sycl | Model::Block => self.template(),
            Model::Calls | Model::Tapa => {}
        }
        let prototype = match parameters.join(", ") {
            short if name.len() + short.len() < 90 => format!("{linkage}void {name}({short})"),
            _ => format!("{linkage}void {name}(\n    {})", parameters.join(",\n    ")),
        };
        self.line(&format!("{prototype} {{"));
        if !is_top {
            return Vec::new();
        }
        let ports = self.function.parameters.iter().enumerate();
        let ports = ports.map(|(position, parameter)| self.port(position, *parameter)).collect();
        self.unit.interface = Interface { name: name.to_owned(), prototype, ports };
        let pipes =
            self.unit.ports.pipes.iter().map(|pipe| format!("interface axis port={}", self.arrays[*pipe]));
        let axi = if self.unit.options.has_axi() { axi_pragmas(&self.unit.interface) } else { Vec::new() };
        pipes.chain(axi).collect()
    }

    /// A parameter in the form that the vendor needs, if that is not the usual one.
    pub fn vendor_parameter(&mut self, parameter: Value, name: &str, constant: &str) -> Option<String> {
        match (self.dialect().model, &self.function.values[parameter].value_type) {
            (Model::Sycl, Type::Stream(_)) => {
                self.arrays[parameter] = name.to_owned();
                Some(format!("Port{} {name}", parameter.as_u32()))
            }
            (Model::Tapa, Type::Stream(_)) => {
                self.arrays[parameter] = name.to_owned();
                let end =
                    if puts(self.unit.module, self.function, parameter) { "ostream" } else { "istream" };
                Some(format!("tapa::{end}< {} > &{name}", self.item_type(parameter)))
            }
            (Model::Tapa, Type::Array(array)) if self.is_top() || self.is_process() => {
                self.arrays[parameter] =
                    if array.shape.is_empty() { format!("*{name}") } else { name.to_owned() };
                // A task's memory has the type that its region gives it, and another task may write there.
                Some(format!("tapa::mmap<{}> {name}", self.type_name(array.element)))
            }
            (Model::Block, Type::Array(array))
                if array.shape.is_empty() || self.unit.options.has_memories() =>
            {
                self.arrays[parameter] = name.to_owned();
                let element = format!("{constant}{}", self.type_name(array.element));
                let passed =
                    if array.shape.is_empty() { element } else { format!("Port{}", parameter.as_u32()) };
                Some(format!("{passed} &{name}"))
            }
            _ => None,
        }
    }

    /// A SYCL pipe is a type, and so is an XLS memory, so a function that may take one is a template.
    fn template(&mut self) {
        let is_generic = |parameter: &&Value| match &self.function.values[**parameter].value_type {
            Type::Array(array) => !array.shape.is_empty() && self.unit.options.has_memories(),
            other => matches!(other, Type::Stream(_)),
        };
        let generic = self.function.parameters.iter().filter(is_generic);
        let types: Vec<_> = generic.map(|parameter| format!("typename Port{}", parameter.as_u32())).collect();
        if !types.is_empty() {
            self.line(&format!("template <{}>", types.join(", ")));
        }
    }

    fn port(&mut self, position: usize, parameter: Value) -> Port {
        Port {
            name: self.spelling(parameter),
            value_type: self.function.values[parameter].value_type.clone(),
            element: self.type_name(self.scalar(parameter)),
            written: self.unit.effects.of(&self.function.name).parameters[position].written,
            length: self.lengths.get(&parameter).cloned(),
            master: self.unit.masters.number_of(parameter),
        }
    }

    /// The lines that some vendors want before a loop, where AMD has pragmas inside it.
    pub fn before_loop(&mut self, attributes: &Attributes) {
        let Some([pipeline, unroll, unroll_by]) = self.dialect().before_loop else { return };
        let factor = attributes.get(Key::UNROLL);
        match factor {
            Some(Unroll::Completely) => self.line(unroll),
            Some(Unroll::By(factor)) => self.line(&unroll_by.replace("{}", &factor.to_string())),
            None => {}
        }
        // Nothing is left to pipeline of a loop that is unrolled in full.
        let mut interval = attributes.get(Key::PIPELINE).filter(|_| factor != Some(Unroll::Completely));
        if self.dialect().marks_every_loop {
            interval = interval.or(Some(1)).filter(|_| factor.is_none());
        }
        if let Some(interval) = interval {
            self.line(&pipeline.replace("{}", &interval.to_string()));
        }
    }
}

fn axi_pragmas(interface: &Interface) -> Vec<String> {
    let arrays = interface.ports.iter().filter_map(|port| Some((port.master?, port)));
    let masters = arrays.map(|(number, port)| {
        let depth = match &port.value_type {
            Type::Array(array) if !array.is_dynamic() => format!(" depth={}", array.count()),
            _ => String::new(),
        };
        format!("interface m_axi port={} offset=slave bundle=gmem{number}{depth}", port.name)
    });
    let registers = interface.ports.iter().filter(|port| !matches!(port.value_type, Type::Stream(_)));
    let registers = registers.flat_map(|port| [Some(port.name.as_str()), port.length.as_deref()]).flatten();
    let registers = registers.chain(["return"]).map(|name| format!("interface s_axilite port={name}"));
    masters.chain(registers).collect()
}

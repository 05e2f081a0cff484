//! Regions for the vendors that start kernels as tasks: SYCL's kernels and pipes, and TAPA's.

use alluvion_dataflow::{absorb_regions, is_region};
use alluvion_ir::{Diagnostic, Function, Key, Kind, Module, Operation, StreamAction, Value, contains, walk};

use crate::dialect::{Dialect, Model};
use crate::function::Writer;
use crate::interface::Interface;
use crate::support::Need;
use crate::types::is_native;

/// Brings the kernels of regions within regions up to the top function, where tasks are started.
pub fn make_one_region(module: &mut Module) {
    for name in module.bottom_up() {
        let mut function = std::mem::take(&mut module.functions[&name]);
        // A function that does nothing but call a region is that region.
        let mut work = function.body.iter().filter(|operation| !matches!(operation.kind, Kind::Constant(_)));
        if let (Some(Kind::Call { callee, .. }), 1) = (work.next().map(|first| &first.kind), work.count())
            && is_region(&module.functions[callee])
        {
            function.attributes.set(Key::REGION, ());
        }
        if is_region(&function) {
            absorb_regions(module, &mut function, is_region);
        }
        module.functions[&name] = function;
    }
}

/// Refuses, by name, what the vendor's streams and tasks cannot do.
pub fn check(module: &Module, dialect: &Dialect) -> Result<(), Diagnostic> {
    let top = module.top();
    let mut refused = None;
    for function in module.functions.values() {
        let starts_tasks = dialect.has_tasks() && is_region(function);
        if starts_tasks && function.name != top.name {
            return Err(
                dialect.refusal("a region that is called from a kernel or beside other work", &function.span)
            );
        }
        walk(&function.body, &mut |operation| {
            let what = match &operation.kind {
                Kind::Stream { action: StreamAction::Empty, .. } if dialect.empty.is_none() => "`empty()`",
                Kind::Stream { action: StreamAction::Full, .. } if dialect.full.is_none() => "`full()`",
                Kind::StreamConstruct
                    if dialect.model == Model::Tapa && operation.attributes.has(Key::HOST_PIPE) =>
                {
                    "host pipes"
                }
                Kind::Constant(_) | Kind::StreamConstruct | Kind::Call { .. } => return,
                Kind::Directive { .. } | Kind::Return(_) => return,
                _ if starts_tasks => "a region that has arrays or work of its own; move them into a kernel",
                _ => return,
            };
            refused.get_or_insert_with(|| dialect.refusal(what, &operation.span));
        });
    }
    let is_stream = |parameter: &Value| top.values.is_stream(*parameter);
    if dialect.has_tasks() && top.parameters.iter().any(is_stream) {
        return Err(dialect.refusal("a stream as an argument of the top function", &top.span));
    }
    let is_open =
        |parameter: &Value| top.values.is_array(*parameter) && top.values.array(*parameter).is_dynamic();
    if dialect.model == Model::Tapa && top.parameters.iter().any(is_open) {
        return Err(dialect.refusal("an array of open size", &top.span));
    }
    refused.map_or(Ok(()), Err)
}

/// Whether the function, or one that it calls, puts into the stream.
pub fn puts(module: &Module, function: &Function, stream: Value) -> bool {
    contains(&function.body, |operation| match &operation.kind {
        Kind::Stream { action, stream: used, .. } => {
            *used == stream && matches!(action, StreamAction::Put | StreamAction::TryPut | StreamAction::Full)
        }
        Kind::Call { callee, arguments } => {
            let callee = &module.functions[callee];
            let mut passed = arguments.iter().zip(&callee.parameters);
            passed.any(|(argument, parameter)| *argument == stream && puts(module, callee, *parameter))
        }
        _ => false,
    })
}

fn single_task(kernel: &str, call: &str) -> [String; 3] {
    [
        "queue.submit([&](sycl::handler &h) {".into(),
        format!("  h.single_task<{kernel}>([=]() [[intel::kernel_args_restrict]] {{ {call} }});"),
        "});".into(),
    ]
}

/// The host function that starts a top function that is not a region.
pub fn sycl_launcher(interface: &Interface) -> String {
    let names = interface.ports.iter().flat_map(|port| [Some(port.name.as_str()), port.length.as_deref()]);
    let call = format!("{}({});", interface.name, names.flatten().collect::<Vec<_>>().join(", "));
    let queue = if interface.ports.is_empty() { "(sycl::queue &queue" } else { "(sycl::queue &queue, " };
    let prototype = interface.prototype.replacen('(', queue, 1);
    format!("class Top;\n\n{prototype} {{\n  {}\n}}\n", single_task("Top", &call).join("\n  "))
}

impl Writer<'_, '_> {
    pub fn declare_task_stream(&mut self, operation: &Operation, depth: usize) {
        let stream = operation.result();
        let (name, item) = (self.arrays[stream].clone(), self.item_type(stream));
        let template = self.unit.support.need(Need::Stream);
        if self.dialect().model == Model::Tapa {
            return self.line(&format!("{template}< {item}, {depth} > {name}(\"{name}\");"));
        }
        self.unit.prelude += &format!("namespace pipes {{ class {name}; }}\n");
        let mut pipe = format!("sycl::ext::intel::pipe<pipes::{name}, {item}, {depth}>");
        if operation.attributes.has(Key::HOST_PIPE) {
            let register =
                if operation.attributes.has(Key::HOST_REGISTER) { ", RegisterProtocol" } else { "" };
            if !register.is_empty() {
                self.unit.support.need(Need::RegisterProtocol);
            }
            self.unit.prelude += &format!(
                "namespace host_pipes {{ using {name} = sycl::ext::intel::experimental::pipe<pipes::{name}, {item}, {depth}{register}>; }}\n"
            );
            pipe = format!("host_pipes::{name}");
        }
        self.line(&format!("using {name} = {template}<{pipe}, {item}>;"));
        self.arrays[stream] = format!("{name}()");
    }

    /// Starts one of a region's kernels.
    pub fn start_task(&mut self, operation: &Operation, callee: &str, arguments: &[String]) {
        if self.dialect().model == Model::Sycl {
            let kernel = self.labels.claim(callee);
            self.unit.prelude += &format!("namespace kernels {{ class {kernel}; }}\n");
            let call = format!("{callee}({});", arguments.join(", "));
            return single_task(&format!("kernels::{kernel}"), &call).iter().for_each(|line| self.line(line));
        }
        // TAPA takes one chain, after all the streams.
        let arguments: String = arguments.iter().map(|argument| format!(", {argument}")).collect();
        *self.region.get_or_insert_with(|| "tapa::task()".into()) +=
            &format!("\n      .invoke({callee}{arguments})");
        let last = self.function.body.iter().rfind(|each| matches!(each.kind, Kind::Call { .. }));
        if last.is_some_and(|last| std::ptr::eq(last, operation)) {
            let chain = self.region.take().unwrap_or_default();
            self.line(&format!("{chain};"));
        }
    }

    /// A SYCL kernel has no static variables, so its state is declared outside it. `initial` is
    /// `None` for zeros.
    pub fn device_global(&mut self, array: Value, name: &str, initial: Option<&str>) {
        let number = self.unit.module.globals.get_index_of(name).expect("a verified global");
        let shape = &self.function.values.array(array).shape;
        let sizes: String = shape.iter().map(|extent| format!("[{extent}]")).collect();
        let (element, variable) = (self.type_name(self.scalar(array)), self.arrays[array].clone());
        let (mut held, mut value) = (format!("{element}{sizes}"), format!("states::state{number}.get()"));
        if initial.is_some() || !is_native(self.scalar(array)) {
            held = format!("{}<{held}>", self.unit.support.need(Need::KeptState));
            let table = initial.map_or(String::new(), |initial| {
                let table = self.unit.names.claim(&format!("{variable}_initial"));
                self.line(&format!("const {element} {table}{sizes} = {initial};"));
                table
            });
            value += &format!(".value({table})");
        }
        let declaration = format!(
            "namespace states {{ sycl::ext::oneapi::experimental::device_global<{held}> state{number}; }}\n"
        );
        if !self.unit.prelude.contains(&declaration) {
            self.unit.prelude += &declaration;
        }
        self.line(&format!("auto &{variable} = {value};"));
    }
}

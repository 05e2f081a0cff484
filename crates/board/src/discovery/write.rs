//! Writes every field, with exact counts.

use std::fmt;

use super::*;

type Words = Vec<String>;

macro_rules! words {
    ($($field:expr),* $(,)?) => { [$($field.words()),*].concat() };
}

trait Field {
    fn words(&self) -> Words;
}

macro_rules! plain_fields {
    ($($plain:ty),*) => {$(
        impl Field for $plain {
            fn words(&self) -> Words {
                vec![self.to_string()]
            }
        }
    )*};
}
plain_fields!(u32, u64, usize, i32);

impl Field for bool {
    fn words(&self) -> Words {
        u32::from(*self).words()
    }
}

/// A name is one word, whatever it holds.
impl Field for str {
    fn words(&self) -> Words {
        vec![if self.is_empty() { "-".into() } else { self.replace([' ', '\0'], "_") }]
    }
}

impl Field for Words {
    fn words(&self) -> Words {
        self.clone()
    }
}

fn record(fields: Words) -> Words {
    words![fields.len(), fields]
}

fn list<T>(items: &[T], item: impl Fn(&T) -> Words) -> Words {
    words![items.len(), items.iter().flat_map(item).collect::<Words>()]
}

fn table<T>(items: &[T], item: impl Fn(&T) -> Words) -> Words {
    let width = items.first().map_or(0, |first| item(first).len());
    words![items.len(), width, items.iter().flat_map(item).collect::<Words>()]
}

fn when(condition: bool, fields: Words) -> Words {
    if condition { fields } else { Vec::new() }
}

fn flagged(fields: Option<Words>) -> Words {
    words![fields.is_some(), fields.unwrap_or_default()]
}

fn memory(memory: &Memory) -> Words {
    record(words![
        memory.name,
        memory.kind,
        memory.banks.len(),
        when(memory.banks.len() > 1, words![memory.configuration_address, memory.interleaved]),
        2,
        memory.banks.iter().flat_map(|bank| words![bank.start, bank.end]).collect::<Words>(),
        memory.allocation,
        memory.primary_interface,
        list(&memory.can_access, |name| name.words()),
        memory.id,
    ])
}

fn global(global: &Global) -> Words {
    let Global { name, address, bytes, host_access, can_skip_programming, in_register, reset_on_reuse } =
        global;
    words![
        name,
        format!("{address:#x}"),
        bytes,
        host_access,
        can_skip_programming,
        in_register,
        reset_on_reuse
    ]
}

fn program_pipe(pipe: &ProgramPipe) -> Words {
    let place = words![pipe.name, pipe.channel, pipe.in_register, pipe.register_address];
    words![place, pipe.to_device, pipe.to_host, pipe.item_bytes, pipe.depth, pipe.protocol, pipe.stall_free]
}

fn argument(argument: &Argument, has_names: bool) -> Words {
    let type_name = if argument.type_name.is_empty() { "0" } else { &argument.type_name };
    record(words![
        words![argument.address_space, argument.category, argument.bytes, argument.alignment],
        list(&argument.buffer_locations, |name| name.words()),
        when(argument.address_space == Argument::LOCAL_SPACE, words![argument.local.0, argument.local.1]),
        argument.qualifier,
        when(
            argument.qualifier == Argument::PIPE_QUALIFIER,
            flagged(argument.channel.as_deref().map(str::words))
        ),
        when(has_names, words![argument.name, type_name, argument.access]),
        flagged(argument.streaming.as_deref().map(str::words)),
    ])
}

fn kernel(kernel: &Kernel, has_names: bool) -> Words {
    record(words![
        words![kernel.name, kernel.register_address, kernel.register_bytes, kernel.fast_launch_depth],
        words![kernel.monitor_address, kernel.monitor_bytes],
        words![kernel.workgroup_invariant, kernel.workitem_invariant],
        words![kernel.vector_lanes, kernel.profiling_words],
        list(&kernel.arguments, |each| argument(each, has_names)),
        table(&kernel.print_formats, |(index, format)| words![index, format]),
        table(&kernel.local_spaces, |(space, bytes)| words![space, bytes]),
        kernel.required_work_group.iter().flat_map(u64::words).collect::<Words>(),
        list(&kernel.largest_work_group, u64::words),
        words![kernel.work_dimensions, kernel.uses_work_offset, kernel.is_sycl],
        flagged(kernel.streaming.as_ref().map(|(start, done)| words![start, done])),
    ])
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let dynamic_pipe =
            |pipe: &DynamicPipe| words![pipe.name, pipe.to_device, pipe.to_host, pipe.item_bytes, pipe.depth];
        let signal = |signal: &Signal| words![signal.port, signal.offset_bits, signal.bits];
        let device = record(words![
            words![self.hash, self.board, self.big_endian],
            list(&self.memories, memory),
            table(&self.dynamic_pipes, dynamic_pipe),
            self.has_argument_names,
            table(&self.globals, global),
            self.has_register_ring,
            table(&self.program_pipes, program_pipe),
            list(&self.sidebands, |group| words![group.pipe, table(&group.signals, signal)]),
        ]);
        let kernels = list(&self.kernels, |each| kernel(each, self.has_argument_names));
        formatter.write_str(&words![VERSION, device, kernels].join(" "))
    }
}

//! Host pipes: channels with a process at one end only.

use alluvion_ir::{
    ArrayType, Diagnostic, Fault, Function, HostPipe, Key, Kind, Module, Operation, Outlook, Port,
};

use crate::{Network, Wait};

fn declarations(function: &Function) -> impl Iterator<Item = &Operation> {
    function.body.iter().filter(|operation| matches!(operation.kind, Kind::StreamConstruct))
}

impl Network {
    /// Lists the region's host pipes. The end that a kernel uses gives each its direction.
    pub(crate) fn find_host_pipes(&mut self, module: &Module, region: &Function) -> Result<(), Diagnostic> {
        for (operation, stream) in declarations(region).zip(&self.streams) {
            let Some(name) = operation.attributes.get(Key::HOST_PIPE) else { continue };
            let refuse = |problem: &str| {
                Diagnostic::new("host-pipe", format!("the host pipe `{name}` {problem}"), &stream.span)
            };
            let (data, ends) = (&region.values[operation.result()], self.channels[stream.first_channel]);
            let register = operation.attributes.has(Key::HOST_REGISTER);
            let argument = operation.attributes.get(Key::HOST_ARGUMENT).map(|position| position as usize);
            let (item, depth) = (&stream.stream_type.item, self.depth(stream.first_channel));
            let array = ArrayType::new(item.element(), item.shape());
            if region.name != module.top().name {
                return Err(refuse("must belong to the top region")
                    .help("declare it there, and pass it as an argument"));
            } else if !stream.stream_type.shape.is_empty() {
                return Err(
                    refuse("cannot be an array of pipes").help("declare each under a name of its own")
                );
            } else if self.host_pipes.iter().any(|(_, other)| other.port.name == name) {
                return Err(refuse("is declared twice"));
            } else if register && (array.bytes() > 8 || depth != 1 || argument.is_some()) {
                return Err(refuse(
                    "is a register, so it holds one item of at most 64 bits and cannot be a parameter",
                ));
            } else if ends.reader.is_some() == ends.writer.is_some() {
                let problem = if ends.reader.is_some() {
                    "is both read and written by kernels"
                } else {
                    "is used by no kernel"
                };
                return Err(refuse(problem)
                    .help("one kernel gets from it or puts into it, and the host has the other end"));
            }
            let port = Port {
                name: name.to_owned(),
                array,
                record: data.record.clone(),
                written: false,
                image: None,
            };
            let to_device = ends.reader.is_some();
            self.host_pipes
                .push((stream.first_channel, HostPipe { port, depth, to_device, register, argument }));
        }
        Ok(())
    }

    /// The fault of a run that has no board, if it needs one.
    pub fn require_no_host(&self) -> Result<(), Fault> {
        self.host_pipes.first().map_or(Ok(()), |(channel, pipe)| {
            let problem = format!("`{}` is a host pipe, so build for target=\"emulator\"", pipe.port.name);
            Err(Fault::new(alluvion_ir::FaultKind::Value, problem, &self.stream_of(*channel).span))
        })
    }

    pub(crate) fn is_host_pipe(&self, channel: usize) -> bool {
        self.host_pipes.iter().any(|(own, _)| *own == channel)
    }

    fn user_of(&self, channel: usize) -> usize {
        let ends = self.channels[channel];
        ends.reader.or(ends.writer).expect("a host pipe has one end in the region")
    }

    /// The waits that the host cannot end, whatever it does.
    fn hopeless(&self, waits: &[Option<Wait>]) -> Vec<Option<Wait>> {
        let host_matters = self.host_pipes.iter().any(|(channel, _)| waits[self.user_of(*channel)].is_some());
        let (mut dependents, mut hopeful) = (vec![Vec::new(); waits.len()], Vec::new());
        for (process, wait) in waits.iter().enumerate() {
            match wait {
                Some(wait) if self.is_host_pipe(wait.channel) || wait.polls && host_matters => {
                    hopeful.push(process)
                }
                Some(wait) => {
                    if let Some(partner) = self.partner(wait) {
                        dependents[partner].push(process);
                    }
                }
                None => {}
            }
        }
        let mut hopeless = waits.to_vec();
        while let Some(process) = hopeful.pop() {
            hopeless[process] = None;
            hopeful.append(&mut dependents[process]);
        }
        hopeless
    }

    /// The deadlock, if no process can ever go on.
    pub fn deadlock_despite_host(&self, waits: &[Option<Wait>]) -> Option<Fault> {
        (self.hopeless(waits).iter().flatten().count() == waits.iter().flatten().count())
            .then(|| self.deadlock(waits))
    }

    /// See [`alluvion_ir::HostLink::wait`].
    pub fn outlooks(&self, waits: &[Option<Wait>]) -> Vec<Outlook> {
        let hopeless = self.hopeless(waits);
        let deadlock = hopeless
            .iter()
            .any(Option::is_some)
            .then(|| Outlook::Deadlocked(self.deadlock(&hopeless).diagnostic.to_string()));
        let on_host = |process: &usize| {
            waits[*process].as_ref().is_some_and(|wait| wait.polls || self.is_host_pipe(wait.channel))
        };
        let lines: Vec<_> =
            (0..waits.len()).filter(on_host).take(40).map(|process| self.describe(process, waits)).collect();
        let needs_host = Outlook::NeedsHost(lines.join("\n"));
        let outlook = |process: usize| match (&waits[process], &hopeless[process], &deadlock) {
            (None, ..) => Outlook::Ended(format!("its kernel `{}` has finished", self.processes[process])),
            (_, Some(_), Some(deadlock)) => deadlock.clone(),
            _ => needs_host.clone(),
        };
        let pipes = self.host_pipes.iter().map(|(channel, _)| outlook(self.user_of(*channel)));
        pipes.chain([deadlock.clone().unwrap_or_else(|| needs_host.clone())]).collect()
    }
}

//! Writes the operations that the slice keeps as code.

use alluvion_ir::Kind;
use indexmap::IndexSet;
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;

use super::{Place, Slicer};
use crate::model::{Action, site_of};
use crate::rehearsal::code::{Flow, Instruction, Loop, Register};
use crate::script::label;

/// What the code of a loop changes beyond one trip.
#[derive(Default)]
struct Changes {
    registers: IndexSet<Register>,
    channels: IndexSet<usize>,
    clients: IndexSet<usize>,
}

impl Slicer<'_> {
    /// `None` if kernels decide each other's control in a circle.
    pub(super) fn body(&mut self, instance: usize) -> Option<Vec<Instruction>> {
        let mut code = self.sets(instance, None);
        code.extend(self.block(instance, &self.outline(instance).body, &mut Changes::default())?);
        Some(code)
    }

    fn sets(&mut self, instance: usize, node: Option<usize>) -> Vec<Instruction> {
        self.formulas.remove(&(instance, node)).unwrap_or_default()
    }

    fn block(&mut self, instance: usize, nodes: &[usize], changes: &mut Changes) -> Option<Vec<Instruction>> {
        let mut code = Vec::new();
        for &node in nodes {
            if self.kept.contains(&(instance, node)) {
                self.write((instance, node), &mut code, changes)?;
            }
        }
        Some(code)
    }

    fn write(&mut self, place: Place, code: &mut Vec<Instruction>, changes: &mut Changes) -> Option<()> {
        let ((instance, node), operation) = (place, self.operation(place));
        let (blocks, sets) = (&self.outline(instance).nodes[node].blocks, self.sets(instance, Some(node)));
        let channel = self.channel(place).filter(|channel| !self.channels[*channel].fields.is_empty());
        code.extend(label(operation).map(Instruction::Label));
        match &operation.kind {
            Kind::For(_) | Kind::While { .. } => code.push(self.write_loop(place, sets, changes)?),
            Kind::If { condition, .. } => {
                let [then, otherwise] = [0, 1].map(|which| self.block(instance, &blocks[which], changes));
                code.push(Instruction::If(self.whole(instance, *condition), then?, otherwise?));
            }
            Kind::Break => code.push(Instruction::Jump(Flow::Break)),
            Kind::Continue => code.push(Instruction::Jump(Flow::Continue)),
            Kind::Return(_) => code.push(Instruction::Jump(Flow::Return)),
            Kind::Stream { item: None, .. } => {
                changes.registers.extend(channel.map(|channel| self.channels[channel].position));
                let extractions = self.extractions.remove(&place).unwrap_or_default();
                code.extend(channel.map(Instruction::Get).into_iter().chain(extractions).chain(sets));
            }
            Kind::Stream { .. } => {
                let request = self.request(place);
                if let Some(Instruction::Request { client, .. }) = request {
                    changes.clients.insert(client);
                }
                changes.channels.extend(channel);
                code.extend(sets.into_iter().chain(channel.map(Instruction::Put)).chain(request));
            }
            kind => {
                if let [Instruction::Set(register, _)] = sets[..]
                    && matches!(kind, Kind::Store { .. })
                {
                    changes.registers.insert(register);
                }
                code.extend(sets);
                let site = site_of(operation).map(|site| self.model.code(instance).sites[site]);
                if let Some(site) = site.filter(|site| site.action == Action::Launch) {
                    code.push(self.launch(instance, site.target as usize)?);
                }
            }
        }
        Some(())
    }

    /// `body` begins with the fields of its counter.
    fn write_loop(
        &mut self,
        place: Place,
        mut body: Vec<Instruction>,
        outer: &mut Changes,
    ) -> Option<Instruction> {
        let (instance, outline, mut own) = (place.0, self.outline(place.0), Changes::default());
        let (blocks, operation) = (&outline.nodes[place.1].blocks, self.operation(place));
        body.extend(self.block(instance, &blocks[0], &mut own)?);
        if let Kind::While { condition, .. } = operation.kind {
            let leave = vec![Instruction::Jump(Flow::Break)];
            body.push(Instruction::If(self.whole(instance, condition), Vec::new(), leave));
            body.extend(self.block(instance, &blocks[1], &mut own)?);
        }
        own.registers
            .retain(|register| self.variables.get(register).is_none_or(|declared| *declared < place.1));
        outer.registers.extend(&own.registers);
        outer.channels.extend(&own.channels);
        outer.clients.extend(&own.clients);
        let count = operation.as_loop().map(|counted| self.count(instance, counted));
        let carried = own.registers.into_iter().chain(count.as_ref().map(|count| count.counter)).collect();
        let (channels, clients) = (own.channels.into_iter().collect(), own.clients.into_iter().collect());
        Some(Instruction::Loop(Box::new(Loop { count, body, carried, channels, clients })))
    }

    fn launch(&self, parent: usize, launch: usize) -> Option<Instruction> {
        let mut needs = DiGraphMap::<usize, ()>::new();
        for child in self.model.children(parent, launch) {
            needs.add_node(child);
        }
        for number in self.model.instances[parent].channels.clone() {
            let channel = &self.model.channels[number];
            if !self.channels[number].fields.is_empty() && needs.contains_node(channel.reader?) {
                needs.add_edge(channel.writer?, channel.reader?, ());
            }
        }
        toposort(&needs, None).ok().map(Instruction::Launch)
    }
}

//! A courier waits for a writer's fences in the kernel's place, and then gives a log's permits. The kernel goes on
//! meanwhile, unless it needs the stores itself.

use alluvion_ir::{Builder, Predicate, Scalar, Value};

use super::code::Code;
use super::network::{Network, SHORT_QUEUE};

/// A ticket says whether a fence was sent, then whether the kernel waits, and then has a bit for each stream of
/// permits. One of zeros is the last.
const FIRST_TARGET: u32 = 1;

#[derive(Clone)]
pub struct Courier {
    tickets: Value,
    replies: Value,
    permits: Vec<Value>,
    /// A variable of the kernel: whether a fence that it did not wait for may be under way.
    is_unsettled: Value,
}

impl Network<'_> {
    /// It takes over a writer's `answers`, and declares the kernel's variable here.
    pub fn courier(&mut self, builder: &mut Builder, answers: Value, permits: Vec<Value>) -> Courier {
        let name = builder.values.name(answers).to_owned();
        let width = FIRST_TARGET + 1 + permits.len() as u32;
        let tickets = self.stream(builder, &format!("{name}_tickets"), width, SHORT_QUEUE);
        // The port never waits, so there must be room for an answer to each ticket that is queued or in a pipeline.
        self.deepen(answers, 2 * SHORT_QUEUE);
        let replies = self.stream(builder, &format!("{name}_replies"), 1, 1);
        self.kernel(builder, format!("{name}_courier"), None, |builder| {
            builder.forever(|builder| {
                let ticket = builder.get(tickets);
                let stops = builder.compare_with(Predicate::Equal, ticket, 0);
                builder.break_if(stops);
                let was_sent = builder.field(ticket, 0, 1);
                builder.if_then(was_sent, |builder| _ = builder.get(answers));
                for (target, bit) in [replies].into_iter().chain(permits.iter().copied()).zip(FIRST_TARGET..)
                {
                    let is_wanted = builder.field(ticket, bit, 1);
                    builder.if_then(is_wanted, |builder| builder.put(target, &[]));
                }
            })
        });
        Courier {
            tickets,
            replies,
            permits,
            is_unsettled: builder.variable(Scalar::BOOL, Some("is_unsettled")),
        }
    }
}

/// A stream of permits, and whether it is to get one.
pub type Permit = (Value, Value);

impl Courier {
    /// Once memory has all that was stored, gives the `permit`, and lets a kernel that `waits` go on. `is_dirty` is
    /// the writer's variable, and `send_fence` sends its command.
    pub fn settle(
        &self,
        builder: &mut Builder,
        is_dirty: Value,
        waits: Value,
        permit: Option<Permit>,
        send_fence: impl FnOnce(&mut Builder),
    ) {
        let no = builder.unsigned(1, 0);
        let given = |stream: &Value| permit.filter(|(own, _)| own == stream).map_or(no, |(_, gives)| gives);
        let [has_stored, was_unsettled] =
            [is_dirty, self.is_unsettled].map(|variable| builder.read(variable));
        let [must_wait, acts, stays_unsettled] = builder.formula(|formula| {
            let is_behind = formula.term(has_stored) | formula.term(was_unsettled);
            let must_wait = formula.term(waits) & is_behind;
            let gives = formula.term(permit.map_or(no, |(_, gives)| gives));
            [must_wait, must_wait | gives, is_behind & !must_wait].map(|term| term.value)
        });
        builder.if_then(acts, |builder| {
            builder.if_then(has_stored, send_fence);
            let fields = [has_stored, must_wait].into_iter().chain(self.permits.iter().map(given));
            builder.put(self.tickets, &Vec::from_iter(fields));
            builder.set(is_dirty, 0);
            builder.write(self.is_unsettled, stays_unsettled);
        });
        builder.if_then(must_wait, |builder| _ = builder.get(self.replies));
    }

    pub fn stop(&self, builder: &mut Builder) {
        builder.put(self.tickets, &[]);
    }
}

//! Variables in which native code counts its own steps, which is far cheaper than telling of each.

use alluvion_ir::{Binary, Builder, Predicate, Scalar, Value};

pub struct Totals {
    /// One more than the last step.
    last: Value,
    /// For each step: how often it followed another, and its trips.
    counts: Vec<[Value; 2]>,
}

impl Totals {
    pub fn new(builder: &mut Builder, steps: usize) -> Self {
        let mut variable = || builder.variable(Scalar::INT64, None);
        Self { last: variable(), counts: (0..steps).map(|_| [variable(), variable()]).collect() }
    }

    pub fn count(&self, builder: &mut Builder, step: usize) {
        let (last, own) = (builder.load(self.last, Vec::new()), builder.constant(Scalar::INT64, step + 1));
        builder.store(own, self.last, Vec::new());
        let is_entered = builder.compare(Predicate::NotEqual, last, own);
        let more = [builder.cast(is_entered, Scalar::INT64), builder.constant(Scalar::INT64, 1)];
        for (variable, more) in self.counts[step].into_iter().zip(more) {
            let count = builder.load(variable, Vec::new());
            let sum = builder.binary(Binary::Add, count, more);
            builder.store(sum, variable, Vec::new());
        }
    }

    /// Each step's number, and its counts.
    pub fn read(&self, builder: &mut Builder) -> Vec<[Value; 3]> {
        let read = |(step, counts): (usize, &[Value; 2])| {
            let [runs, trips] = counts.map(|variable| builder.load(variable, Vec::new()));
            [builder.constant(Scalar::INT64, step), runs, trips]
        };
        self.counts.iter().enumerate().map(read).collect()
    }
}

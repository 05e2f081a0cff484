//! Reads conditions as affine inequalities, where they are that.

use num_traits::{One, ToPrimitive};
use rustc_hash::FxHashMap;

use crate::{Affine, Binary, Function, Kind, Operation, Predicate, Scalar, Value, Values, walk};

/// More facts than this about one condition are dropped, which is safe.
const MAX_FACTS: usize = 32;

/// For each condition, expressions that are at least zero when it is false, and when it is true.
#[derive(Clone, Default)]
pub struct Guards {
    facts: FxHashMap<Value, [Vec<Affine>; 2]>,
    indices: FxHashMap<Value, Affine>,
}

impl Guards {
    pub fn new(function: &Function) -> Self {
        let mut guards = Self::default();
        walk(&function.body, &mut |operation| guards.record(operation, &function.values));
        guards
    }

    /// Expressions that are at least zero whenever `condition` has the given outcome.
    pub fn facts(&self, condition: Value, outcome: bool) -> &[Affine] {
        self.facts.get(&condition).map_or(&[], |facts| &facts[usize::from(outcome)])
    }

    /// The expression with the results of `Apply` and of constants written out.
    pub fn expand(&self, expression: &Affine) -> Affine {
        expression.map(&mut |value| self.indices.get(&value).cloned().unwrap_or(value.into()))
    }

    pub fn record(&mut self, operation: &Operation, values: &Values) {
        let Some(&result) = operation.results.first() else { return };
        match (&operation.kind, values.scalar(result)) {
            (Kind::Apply(expression), _) => drop(self.indices.insert(result, self.expand(expression))),
            (Kind::Constant(raw), Scalar::Index) => {
                self.indices.extend(raw.to_i64().map(|constant| (result, constant.into())))
            }
            (Kind::Constant(raw), Scalar::BOOL) => {
                let mut facts = [Vec::new(), Vec::new()];
                facts[usize::from(!raw.is_one())].push((-1).into());
                self.facts.insert(result, facts);
            }
            (Kind::Compare(predicate, left, right), _) if values.scalar(*left) == Scalar::Index => {
                let excess = self.expand(&(Affine::from(*left) - *right));
                let facts = [predicate.negated(), *predicate].map(|predicate| match predicate {
                    Predicate::Equal => vec![excess.clone(), -excess.clone()],
                    Predicate::NotEqual => Vec::new(),
                    Predicate::Less => vec![-excess.clone() - 1],
                    Predicate::LessEqual => vec![-excess.clone()],
                    Predicate::Greater => vec![excess.clone() - 1],
                    Predicate::GreaterEqual => vec![excess.clone()],
                });
                self.facts.insert(result, facts);
            }
            (Kind::Binary(operator, left, right), Scalar::BOOL) => {
                let both = |outcome| {
                    self.facts(*left, outcome)
                        .iter()
                        .chain(self.facts(*right, outcome))
                        .take(MAX_FACTS)
                        .cloned()
                        .collect()
                };
                let facts = match operator {
                    Binary::And => [Vec::new(), both(true)],
                    Binary::Or => [both(false), Vec::new()],
                    Binary::Xor if self.facts(*right, false) == [Affine::from(-1)] => {
                        [true, false].map(|outcome| self.facts(*left, outcome).to_vec())
                    }
                    _ => return,
                };
                self.facts.insert(result, facts);
            }
            _ => {}
        }
    }
}

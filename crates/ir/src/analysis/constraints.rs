//! Decides whether linear constraints can have an integer solution.
//!
//! Equalities are solved exactly, which includes the GCD test. Inequalities go through
//! Fourier-Motzkin elimination, tightened to integers at each step. "No solution" is always
//! right; "may have one" is also the answer to a system that grows too large.

use num_integer::Integer;
use rustc_hash::FxHashMap;

const MAX_ROWS: usize = 600;

/// `constant + Σ coefficients[v] * v`. Missing coefficients are zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    pub coefficients: Vec<i128>,
    pub constant: i128,
}

impl Linear {
    pub fn constant(constant: i128) -> Self {
        Self { coefficients: Vec::new(), constant }
    }

    /// `self + factor * other`, for numbers that came from 64-bit ones.
    pub fn plus(mut self, factor: i128, other: &Self) -> Self {
        self.coefficients.resize(self.coefficients.len().max(other.coefficients.len()), 0);
        for (sum, term) in self.coefficients.iter_mut().zip(&other.coefficients) {
            *sum += factor * term;
        }
        self.constant += factor * other.constant;
        self
    }

    pub fn minus(self, other: &Self) -> Self {
        self.plus(-1, other)
    }

    pub fn offset(mut self, amount: i128) -> Self {
        self.constant += amount;
        self
    }

    /// `own * self + factor * other` for rows of one length, unless it overflows.
    fn combined(&self, own: i128, factor: i128, other: &Self) -> Option<Self> {
        let mix = |left: i128, right: i128| {
            left.checked_mul(own)?
                .checked_add(right.checked_mul(factor)?)
                .filter(|sum| sum.unsigned_abs() < 1 << 120)
        };
        let coefficients =
            self.coefficients.iter().zip(&other.coefficients).map(|(left, right)| mix(*left, *right));
        Some(Self {
            coefficients: coefficients.collect::<Option<_>>()?,
            constant: mix(self.constant, other.constant)?,
        })
    }

    /// Divides by the coefficients' GCD, rounding the constant down. Gives the GCD and whether
    /// the constant divided evenly.
    fn reduce(&mut self) -> (i128, bool) {
        let divisor = self.coefficients.iter().fold(0, |divisor: i128, term| {
            if divisor == 1 || *term == 0 { divisor } else { divisor.gcd(term) }
        });
        if divisor <= 1 {
            return (divisor, divisor == 1 || self.constant == 0);
        }
        let even = self.constant % divisor == 0;
        for term in self.coefficients.iter_mut() {
            *term /= divisor;
        }
        self.constant = self.constant.div_euclid(divisor);
        (divisor, even)
    }
}

#[derive(Clone, Debug, Default)]
pub struct System {
    variables: usize,
    equalities: Vec<Linear>,
    inequalities: Vec<Linear>,
}

impl System {
    /// A new integer unknown.
    pub fn variable(&mut self) -> Linear {
        self.variables += 1;
        let mut coefficients = vec![0; self.variables];
        coefficients[self.variables - 1] = 1;
        Linear { coefficients, constant: 0 }
    }

    pub fn require_zero(&mut self, linear: Linear) {
        self.equalities.push(linear);
    }

    pub fn require_non_negative(&mut self, linear: Linear) {
        self.inequalities.push(linear);
    }

    pub fn may_have_solution(mut self) -> bool {
        for row in self.equalities.iter_mut().chain(&mut self.inequalities) {
            row.coefficients.resize(self.variables, 0);
        }
        self.solve().unwrap_or(true)
    }

    /// `None` when it gives up.
    fn solve(&mut self) -> Option<bool> {
        loop {
            if !self.eliminate_equalities()? || !self.tighten() {
                return Some(false);
            }
            if self.equalities.is_empty() {
                match self.cheapest_variable() {
                    Some(variable) => self.project_out(variable)?,
                    None => return Some(true),
                }
            }
        }
    }

    fn eliminate_equalities(&mut self) -> Option<bool> {
        while let Some(mut equality) = self.equalities.pop() {
            if !equality.reduce().1 {
                return Some(false);
            }
            let terms = equality.coefficients.iter().copied().enumerate().filter(|(_, term)| *term != 0);
            let Some((variable, pivot)) = terms.min_by_key(|(_, term)| term.abs()) else { continue };
            let (step, scale) = if pivot.abs() == 1 {
                (equality, -pivot)
            } else {
                // A change of variable that shrinks the other coefficients, as in Euclid's algorithm.
                let mut quotients = Linear {
                    coefficients: equality.coefficients.iter().map(|term| term.div_euclid(pivot)).collect(),
                    constant: 0,
                };
                quotients.coefficients[variable] = 0;
                self.equalities.push(equality);
                (quotients, -1)
            };
            for row in self.equalities.iter_mut().chain(&mut self.inequalities) {
                if row.coefficients[variable] != 0 {
                    *row = row.combined(1, scale * row.coefficients[variable], &step)?;
                }
            }
        }
        Some(true)
    }

    /// Keeps the strongest of parallel rows, and turns opposite rows that meet into an equality.
    /// False on a contradiction.
    fn tighten(&mut self) -> bool {
        let mut strongest = FxHashMap::<Vec<i128>, i128>::default();
        for mut row in self.inequalities.drain(..) {
            if row.reduce().0 != 0 {
                strongest
                    .entry(row.coefficients)
                    .and_modify(|known| *known = row.constant.min(*known))
                    .or_insert(row.constant);
            } else if row.constant < 0 {
                return false;
            }
        }
        for (coefficients, &constant) in &strongest {
            let opposite: Vec<_> = coefficients.iter().map(|term| -term).collect();
            let row = Linear { coefficients: coefficients.clone(), constant };
            match strongest.get(&opposite).map(|other| other + constant) {
                Some(..0) => return false,
                Some(0) => self.equalities.push(row),
                _ => self.inequalities.push(row),
            }
        }
        true
    }

    /// Prefers a variable whose elimination is exact over the integers, then the fewest new rows.
    fn cheapest_variable(&self) -> Option<usize> {
        let cost = |variable: usize| {
            let (mut counts, mut units) = ([0usize; 2], [true; 2]);
            for term in
                self.inequalities.iter().map(|row| row.coefficients[variable]).filter(|term| *term != 0)
            {
                counts[usize::from(term > 0)] += 1;
                units[usize::from(term > 0)] &= term.abs() == 1;
            }
            (counts != [0, 0]).then_some((!(units[0] || units[1]), counts[0] * counts[1], variable))
        };
        (0..self.variables).filter_map(cost).min().map(|(_, _, variable)| variable)
    }

    fn project_out(&mut self, variable: usize) -> Option<()> {
        let bounds: Vec<_> =
            self.inequalities.extract_if(.., |row| row.coefficients[variable] != 0).collect();
        let (lower, upper): (Vec<_>, Vec<_>) = bounds.iter().partition(|row| row.coefficients[variable] > 0);
        if self.inequalities.len() + lower.len() * upper.len() > MAX_ROWS {
            return None;
        }
        for below in &lower {
            for above in &upper {
                self.inequalities.push(below.combined(
                    -above.coefficients[variable],
                    below.coefficients[variable],
                    above,
                )?);
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every system that the solver calls empty is empty, and it finds nearly all that are.
    #[test]
    fn agrees_with_enumeration() {
        let mut state = 7u64;
        let mut draw = |span: i128| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as i128 % (2 * span + 1) - span
        };
        let (mut empty, mut missed) = (0, 0);
        for _ in 0..3000 {
            let mut system = System::default();
            for _ in 0..3 {
                let variable = system.variable();
                system.require_non_negative(Linear::constant(4).minus(&variable));
                system.require_non_negative(variable);
            }
            let mut row = || Linear { coefficients: vec![draw(4), draw(4), draw(4)], constant: draw(9) };
            let rows = [row(), row(), row()];
            system.require_zero(rows[0].clone());
            for row in rows[1..].iter() {
                system.require_non_negative(row.clone());
            }
            let solvable = (0..125).any(|point| {
                let at = |row: &Linear| {
                    row.constant
                        + row
                            .coefficients
                            .iter()
                            .zip([point % 5, point / 5 % 5, point / 25])
                            .map(|(a, x)| a * x)
                            .sum::<i128>()
                };
                at(&rows[0]) == 0 && at(&rows[1]) >= 0 && at(&rows[2]) >= 0
            });
            let claimed = system.may_have_solution();
            assert!(claimed || !solvable, "{rows:?}");
            empty += usize::from(!solvable);
            missed += usize::from(claimed && !solvable);
        }
        assert!(empty > 1000 && missed * 20 < empty, "missed {missed} of {empty}");
    }
}

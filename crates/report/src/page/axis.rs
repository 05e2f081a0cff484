//! A plot's axis, with ticks at round numbers.

pub struct Axis {
    logarithmic: bool,
    low: f64,
    high: f64,
    least_step: f64,
}

impl Axis {
    pub fn cycles(count: u64) -> Self {
        Self { logarithmic: false, low: 0.0, high: count.max(1) as f64, least_step: 1.0 }
    }

    /// One that holds the finite values with a margin. It is logarithmic if they are far apart.
    pub fn around(values: impl Iterator<Item = f64>) -> Self {
        let finite = values.filter(|value| value.is_finite()).map(|value| value.clamp(-1e300, 1e300));
        let ends = finite.map(|value| (value, value)).reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)));
        let (low, high) = ends.unwrap_or_default();
        let logarithmic = low > 0.0 && high / low > 8.0;
        let (low, high) = if logarithmic { (low.log10(), high.log10()) } else { (low, high) };
        let differ = high - low > (high.abs() * 1e-12).max(1e-300);
        let margin = if differ { (high - low) * 0.06 } else { (high.abs() * 0.1).max(1.0) };
        Self { logarithmic, low: low - margin, high: high + margin, least_step: f64::from(logarithmic) }
    }

    /// From 0 to 1. What lies outside goes to the nearer end.
    pub fn place(&self, value: f64) -> f64 {
        let value = if self.logarithmic { value.max(0.0).log10() } else { value };
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// Each tick's place and label.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        if self.logarithmic && self.high - self.low < 2.5 {
            let decades = (self.low.floor() as i32..=self.high as i32).map(|power| 10f64.powi(power));
            let values = decades.flat_map(|decade| [decade, 2.0 * decade, 5.0 * decade]);
            let shown = values.filter(|value| (self.low..=self.high).contains(&value.log10()));
            return shown.map(|value| (self.place(value), label(value))).collect();
        }
        let rough = (self.high - self.low) / 6.0;
        let decade = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|factor| factor * decade).into_iter().find(|step| *step >= rough);
        let step = step.unwrap_or(10.0 * decade).max(self.least_step);
        let counts = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        let tick = |count| match count as f64 * step {
            power if self.logarithmic => (self.place(10f64.powf(power)), label(10f64.powf(power))),
            value => (self.place(value), label(value)),
        };
        counts.map(tick).collect()
    }
}

fn label(value: f64) -> String {
    let tidy = |value: f64| format!("{value:.9e}").parse::<f64>().unwrap_or(value);
    match tidy(value).abs() {
        0.0 => "0".into(),
        1e-3..1e4 => tidy(value).to_string(),
        1e4..1e6 => format!("{}k", tidy(value / 1e3)),
        1e6..1e9 => format!("{}M", tidy(value / 1e6)),
        _ => format!("{:e}", tidy(value)),
    }
}

//! Compares two programs by running them on the same inputs.

use std::time::{Duration, Instant};

use alluvion_ir::{
    BigInt, Environment, Executable, FaultKind, Port, Scalar, fill_template, run_on_copies, subscripts_at,
};

/// Random data may keep a loop going for ever. Testing ends at the first run that takes this long.
const RUN_LIMIT: Duration = Duration::from_secs(10);
/// No further round starts after this.
const TESTING_LIMIT: Duration = Duration::from_secs(2);
const ROUNDS: usize = 8;

/// Small values come first, because they make valid subscripts and short loops.
#[derive(Clone, Copy)]
enum Style {
    Tiny,
    Small,
    Wide,
    Limits,
}

pub enum Comparison {
    /// They do not take or give the same things.
    Incomparable,
    /// They agreed in this many complete runs.
    Agreed(usize),
    Differed {
        /// The raw elements of each parameter.
        inputs: Vec<Vec<BigInt>>,
        difference: String,
    },
}

pub fn compare(programs: [&dyn Executable; 2]) -> Comparison {
    let [first, second] = programs.map(|program| program.signature());
    let outline = |port: &Port| (port.array.element, port.array.count(), port.array.is_dynamic());
    if first.parameters.len() != second.parameters.len()
        || !first.ports().map(outline).eq(second.ports().map(outline))
    {
        return Comparison::Incomparable;
    }
    let (mut random, mut agreed, start) = (fastrand::Rng::with_seed(0), 0, Instant::now());
    for _ in (0..ROUNDS).take_while(|round| *round == 0 || start.elapsed() < TESTING_LIMIT) {
        for style in [Style::Tiny, Style::Small, Style::Wide, Style::Limits] {
            let fill = |port: &Port| port.sample(|| draw(&mut random, port.array.element, style));
            let mut inputs: Vec<_> = first.parameters.iter().map(fill).collect();
            inputs.extend(first.ports().skip(inputs.len()).map(|result| vec![0; result.array.bytes()]));
            let left = run(programs[0], &inputs);
            let right = if let Err(FaultKind::Interrupted) = left {
                Err(FaultKind::Interrupted)
            } else {
                run(programs[1], &inputs)
            };
            let difference = match [left, right] {
                [_, Err(FaultKind::Interrupted)] => {
                    return Comparison::Agreed(agreed);
                }
                [Err(_), Err(_)] => continue,
                [Err(_), Ok(_)] => Some("only the first ends with an error".to_owned()),
                [Ok(_), Err(_)] => Some("only the second ends with an error".to_owned()),
                [Ok(left), Ok(right)] => {
                    let mut ports = first.ports().zip(left.outputs.iter().zip(&right.outputs));
                    let elements =
                        ports.find_map(|(port, (left, right))| first_difference(port, left, right));
                    elements
                        .or((left.printed != right.printed).then(|| "they print different text".to_owned()))
                }
            };
            if let Some(difference) = difference {
                let elements = |(port, slots): (&Port, &Vec<u8>)| port.array.element.unpack(slots).collect();
                let inputs = first.parameters.iter().zip(&inputs).map(elements).collect();
                return Comparison::Differed { inputs, difference };
            }
            agreed += 1;
        }
    }
    Comparison::Agreed(agreed)
}

fn draw(random: &mut fastrand::Rng, scalar: Scalar, style: Style) -> BigInt {
    let fraction = if scalar.is_integer() { 0.0 } else { random.f64() };
    match style {
        Style::Tiny => scalar.encode_f64(f64::from(random.u8(..2)) + fraction),
        Style::Small => scalar.encode_f64(
            f64::from(random.i8(if scalar.min_raw() < 0.into() || scalar.is_float() { -8 } else { 0 }..8))
                + fraction,
        ),
        Style::Wide if scalar.is_float() => {
            scalar.encode_f64((fraction - 0.5) * 2f64.powi(random.i32(-10..10)))
        }
        Style::Limits if scalar.is_float() => {
            let limits = [0.0, -0.0, 1.0, -1.0, 1e-40, 1e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
            scalar.encode_f64(limits[random.usize(..limits.len())])
        }
        Style::Wide => {
            let bytes: Vec<_> = (0..scalar.storage_bytes()).map(|_| random.u8(..)).collect();
            scalar.wrap(BigInt::from_signed_bytes_le(&bytes))
        }
        Style::Limits => {
            let limit = [scalar.min_raw(), scalar.max_raw(), 0.into()][random.usize(..3)].clone();
            scalar.wrap(limit + random.i8(-1..=1))
        }
    }
}

struct Trial {
    deadline: Instant,
    printed: String,
    outputs: Vec<Vec<u8>>,
}

impl Environment for Trial {
    fn poll(&mut self) -> bool {
        Instant::now() < self.deadline
    }

    fn print(&mut self, text: &str) -> bool {
        self.printed += text;
        self.printed.len() < 1 << 26
    }
}

fn run(program: &dyn Executable, inputs: &[Vec<u8>]) -> std::result::Result<Trial, FaultKind> {
    let mut trial =
        Trial { deadline: Instant::now() + RUN_LIMIT, printed: String::new(), outputs: Vec::new() };
    trial.outputs = run_on_copies(program, inputs, &mut trial).map_err(|fault| fault.kind)?;
    Ok(trial)
}

fn first_difference(port: &Port, left: &[u8], right: &[u8]) -> Option<String> {
    let scalar = port.array.element;
    let is_nan = |raw: &BigInt| scalar.is_float() && scalar.to_f64(raw).is_nan();
    if left == right {
        return None;
    }
    let mut pairs = scalar.unpack(left).zip(scalar.unpack(right)).enumerate();
    let (position, (left, right)) =
        pairs.find(|(_, (left, right))| left != right && !(is_nan(left) && is_nan(right)))?;
    let subscripts = subscripts_at(position, &port.array.shape);
    let place = if subscripts.is_empty() { String::new() } else { format!("{subscripts:?}") };
    let pieces =
        [format!("`{}{place}` is ", port.name), " from the first and ".into(), " from the second".into()];
    Some(fill_template(&pieces, [(scalar, left), (scalar, right)]))
}

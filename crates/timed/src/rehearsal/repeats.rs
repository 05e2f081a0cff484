//! Writes loops into a list of steps.

use alluvion_dataflow::ScriptStep;

/// A loop's body with more labels than this is left as it is.
const MAX_SEARCHED: usize = 1024;

/// Makes the steps from `start` on happen several times. The body is made as short as it can be, because the engine
/// sees a steady state only between two visits to one place.
pub fn repeat(steps: &mut Vec<ScriptStep>, start: usize, mut times: u64) {
    if times == 1 || steps.len() == start {
        return;
    }
    if let Some(labels) = written_out(&steps[start..]) {
        let repeats = |length: &usize| {
            labels.len() % length == 0 && labels[*length..] == labels[..labels.len() - length]
        };
        if let Some(length) = (1..=labels.len() / 2).find(repeats) {
            steps.truncate(start);
            steps.extend(labels[..length].iter().map(|label| ScriptStep::Labelled(*label)));
            times = times.saturating_mul((labels.len() / length) as u64);
        }
    }
    steps.insert(start, ScriptStep::Repeat(times));
    steps.push(ScriptStep::End((steps.len() - start) as u32));
}

/// `None` if there are too many.
fn written_out(steps: &[ScriptStep]) -> Option<Vec<u32>> {
    let (mut labels, mut loops) = (Vec::new(), Vec::new());
    for step in steps {
        match *step {
            ScriptStep::Labelled(label) if labels.len() < MAX_SEARCHED => labels.push(label),
            ScriptStep::Repeat(times) => loops.push((labels.len(), times)),
            ScriptStep::End(_) => {
                let (start, times) = loops.pop()?;
                let length =
                    (labels.len() - start).checked_mul(times as usize).filter(|all| *all <= MAX_SEARCHED)?;
                for place in start..start + length - (labels.len() - start) {
                    labels.push(labels[place]);
                }
            }
            _ => return None,
        }
    }
    Some(labels)
}

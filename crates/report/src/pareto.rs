//! The points of a search that nothing beats.

/// The positions of the points that no other matches in every score and betters in one, best first
/// score first. Less is better, and a point with a NaN is left out.
pub fn pareto_front<Scores: AsRef<[f64]>>(points: &[Scores]) -> Vec<usize> {
    let scores = |position: usize| points[position].as_ref();
    let mut order: Vec<_> =
        (0..points.len()).filter(|point| !scores(*point).iter().any(|score| score.is_nan())).collect();
    order.sort_by(|left, right| scores(*left).partial_cmp(scores(*right)).expect("there is no NaN"));
    // In this order a point can be beaten only by an earlier one, and then also by one on the front.
    let mut front: Vec<usize> = Vec::new();
    for point in order {
        let beats = |other: &usize| {
            scores(*other) != scores(point)
                && scores(*other).iter().zip(scores(point)).all(|(theirs, own)| theirs <= own)
        };
        if !front.iter().rev().any(beats) {
            front.push(point);
        }
    }
    front
}

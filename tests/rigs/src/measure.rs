//! Timing things side by side.

use std::time::Instant;

/// Seconds for one of each: the median of `rounds`, in which the sides take turns, so that a noisy
/// neighbour slows all. Each does `count` in a round. The first round only warms them up.
pub fn side_by_side<E, const SIDES: usize>(
    rounds: usize,
    count: usize,
    mut sides: [&mut dyn FnMut(usize) -> Result<(), E>; SIDES],
) -> Result<[f64; SIDES], E> {
    let mut times = [const { Vec::new() }; SIDES];
    for round in 0..=rounds {
        for (side, times) in sides.iter_mut().zip(&mut times) {
            let started = Instant::now();
            side(count)?;
            times.extend((round > 0).then(|| started.elapsed().as_secs_f64() / count as f64));
        }
    }
    Ok(times.map(|mut times| percentile(&mut times, 50)))
}

pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}

//! Between Gaussian noise and `(epsilon, delta)`. `mu` is the distance between two neighbours'
//! outputs, in standard deviations of the noise.

/// The largest mu that keeps `(epsilon, delta)`.
pub fn mu_for(epsilon: f64, delta: f64) -> f64 {
    bisect(1e4, |mu| epsilon_of(mu, delta) <= epsilon).0
}

/// An epsilon that `mu²/2`-zCDP implies at `delta`. Every order a > 1 gives a valid one, so an
/// imperfect search for the best order only errs upwards.
pub fn epsilon_of(mu: f64, delta: f64) -> f64 {
    let rho = mu * mu / 2.0;
    // The bound falls while this holds, in terms of a - 1.
    let (_, excess) = bisect(1e12, |excess| rho * excess * excess < -(delta * (1.0 + excess)).ln());
    let order = 1.0 + excess;
    let epsilon = order * rho + (excess / order).ln() - (delta * order).ln() / excess;
    epsilon.max(0.0) * (1.0 + 1e-12)
}

/// Two close values in `0..=most`: one where `holds` is true, and a larger one where it is false.
fn bisect(most: f64, holds: impl Fn(f64) -> bool) -> (f64, f64) {
    (0..100).fold((0.0, most), |(low, high), _| {
        let middle = (low + high) / 2.0;
        if holds(middle) { (middle, high) } else { (low, middle) }
    })
}

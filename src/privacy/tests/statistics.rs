//! The statistics that the other tests rest on.

/// The chance that one Clopper-Pearson bound is wrong.
const ALPHA: f64 = 0.001;

/// Where in `low..high` a rising function reaches `target`.
fn solve(low: f64, high: f64, target: f64, rising: impl Fn(f64) -> f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low + high) / 2.0;
        if rising(middle) < target { (middle, high) } else { (low, middle) }
    };
    (0..60).fold((low, high), halve).0
}

pub fn normal_cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x / 2f64.sqrt())
}

pub fn normal_quantile(share: f64) -> f64 {
    solve(-10.0, 10.0, share, normal_cdf)
}

/// The Clopper-Pearson lower bound on a rate.
pub fn at_least(hits: u32, runs: u32) -> f64 {
    let ln_factorial = |count: u32| libm::lgamma(f64::from(count) + 1.0);
    let that_many_or_more = |rate: f64| {
        let exactly = |count: u32| {
            let ways = ln_factorial(runs) - ln_factorial(count) - ln_factorial(runs - count);
            (ways + f64::from(count) * rate.ln() + f64::from(runs - count) * (-rate).ln_1p()).exp()
        };
        // Below the observed rate the terms only fall.
        (hits..=runs).map(exactly).take_while(|&term| term > 1e-15).sum()
    };
    solve(0.0, f64::from(hits) / f64::from(runs), ALPHA, that_many_or_more)
}

/// The Clopper-Pearson upper bound on a rate.
pub fn at_most(hits: u32, runs: u32) -> f64 {
    1.0 - at_least(runs - hits, runs)
}

/// Pearson's statistic, in standard deviations from what a true fit gives.
pub fn misfit(counts: &[u32], shares: impl Fn(usize) -> f64) -> f64 {
    let (total, freedom) = (f64::from(counts.iter().sum::<u32>()), counts.len() as f64 - 1.0);
    let term = |(bin, &count): (usize, &u32)| {
        (f64::from(count) - total * shares(bin)).powi(2) / (total * shares(bin))
    };
    (counts.iter().enumerate().map(term).sum::<f64>() - freedom) / (2.0 * freedom).sqrt()
}

#[test]
fn bounds_match_closed_forms() {
    assert!((at_least(20, 20) - ALPHA.powf(1.0 / 20.0)).abs() < 1e-9);
    assert!((at_least(1, 20) - (1.0 - (1.0 - ALPHA).powf(1.0 / 20.0))).abs() < 1e-9);
    assert!((normal_quantile(0.975) - 1.959_964).abs() < 1e-6);
    let by_normal = 0.5 + normal_quantile(1.0 - ALPHA) * (0.25f64 / 1e5).sqrt();
    assert!((at_most(50_000, 100_000) - by_normal).abs() < 2e-5);
}

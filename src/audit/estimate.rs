//! Measurements with their 95% intervals.

const Z: f64 = 1.96;

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    /// NaN if there was nothing to measure.
    pub value: f64,
    pub interval: [f64; 2],
    pub n: usize,
}

/// Wilson's interval, `z` standard errors wide on each side.
pub fn wilson(successes: usize, n: usize, z: f64) -> [f64; 2] {
    let (share, n) = (successes as f64 / n as f64, n as f64);
    let reach = z * (share * (1.0 - share) / n + z * z / (4.0 * n * n)).sqrt();
    let end = |reach: f64| (share + z * z / (2.0 * n) + reach) / (1.0 + z * z / n);
    [end(-reach).clamp(0.0, share), end(reach).clamp(share, 1.0)]
}

impl Estimate {
    pub const NONE: Self = Self { value: f64::NAN, interval: [f64::NAN; 2], n: 0 };

    pub fn share(outcomes: impl IntoIterator<Item = bool>) -> Self {
        let (successes, n) =
            outcomes.into_iter().fold((0, 0), |(sum, n), it| (sum + usize::from(it), n + 1));
        if n == 0 {
            return Self::NONE;
        }
        Self { value: successes as f64 / n as f64, interval: wilson(successes, n, Z), n }
    }

    /// Values that are NaN are left out.
    pub fn mean(values: impl IntoIterator<Item = f64>) -> Self {
        let values = Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
        let n = values.len() as f64;
        let value = values.iter().sum::<f64>() / n;
        let variance =
            values.iter().map(|it| (it - value).powi(2)).sum::<f64>() / (n - 1.0).max(1.0);
        Self::around(value, (variance / n).sqrt(), values.len())
    }

    pub fn around(value: f64, standard_error: f64, n: usize) -> Self {
        Self { value, interval: [value - Z * standard_error, value + Z * standard_error], n }
    }

    /// Through a function that never falls.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        if self.value.is_nan() {
            return self;
        }
        Self { value: rising(self.value), interval: self.interval.map(rising), n: self.n }
    }

    pub fn within(self, low: f64, high: f64) -> Self {
        self.map(|value| value.clamp(low, high))
    }

    pub fn value(&self) -> Option<f64> {
        Some(self.value).filter(|value| value.is_finite())
    }
}

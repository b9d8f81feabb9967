//! What `PowerTransformer` and `QuantileTransformer` make of one number.

/// `(e^(power * log) - 1) / power`, and its limit for a power of 0.
fn raised(log: f64, power: f64) -> f64 {
    if power.abs() < 1e-19 { log } else { (power * log).exp_m1() / power }
}

pub fn box_cox(x: f64, power: f64) -> f64 {
    raised(x.ln(), power)
}

pub fn yeo_johnson(x: f64, power: f64) -> f64 {
    if x >= 0.0 { raised(x.ln_1p(), power) } else { -raised((-x).ln_1p(), 2.0 - power) }
}

/// The share of the training values that lie below `x`. `table` has the quantiles, and then their shares.
/// What is within `margin` of an end counts as that end.
pub fn share_below(x: f64, table: &[f64], margin: f64) -> f64 {
    let (quantiles, shares) = table.split_at(table.len() / 2);
    let (Some(&least), Some(&most), false) = (quantiles.first(), quantiles.last(), x.is_nan()) else {
        return x;
    };
    if x - margin < least || (x == least && margin == 0.0) {
        return 0.0;
    }
    let above = quantiles.partition_point(|&own| own <= x);
    if x + margin > most || above == 0 || above == quantiles.len() {
        return 1.0;
    }
    let below = above - 1;
    if quantiles[below] == x {
        // Where a quantile is repeated, it is the mean of the first and the last share.
        return 0.5 * (shares[below] + shares[quantiles.partition_point(|&own| own < x).min(below)]);
    }
    let slope = (shares[above] - shares[below]) / (quantiles[above] - quantiles[below]);
    0.5 * ((slope * (x - quantiles[below]) + shares[below])
        - (slope * (quantiles[above] - x) - shares[above]))
}

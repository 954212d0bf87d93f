//! Prints figures, and counts the targets that were missed.

/// Prints figures as they come.
#[derive(Default)]
pub struct Report {
    pub missed: usize,
}

impl Report {
    /// The target that ten times as many `things` take at most ten times the time.
    pub fn at_most_linear(&mut self, things: &str, small: f64, large: f64) {
        self.at_most(&format!("  for 10 times the {things}"), large / small, "times the time", 10.0);
    }

    /// The target that `value`, in `unit`, is no more than `most`.
    pub fn at_most(&mut self, what: &str, value: f64, unit: &str, most: f64) {
        self.target(what, &format!("{value:.1} {unit}"), &most.to_string(), value <= most);
    }

    pub fn target(&mut self, what: &str, figure: &str, target: &str, met: bool) {
        self.missed += usize::from(!met);
        figure_line(what, &format!("{figure}  ({} {target})", if met { "meets" } else { "MISSES" }));
    }
}

pub fn figure_line(what: &str, figure: &str) {
    println!("{what:<52}{figure}");
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

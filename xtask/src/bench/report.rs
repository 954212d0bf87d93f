//! Prints figures, and counts the targets that were missed.

/// Prints figures as they come.
#[derive(Default)]
pub struct Report {
    pub missed: usize,
}

impl Report {
    /// The target that ten times as many `things` take at most ten times the time.
    pub fn at_most_linear(&mut self, things: &str, small: f64, large: f64) {
        let figure = format!("{:.1} times the time", large / small);
        self.target(&format!("  for 10 times the {things}"), &figure, "10", large <= 10.0 * small);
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

//! A plot in inline SVG. Its labels are HTML beside it, so that they keep their size on any screen.

use super::markup::element;
use crate::view::plot::Plot;

/// The columns of the area. That is about one for each pixel, and bounds the page's size for any history.
const COLUMNS: usize = 800;

pub fn figure(plot: &Plot) -> String {
    // A round top, so that the line at half of it has a round label too.
    let step = 10_u64.pow(plot.top.ilog10().saturating_sub(1)) * 2;
    let top = u64::from(plot.top).next_multiple_of(step);
    let counts = plot.columns(COLUMNS);
    let steps =
        counts.chunk_by(|a, b| a == b).map(|run| format!("V{}h{}", top - u64::from(run[0]), run.len()));
    let outline = steps.collect::<Vec<_>>().concat();
    let [start, middle, end] = [0.0, 0.5, 1.0].map(|share| plot.time_at(share));
    let (first, last, most) = (counts[0], counts[COLUMNS - 1], plot.top);
    let (start_height, half) = (top - u64::from(first), top / 2);
    let picture = format!(
        r#"<div class="counts"><span>{top}</span><span>{half}</span><span>0</span></div>
<svg viewBox="0 0 {COLUMNS} {top}" preserveAspectRatio="none" role="img" aria-label="{first} {start}, {last} {end}, and {most} at most">
<path class="grid" d="M0 0H{COLUMNS}M0 {half}H{COLUMNS}M0 {top}H{COLUMNS}"/>
<path class="area" d="M0 {top}{outline}V{top}"/>
<path class="line" d="M0 {start_height}{outline}"/>
</svg>
<div class="times"><span>{start}</span><span>{middle}</span><span>{end}</span></div>"#
    );
    element("figure", plot.ink, &picture)
}

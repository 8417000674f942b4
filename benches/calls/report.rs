//! Medians over launches, as a table and as a chart.

use std::fmt::Write;

use crate::jobs::SUM_LENGTHS;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

/// For each case, in the order of the launches' output, our seconds and the baseline's.
#[derive(Default)]
pub struct Report(Vec<(String, Vec<[f64; 2]>)>);

impl Report {
    /// Takes in the output of one launch.
    pub fn add(&mut self, output: &str) {
        for line in output.lines() {
            let [name, ours, theirs] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let (Ok(ours), Ok(theirs)) = (ours.parse(), theirs.parse()) else { continue };
            match self.0.iter_mut().find(|(known, _)| known == name) {
                Some((_, times)) => times.push([ours, theirs]),
                None => self.0.push((name.into(), vec![[ours, theirs]])),
            }
        }
    }

    fn gains(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, times)| {
            (name.as_str(), median(times.iter().map(|[ours, theirs]| theirs / ours).collect()))
        })
    }

    pub fn table(&self) -> String {
        let mut text = "| Case | rankwise µs | baseline µs | baseline ÷ rankwise | range |\n|---|--:|--:|--:|--:|\n".to_owned();
        for ((_, times), (name, gain)) in self.0.iter().zip(self.gains()) {
            let [ours, theirs] =
                [0, 1].map(|side| 1e6 * median(times.iter().map(|pair| pair[side]).collect()));
            let ratios = times.iter().map(|[ours, theirs]| theirs / ours);
            let (low, high) = (ratios.clone().fold(f64::MAX, f64::min), ratios.fold(0.0, f64::max));
            let _ = writeln!(
                text,
                "| {name} | {ours:.3} | {theirs:.3} | {gain:.2} | {low:.2}–{high:.2} |"
            );
        }
        let gain_of = |n| {
            self.gains().find(|(name, _)| *name == format!("sum of {n}")).map(|(_, gain)| gain.ln())
        };
        if let Some(total) = SUM_LENGTHS.into_iter().map(gain_of).sum::<Option<f64>>() {
            let _ = writeln!(
                text,
                "| sums, geometric mean | | | {:.2} | |",
                (total / SUM_LENGTHS.len() as f64).exp()
            );
        }
        text
    }

    /// One bar for each case, and a line where the baseline stands.
    pub fn chart(&self, title: &str) -> String {
        let scale = 380.0 / self.gains().map(|(_, gain)| gain).fold(1.0, f64::max);
        let height = 62 + 20 * self.0.len();
        let text = |x: f64, y: usize, anchor: &str, words: &str| {
            let words = words.replace('&', "&amp;").replace('<', "&lt;");
            format!("<text x=\"{x:.0}\" y=\"{y}\" text-anchor=\"{anchor}\">{words}</text>\n")
        };
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"660\" height=\"{height}\" font-family=\"sans-serif\" \
             font-size=\"13\">\n<rect width=\"660\" height=\"{height}\" fill=\"white\"/>\n{}",
            text(330.0, 20, "middle", title)
        );
        for (y, (name, gain)) in (34..).step_by(20).zip(self.gains()) {
            let width = gain * scale;
            let _ = writeln!(
                svg,
                "<rect x=\"220\" y=\"{y}\" width=\"{width:.0}\" height=\"15\" fill=\"#3b7dbf\"/>"
            );
            svg += &(text(212.0, y + 12, "end", name)
                + &text(226.0 + width.max(scale), y + 12, "start", &format!("{gain:.1}×")));
        }
        let (one, foot) = (220.0 + scale, height - 24);
        let _ = writeln!(
            svg,
            "<path d=\"M{one:.0} 30V{foot}\" stroke=\"black\" stroke-dasharray=\"3\"/>"
        );
        svg + &text(one, foot + 14, "middle", "the C call") + "</svg>\n"
    }
}

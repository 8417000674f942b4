//! Medians over launches, as a table and as a chart.

use std::fmt::Write;

use crate::jobs::SUM_LENGTHS;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

#[derive(Default)]
pub struct Report {
    /// That of rank 0.
    pub processor: String,
    /// For each case, in the order of the launches' output, our seconds and the baseline's.
    cases: Vec<(String, Vec<[f64; 2]>)>,
}

impl Report {
    /// Takes in the output of one launch.
    pub fn add(&mut self, output: &str) {
        for line in output.lines() {
            if let Some(processor) = line.strip_prefix("processor\t") {
                self.processor = processor.into();
            }
            let [name, ours, theirs] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let (Ok(ours), Ok(theirs)) = (ours.parse(), theirs.parse()) else { continue };
            match self.cases.iter_mut().find(|(known, _)| known == name) {
                Some((_, times)) => times.push([ours, theirs]),
                None => self.cases.push((name.into(), vec![[ours, theirs]])),
            }
        }
    }

    fn gains(&self) -> impl Iterator<Item = (&str, f64)> {
        self.cases.iter().map(|(name, times)| {
            (name.as_str(), median(times.iter().map(|[ours, theirs]| theirs / ours).collect()))
        })
    }

    /// With a column for the baseline's best of its defaults and the `tuned` launches, if there are any.
    pub fn table(&self, tuned: &[Self]) -> String {
        let least = |name: &str| {
            let all = tuned.iter().chain([self]).flat_map(Self::gains);
            all.filter(|it| it.0 == name).map(|it| it.1).reduce(f64::min)
        };
        let best = |gain: Option<f64>| {
            gain.filter(|_| !tuned.is_empty()).map_or(String::new(), |gain| format!(" {gain:.2} |"))
        };
        let [title, rule] = if tuned.is_empty() { ["", ""] } else { [" best settings |", "--:|"] };
        let mut text = format!(
            "| Case | rankwise µs | baseline µs | baseline ÷ rankwise | range |{title}\n\
             |---|--:|--:|--:|--:|{rule}\n"
        );
        for ((_, times), (name, gain)) in self.cases.iter().zip(self.gains()) {
            let [ours, theirs] =
                [0, 1].map(|side| 1e6 * median(times.iter().map(|pair| pair[side]).collect()));
            let ratios = times.iter().map(|[ours, theirs]| theirs / ours);
            let (low, high) = (ratios.clone().fold(f64::MAX, f64::min), ratios.fold(0.0, f64::max));
            let _ = writeln!(
                text,
                "| {name} | {ours:.3} | {theirs:.3} | {gain:.2} | {low:.2}–{high:.2} |{}",
                best(least(name))
            );
        }
        let mean = |gain: &dyn Fn(&str) -> Option<f64>| {
            let logarithms = SUM_LENGTHS.iter().map(|n| Some(gain(&format!("sum of {n}"))?.ln()));
            Some((logarithms.sum::<Option<f64>>()? / SUM_LENGTHS.len() as f64).exp())
        };
        if let Some(gain) = mean(&|name| Some(self.gains().find(|it| it.0 == name)?.1)) {
            let _ =
                writeln!(text, "| sums, geometric mean | | | {gain:.2} | |{}", best(mean(&least)));
        }
        text
    }

    /// One bar for each case, and a line where the baseline stands.
    pub fn chart(&self, title: &str) -> String {
        let scale = 380.0 / self.gains().map(|(_, gain)| gain).fold(1.0, f64::max);
        let height = 62 + 20 * self.cases.len();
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
        svg + &text(one, foot + 14, "middle", "C") + "</svg>\n"
    }
}

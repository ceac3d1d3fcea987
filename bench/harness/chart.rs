//! The headline races as an SVG bar chart. Each race has its own linear scale.

use super::Unit;
use super::report::RaceResult;

const WIDTH: u32 = 760;
const ROW: u32 = 22;
const BARS_FROM: f64 = 190.0;
const LONGEST_BAR: f64 = 400.0;

const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#24292f}.job{font-weight:600}\
    .name{text-anchor:end}.page{fill:#fff}.ours{fill:#1a7f64}.peer{fill:#a8b1bb}\
    @media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.peer{fill:#57606a}}";

pub fn draw(races: &[RaceResult]) -> String {
    let mut y = ROW + 4;
    let mut body = format!(
        "<text x='16' y='{y}'>Wall time and peak memory. Shorter is better; each job has its own scale.</text>\n"
    );
    for race in races.iter().filter(|race| race.charted) {
        y += ROW + ROW / 2;
        body += &format!("<text class='job' x='16' y='{y}'>{}</text>\n", plain(&race.title));
        let slowest = race.rows.iter().map(|(_, figures)| figures.wall).fold(0.0, f64::max);
        for (name, figures) in &race.rows {
            y += ROW;
            let length = (figures.wall / slowest * LONGEST_BAR).max(1.5);
            let class = if name.starts_with("elfpatch") { "ours" } else { "peer" };
            body += &format!(
                "<text class='name' x='{}' y='{y}'>{}</text>\
                 <rect class='{class}' x='{BARS_FROM}' y='{}' width='{length:.1}' height='15'/>\
                 <text x='{:.1}' y='{y}'>{}, {}</text>\n",
                BARS_FROM - 8.0,
                plain(name),
                y - 12,
                BARS_FROM + length + 8.0,
                Unit::Seconds.show(figures.wall),
                Unit::Memory.show(figures.peak),
            );
        }
    }
    let height = y + ROW;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='{WIDTH}' height='{height}' \
         viewBox='0 0 {WIDTH} {height}'>\n<title>elfpatch beside its peers</title>\n\
         <style>{STYLE}</style>\n<rect class='page' width='100%' height='100%'/>\n{body}</svg>\n"
    )
}

/// Markdown as XML text.
fn plain(markdown: &str) -> String {
    markdown.replace('`', "").replace('&', "&amp;").replace('<', "&lt;")
}

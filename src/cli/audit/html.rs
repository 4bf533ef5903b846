//! A report as one HTML page, with its plots in SVG. It loads nothing and runs no script.

use super::tables;
use crate::audit::{Audit, CurvePoint, Tuning};
use crate::cli::display::Table;
use crate::leakage::Metric;
use crate::model::Settings;

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em;color:#1c2330}\
    table{border-collapse:collapse;margin:1em 0}td,th{padding:.2em .8em;border-bottom:1px solid #dde;text-align:left}\
    pre{white-space:pre-wrap;background:#f3f4f8;padding:.6em}svg{width:100%;font-size:12px}dt{font-weight:600}";
const BLUE: &str = "#2462b0";
const GREEN: &str = "#2a8a5c";
const RED: &str = "#c23b2e";

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn table(table: &Table) -> String {
    let row = |(at, row): (usize, &Vec<String>)| {
        let tag = if at == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            row.iter().map(|it| format!("<{tag}>{}</{tag}>", escaped(it))).collect::<String>()
        )
    };
    format!("<table>{}</table>", table.iter().enumerate().map(row).collect::<String>())
}

fn label(x: f64, y: f64, anchor: &str, colour: &str, text: impl std::fmt::Display) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{colour}">{text}</text>"#)
}

fn line(colour: &str, width: u8, points: impl IntoIterator<Item = (f64, f64)>) -> String {
    let points: String = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    format!(r#"<polyline fill="none" stroke="{colour}" stroke-width="{width}" points="{points}"/>"#)
}

/// Accuracy and linkage against epsilon, on a logarithmic axis.
fn curve_plot(Tuning { curve, measured, .. }: &Tuning) -> String {
    let epsilons = || curve.iter().chain(measured).map(|point| point.epsilon.ln());
    let (low, high) = (epsilons().fold(f64::MAX, f64::min), epsilons().fold(f64::MIN, f64::max));
    let x = |epsilon: f64| 50.0 + 720.0 * (epsilon.ln() - low) / (high - low).max(1e-9);
    let y = |share: f64| 290.0 - 250.0 * share;
    let mut parts = vec![label(410.0, 328.0, "middle", "#555", "epsilon")];
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        parts.extend([
            line("#dde", 1, [(50.0, y(share)), (770.0, y(share))]),
            label(42.0, y(share) + 4.0, "end", "#555", share),
        ]);
    }
    parts.extend(curve.iter().map(|it| label(x(it.epsilon), 308.0, "middle", "#555", it.epsilon)));
    let mut series = |place: f64, name, colour, value: fn(&CurvePoint) -> f64| {
        parts.push(line(colour, 2, curve.iter().map(|it| (x(it.epsilon), y(value(it))))));
        parts.push(label(place, 14.0, "start", colour, name));
    };
    series(50.0, "recall@10", BLUE, |it| it.recall_at_10);
    series(130.0, "mAP", GREEN, |it| it.map);
    series(180.0, "linkage attack", RED, |it| it.linkage_top1);
    if let Some(chosen) = measured {
        let at = x(chosen.epsilon);
        parts.extend([
            line("#555", 1, [(at, y(0.0)), (at, y(1.0))]),
            label(at, 33.0, "middle", "#555", "recommended"),
        ]);
    }
    format!(
        r#"<svg viewBox="0 0 820 335" role="img" aria-label="Accuracy and linkage against epsilon">{}</svg>"#,
        parts.concat()
    )
}

/// Each measured share, on a bar from guessing to no protection.
fn attack_plot(audit: &Audit) -> String {
    let is_share =
        |it: &&Metric| ["share", "auc", "cosine", "precision"].contains(&it.unit.as_str());
    let rows = audit
        .metrics
        .iter()
        .filter(is_share)
        .filter_map(|it| Some((it, it.value?, it.baseline?, it.unprotected?)));
    let x = |share: f64| 230.0 + 560.0 * share.clamp(0.0, 1.0);
    let (mut parts, mut y) = (Vec::new(), 20.0);
    parts.extend(
        [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| label(x(share), y - 6.0, "middle", "#555", share)),
    );
    for (metric, value, baseline, unprotected) in rows {
        y += 20.0;
        let colour = if metric.bound == crate::leakage::Bound::Lower { RED } else { BLUE };
        parts.extend([
            label(215.0, y + 4.0, "end", "#1c2330", escaped(&metric.name)),
            line("#ccd", 8, [(x(baseline), y), (x(unprotected), y)]),
            format!(r#"<circle cx="{:.1}" cy="{y}" r="5" fill="{colour}"/>"#, x(value)),
        ]);
    }
    format!(
        r#"<p>Each bar runs from guessing to no protection. The dot is this setting: red for an attack, blue for accuracy.</p><svg viewBox="0 0 820 {}" role="img" aria-label="Attacks and accuracy">{}</svg>"#,
        y + 20.0,
        parts.concat()
    )
}

pub fn page(settings: &Settings, tuning: Option<&Tuning>, audit: Option<&Audit>) -> String {
    let mut parts = vec![format!(
        r#"<!doctype html><html lang="en"><meta charset="utf-8"><title>Leakage report</title><style>{STYLE}</style><h1>Leakage report</h1>"#
    )];
    if let Some(tuning) = tuning {
        let verdict = format!("<h2>Choosing epsilon</h2><p>{}</p>", escaped(&tuning.verdict));
        parts.extend([verdict, curve_plot(tuning), table(&tables::curve(tuning))]);
    }
    if let Some(audit) = audit {
        let settings = escaped(&serde_json::json!(settings).to_string());
        parts.push(format!(
            "<h2>What still leaks</h2><pre>{settings}</pre><p>{}</p>",
            tables::introduction(audit)
        ));
        parts.extend([
            attack_plot(audit),
            table(&tables::metrics(audit)),
            "<h2>What each figure means</h2><dl>".into(),
        ]);
        parts.extend(audit.metrics.iter().map(|it| {
            let [name, meaning, attacker] =
                [&it.name, &it.meaning, it.attacker.as_deref().unwrap_or("")].map(escaped);
            format!("<dt>{name}</dt><dd>{meaning} <i>Attacker:</i> {attacker}</dd>")
        }));
        parts.push("</dl>".into());
    }
    parts.concat() + "</html>\n"
}

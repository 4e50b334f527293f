//! Collects the figures of all runs, and shows them side by side in Markdown.

use std::fmt;

use anyhow::{Result, ensure};

use crate::cluster::System;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gain,
    Cost,
    /// Summed over the runs, since a median would hide the one run with a failure.
    Count,
}

/// One number from one run.
pub(super) struct Figure {
    name: String,
    kind: Kind,
    value: f64,
}

impl Figure {
    /// More is better.
    pub(super) fn gain(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), kind: Kind::Gain, value }
    }

    /// Less is better.
    pub(super) fn cost(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), kind: Kind::Cost, value }
    }

    /// Of events that should not happen.
    pub(super) fn count(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), kind: Kind::Count, value }
    }
}

struct Row {
    title: String,
    name: String,
    kind: Kind,
    /// For each system, in ascending order.
    values: [Vec<f64>; 2],
}

#[derive(Default)]
pub(super) struct Table {
    rows: Vec<Row>,
}

impl Table {
    /// Also shows the figures at once, as a sign of progress.
    pub(super) fn record(
        &mut self,
        title: &str,
        system: System,
        figures: Vec<Figure>,
    ) -> Result<()> {
        let shown = figures.iter().map(|it| format!("{} = {}", it.name, round(it.value)));
        eprintln!("{title}: {system:?}: {}", shown.collect::<Vec<_>>().join("; "));
        for Figure { name, kind, value } in figures {
            ensure!(value.is_finite(), "the run was too short to measure {name}");
            let known = self.rows.iter().position(|row| row.title == title && row.name == name);
            let index = known.unwrap_or_else(|| {
                self.rows.push(Row { title: title.into(), name, kind, values: Default::default() });
                self.rows.len() - 1
            });
            let values = &mut self.rows[index].values[system as usize];
            values.push(value);
            values.sort_by(f64::total_cmp);
        }
        Ok(())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| workload | figure | Millrace | Apache Kafka | ratio |")?;
        writeln!(f, "| --- | --- | ---: | ---: | ---: |")?;
        let mut last_title = "";
        for row in &self.rows {
            let title = if row.title == last_title { "" } else { &row.title };
            last_title = &row.title;
            let [millrace, kafka] = row.values.each_ref().map(|values| cell(row.kind, values));
            writeln!(f, "| {title} | {} | {millrace} | {kafka} | {} |", row.name, ratio(row))?;
        }
        Ok(())
    }
}

fn cell(kind: Kind, sorted: &[f64]) -> String {
    match (sorted, median(sorted)) {
        (_, None) => String::new(),
        _ if kind == Kind::Count => sorted.iter().sum::<f64>().to_string(),
        ([low, .., high], Some(median)) => {
            format!("{} ({}–{})", round(median), round(*low), round(*high))
        }
        (_, Some(only)) => round(only),
    }
}

fn ratio(row: &Row) -> String {
    match (row.kind, row.values.each_ref().map(|values| median(values))) {
        (Kind::Gain, [Some(millrace), Some(kafka)]) => round(millrace / kafka) + "×",
        (Kind::Cost, [Some(millrace), Some(kafka)]) => round(kafka / millrace) + "×",
        _ => String::new(),
    }
}

fn median(sorted: &[f64]) -> Option<f64> {
    let upper = sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// To three significant digits, but never into the whole part.
fn round(value: f64) -> String {
    let decimals = if value > 0.0 { 2.0 - value.log10().floor() } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_show_medians_and_ratios_but_total_the_failures() {
        let mut table = Table::default();
        let runs = [
            (System::Millrace, 900.0, 0.5, 0.0),
            (System::Millrace, 3000.0, 0.25, 2.0),
            (System::Millrace, 1200.0, 0.125, 0.0),
            (System::Kafka, 600.0, 1.0, 0.0),
        ];
        for (system, rate, gap, failed) in runs {
            let figures = vec![
                Figure::gain("rate", rate),
                Figure::cost("gap", gap),
                Figure::count("failed", failed),
            ];
            table.record("load", system, figures).unwrap();
        }
        assert_eq!(
            table.to_string().lines().skip(2).collect::<Vec<_>>(),
            [
                "| load | rate | 1200 (900–3000) | 600 | 2.00× |",
                "|  | gap | 0.250 (0.125–0.500) | 1.00 | 4.00× |",
                "|  | failed | 2 | 0 |  |",
            ]
        );
    }
}

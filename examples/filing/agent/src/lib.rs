//! Explains a year's verdicts, and proposes the filing when it is asked to. It does no arithmetic
//! and does not hold back: whether the year can be filed is for the gate to say.

use proviso_guest::{Check, Host, Outcome, Report, Request, Result, Value, json};

fn run(host: &Host, request: &Request) -> Result<String> {
    let input = request.input.to_lowercase();
    let words: Vec<_> = input.split(|c: char| !c.is_alphanumeric()).collect();
    let mut years = words.iter().filter(|word| word.len() == 4).map(|word| word.parse::<u16>());
    let Some(year) = years.find_map(|year| year.ok()) else {
        return Ok("Which year is this about?".into());
    };

    let mut lines = explain(year, &host.report("year_end", json!({"year": year}))?);
    if words.iter().any(|word| ["file", "submit"].contains(word)) {
        lines.push(match host.propose("submit_filing", json!({"year": year}))? {
            Outcome::Applied { result, .. } => format!(
                "I have filed {year}, with revenue of {} and a profit of {}.",
                plain(&result["revenue"]),
                plain(&result["profit"])
            ),
            other => format!("I could not file {year}: {other}."),
        });
    }
    Ok(lines.join("\n"))
}

fn explain(year: u16, report: &Report) -> Vec<String> {
    let total = report.checks.len();
    if report.passed {
        return vec![format!("The books for {year} pass all {total} checks.")];
    }
    let blocks = |check: &&Check| !["pass", "inapplicable"].contains(&&*check.status);
    let blocking: Vec<_> = report.checks.iter().filter(blocks).collect();
    let passing = total - blocking.len();
    let headline =
        format!("The books for {year} are not fit to file: {passing} of {total} checks pass.");
    [headline].into_iter().chain(blocking.into_iter().flat_map(explain_check)).collect()
}

fn explain_check(check: &Check) -> Vec<String> {
    let Some(reason) = &check.reason else {
        return vec![format!("- {} cannot be checked until the above is put right.", check.id)];
    };
    let mut lines = vec![format!("- {}: {reason}.", check.id)];
    lines.extend(check.rule.iter().map(|rule| format!("  Rule: {rule}.")));
    let figures: Vec<_> =
        check.figures.iter().map(|(name, value)| format!("{name} = {}", plain(value))).collect();
    if !figures.is_empty() {
        lines.push(format!("  Figures: {}.", figures.join(", ")));
    }
    lines
}

/// A decimal arrives as a JSON string, and is shown without its quotes.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

proviso_guest::agent!(run);

#[cfg(test)]
mod tests;

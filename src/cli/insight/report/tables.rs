//! Prints a report as tables, each with only the columns that its rows can fill.

use anyhow::Result;

use crate::cli::insight::figures::{cost, print_gaps, time_of, timed_requests, tokens};
use crate::cli::output::{self, Left, Right, bar, counted, or_dash, prose, say};
use crate::insight::figures::Figures;
use crate::insight::percent;
use crate::insight::report::{Grouping, Report, Row, Sort, sort_by};

const BAR_WIDTH: usize = 12;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Column {
    Used,
    Cost,
    Share,
    Tokens,
    Requests,
    #[strum(serialize = "model time")]
    ModelTime,
    Calls,
    Failed,
    Rate,
    P50,
    P95,
    #[strum(serialize = "tool time")]
    ToolTime,
}

impl Column {
    fn cell(self, it: &Figures, total: &Figures) -> String {
        let tool_time = |millis| time_of(millis, it.timed_calls, it.untimed_calls);
        let share = |(part, all): (f64, f64)| percent(part / all.max(f64::EPSILON));
        match self {
            Column::Used => or_dash(it.skill_activations.map(|count| count.to_string())),
            Column::Cost => cost(it),
            Column::Share => or_dash(it.cost_usd.zip(total.cost_usd).map(share)),
            Column::Tokens => tokens(it),
            Column::Requests => it.requests.to_string(),
            Column::ModelTime => time_of(it.model_ms, timed_requests(it), it.untimed_requests),
            Column::Calls => it.calls.to_string(),
            Column::Failed => it.failures.to_string(),
            Column::Rate => or_dash(it.failure_rate.map(percent)),
            Column::P50 => tool_time(it.p50_ms.unwrap_or(0)),
            Column::P95 => tool_time(it.p95_ms.unwrap_or(0)),
            Column::ToolTime => tool_time(it.total_ms),
        }
    }
}

/// What a table is about.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Calls,
    Requests,
    CallsAndRequests,
    TokenKinds,
}

impl Subject {
    fn of(report: &Report) -> Subject {
        let is_by_tool = report.by.iter().any(|name| report.divides_only_calls(name));
        if report.by.iter().any(|name| name == Grouping::TokenKind.name()) {
            Subject::TokenKinds
        } else if is_by_tool || report.total.requests == 0 {
            Subject::Calls
        } else if report.total.calls == 0 {
            Subject::Requests
        } else {
            Subject::CallsAndRequests
        }
    }

    fn columns(self) -> &'static [Column] {
        use Column::*;
        match self {
            Subject::Calls => &[Calls, Failed, Rate, P50, P95, ToolTime],
            Subject::Requests => &[Cost, Share, Tokens, Requests, ModelTime],
            Subject::CallsAndRequests => &[Cost, Tokens, ModelTime, Calls, Failed, Rate, ToolTime],
            Subject::TokenKinds => &[Cost, Share, Tokens],
        }
    }

    fn has(self, row: &Figures) -> bool {
        match self {
            Subject::Calls => row.calls > 0 || row.skill_activations > Some(0),
            Subject::Requests => row.requests > 0 || row.skill_activations > Some(0),
            Subject::CallsAndRequests | Subject::TokenKinds => true,
        }
    }

    /// How long a row's bar is.
    fn measure(self, row: &Figures, charted: Sort) -> f64 {
        match (self, charted) {
            (Subject::Calls, Sort::Time) => row.total_ms as f64,
            _ => charted.value_in(row),
        }
    }

    fn charted(self, asked: Option<Sort>, total: &Figures) -> Sort {
        match (self, asked) {
            (Subject::Calls, None | Some(Sort::Cost | Sort::Tokens)) => Sort::Calls,
            (Subject::Calls | Subject::CallsAndRequests, Some(sort)) => sort,
            (_, Some(sort @ (Sort::Cost | Sort::Tokens))) => sort,
            _ if total.cost_usd.is_some() => Sort::Cost,
            _ => Sort::Tokens,
        }
    }
}

/// `spend` divides the cost, for a report that cannot.
pub fn print(report: Report, spend: Option<Report>, sort: Option<Sort>) -> Result<()> {
    let (subject, total) = (Subject::of(&report), report.total.clone());
    if let Some(spend) = spend {
        print_table(spend, Subject::Requests, sort)?;
        if total.calls > 0 {
            say!("")?;
            print_table(report, Subject::Calls, sort)?;
        }
        return print_gaps(&total);
    }
    print_table(report, subject, sort)?;
    match subject {
        Subject::Calls if total.requests > 0 => {
            let requests = counted(total.requests, "model request");
            let price = total.cost_usd.map(|_| format!(", for {}", cost(&total)));
            prose!(
                "\nCost belongs to no call. This work also made {requests}{}.",
                price.unwrap_or_default()
            )?;
            print_gaps(&Figures { untimed_requests: 0, ..total })
        }
        Subject::TokenKinds => print_gaps(&Figures { untimed_requests: 0, ..total }),
        _ => print_gaps(&total),
    }
}

fn print_table(report: Report, subject: Subject, sort: Option<Sort>) -> Result<()> {
    let Report { by, mut rows, total } = report;
    let charted = subject.charted(sort, &total);
    let is_by_time = by.iter().any(|name| matches!(name.parse(), Ok(Grouping::Time(_))));
    let counts_uses = total.skill_activations.is_some();
    rows.retain(|row| subject.has(&row.figures));
    if sort.is_none() && !is_by_time && !counts_uses {
        sort_by(&mut rows, charted);
    }
    if sort == Some(Sort::Time) && subject == Subject::Calls {
        rows.sort_by_key(|row| std::cmp::Reverse(row.figures.total_ms));
    }

    let mut columns = Vec::from_iter(counts_uses.then_some(Column::Used));
    columns.extend(subject.columns());
    let cells = |figures| Vec::from_iter(columns.iter().map(|it| it.cell(figures, &total)));
    let size = |row: &Row| subject.measure(&row.figures, charted);
    let largest = rows.iter().map(size).fold(f64::EPSILON, f64::max);

    let headings = columns.iter().map(|column| <&str>::from(*column)).chain([charted.into()]);
    let mut lines = vec![by.iter().cloned().chain(headings.map(str::to_owned)).collect()];
    for row in &rows {
        let name = |field: &String| row.group[field].clone().unwrap_or("(none)".to_owned());
        let bar = bar(size(row) / largest, BAR_WIDTH);
        lines.push(by.iter().map(name).chain(cells(&row.figures)).chain([bar]).collect());
    }
    let mut last_line = vec![String::new(); by.len()];
    last_line[0] = "total".to_owned();
    lines.push([last_line, cells(&total)].concat());
    let aligns = [vec![Left; by.len()], vec![Right; columns.len()], vec![Left]].concat();
    output::table("", &aligns, &lines)
}

//! The exports that pages offer.

use axum::response::{IntoResponse, Redirect, Response};
use http::header::CONTENT_DISPOSITION;
use paystile_engine::Problem;
use paystile_ledger::Day;

use super::{PageResult, Ui};
use crate::api::csv::for_excel;

/// An export with the first and last day of its period.
pub type Export = (Response, Option<Day>, Day);

/// The file is named for its period. A wrong filter leads back to its form, which marks it.
pub fn file(ui: &Ui, name: &str, export: Result<Export, Problem>) -> PageResult {
    let (export, first, last) = match export {
        Err(problem) if problem.field().is_some() => {
            return Ok(Redirect::to(&ui.query.link(ui.path.trim_end_matches(".csv"), &[])).into_response());
        }
        other => other?,
    };
    let start = first.map(|first| format!("{first}-")).unwrap_or_default();
    let disposition = format!("attachment; filename=\"{name}-{start}to-{last}.csv\"");
    Ok(([(CONTENT_DISPOSITION, disposition)], for_excel(export)).into_response())
}

//! Reads a file of YAML or JSON, within limits.

use std::path::Path;

use anyhow::anyhow;
use encoding_rs::UTF_8;
use serde_json::Value;
use serde_saphyr::ExternalMessageSource;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;

use crate::input;

// Room for the largest public APIs.
const LARGEST_FILE: usize = 64 << 20;
const MOST_VALUES: usize = 4_000_000;
const MOST_LEVELS: usize = 100;
const MOST_ALIASES: usize = 50_000;

/// JSON also goes through the YAML parser, which rejects a duplicate key that would otherwise hide an operation.
pub fn read(file: &Path) -> anyhow::Result<Value> {
    let text = input::decode(&input::read(file, LARGEST_FILE)?, UTF_8)?;
    let options = serde_saphyr::options! {
        // The caps on what aliases expand to stay at their defaults.
        budget: serde_saphyr::budget! {
            max_nodes: MOST_VALUES,
            max_events: 2 * MOST_VALUES,
            max_depth: MOST_LEVELS,
            max_aliases: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&text, options).map_err(|error| explain(&error, &text))
}

/// Rewords errors about limits, since the parser's messages use its internal option names.
fn explain(error: &serde_saphyr::Error, text: &str) -> anyhow::Error {
    let is_replay = matches!(error.original_error(), serde_saphyr::Error::AliasReplayLimitExceeded { .. });
    let too_deep = || anyhow!("it is nested more than {MOST_LEVELS} levels deep");
    let too_much = || anyhow!("its aliases expand too far; write it with fewer of them");
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => too_deep(),
        Some(BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }) => {
            anyhow!("it has more than {MOST_VALUES} keys and values; split it")
        }
        Some(BudgetBreach::Aliases { .. }) => anyhow!("it has more than {MOST_ALIASES} aliases"),
        Some(
            BudgetBreach::RecordedAnchorEvents { .. }
            | BudgetBreach::RecordedAnchorBytes { .. }
            | BudgetBreach::ScalarBytes { .. },
        ) => too_much(),
        // Very deep nesting hits the scanner's own limit before ours.
        _ if is_too_deep_to_scan(error) => too_deep(),
        _ if is_replay => too_much(),
        _ => {
            let line = error.location().map_or(0, |location| location.line() as usize);
            anyhow!(input::with_hint(&error.to_string(), text, line))
        }
    }
}

fn is_too_deep_to_scan(error: &serde_saphyr::Error) -> bool {
    let serde_saphyr::Error::ExternalMessage { source, .. } = error.original_error() else { return false };
    matches!(&**source, ExternalMessageSource::Parser(scan) if matches!(scan.kind(), ErrorKind::RecursionLimitExceeded))
}

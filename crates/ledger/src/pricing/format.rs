//! Where the common model APIs report their tokens.

use std::num::NonZeroU64;

use super::{Unit, UnitCount};
use crate::{Condition, Credits, Expected, Selector};

crate::named_enum! {
    Format {
        OpenAi = "openai",
        Anthropic = "anthropic",
        Gemini = "gemini",
    }
}

/// Credits for `per` tokens.
#[derive(Clone, Copy, Debug)]
pub struct TokenRates {
    pub per: NonZeroU64,
    pub input: Credits,
    pub output: Credits,
    /// `None` stands for the rate of `input`.
    pub cached_input: Option<Credits>,
    pub cache_write: Option<Credits>,
}

/// The text that a model produced before its call was cancelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextSeen {
    pub bytes: u64,
    /// The events that had any text. Each has at least one token.
    pub events: u64,
}

/// Alternative JSON Pointers to one figure.
type Figure = &'static [&'static str];

/// A list of figures stands for their sum.
struct Table {
    input: &'static [Figure],
    cached_input: &'static [Figure],
    cache_write: &'static [Figure],
    output: &'static [Figure],
    /// Whether `input` includes the two figures of the cache.
    input_includes_cache: bool,
    /// Where a request has the text of its prompt.
    prompt: &'static [&'static str],
    /// Where an event has the text that the model has just produced.
    produced: &'static [&'static str],
    /// A pointer, and the values at it that mark the last event with any tokens. No values stands for any.
    last_event: (&'static str, &'static [&'static str]),
}

const OPENAI: Table = Table {
    input: &[&["/usage/prompt_tokens", "/usage/input_tokens", "/response/usage/input_tokens"]],
    cached_input: &[&[
        "/usage/prompt_tokens_details/cached_tokens",
        "/usage/input_tokens_details/cached_tokens",
        "/response/usage/input_tokens_details/cached_tokens",
    ]],
    cache_write: &[&[
        "/usage/prompt_tokens_details/cache_write_tokens",
        "/usage/input_tokens_details/cache_write_tokens",
        "/response/usage/input_tokens_details/cache_write_tokens",
    ]],
    output: &[&["/usage/completion_tokens", "/usage/output_tokens", "/response/usage/output_tokens"]],
    input_includes_cache: true,
    prompt: &["/messages", "/prompt", "/suffix", "/input", "/instructions", "/tools"],
    produced: &[
        "/choices/0/text",
        "/choices/0/delta/content",
        "/choices/0/delta/refusal",
        "/choices/0/delta/reasoning",
        "/choices/0/delta/reasoning_content",
        "/choices/0/delta/tool_calls",
        "/choices/0/delta/function_call",
        "/delta",
    ],
    last_event: ("/type", &["response.completed", "response.incomplete"]),
};

const ANTHROPIC: Table = Table {
    input: &[&["/usage/input_tokens", "/message/usage/input_tokens"]],
    cached_input: &[&["/usage/cache_read_input_tokens", "/message/usage/cache_read_input_tokens"]],
    cache_write: &[&["/usage/cache_creation_input_tokens", "/message/usage/cache_creation_input_tokens"]],
    output: &[&["/usage/output_tokens", "/message/usage/output_tokens"]],
    input_includes_cache: false,
    prompt: &["/messages", "/system", "/tools"],
    produced: &["/delta/text", "/delta/thinking", "/delta/partial_json"],
    last_event: ("/type", &["message_stop"]),
};

const GEMINI: Table = Table {
    input: &[&["/usageMetadata/promptTokenCount"], &["/usageMetadata/toolUsePromptTokenCount"]],
    cached_input: &[&["/usageMetadata/cachedContentTokenCount"]],
    cache_write: &[],
    output: &[&["/usageMetadata/candidatesTokenCount"], &["/usageMetadata/thoughtsTokenCount"]],
    input_includes_cache: true,
    prompt: &["/contents", "/systemInstruction", "/system_instruction", "/tools"],
    produced: &[
        "/candidates/0/content/parts/0/text",
        "/candidates/0/content/parts/1/text",
        "/candidates/0/content/parts/0/functionCall",
    ],
    last_event: ("/candidates/0/finishReason", &[]),
};

/// About right for English and for code. Most other languages have more tokens than this gives.
pub const BYTES_PER_TOKEN: u64 = 4;

impl Format {
    pub(super) const INPUT: &str = "input";

    fn table(self) -> &'static Table {
        match self {
            Self::OpenAi => &OPENAI,
            Self::Anthropic => &ANTHROPIC,
            Self::Gemini => &GEMINI,
        }
    }

    /// No token counts toward two of them.
    pub fn units(self, rates: TokenRates) -> [Unit; 4] {
        let table = self.table();
        let selectors = |figures: &[Figure]| figures.iter().map(|figure| Selector::json(figure)).collect();
        let unit = |name, figures, rate: Option<Credits>| Unit {
            follows_input: rate.is_none(),
            ..Unit::new(name, selectors(figures), rate.unwrap_or(rates.input), rates.per)
        };
        let mut input = unit(Self::INPUT, table.input, Some(rates.input));
        if table.input_includes_cache {
            input.minus = selectors(&[table.cached_input, table.cache_write].concat());
        }
        [
            input,
            unit("cached_input", table.cached_input, rates.cached_input),
            unit("cache_write", table.cache_write, rates.cache_write),
            unit("output", table.output, Some(rates.output)),
        ]
    }

    /// The text under each of these pointers is part of a request's prompt.
    pub fn prompt(self) -> Selector {
        Selector::json(self.table().prompt)
    }

    /// The text under each of these pointers in an event is the model's output.
    pub fn produced(self) -> Selector {
        Selector::json(self.table().produced)
    }

    /// Holds for an event after which the figures are final.
    pub fn last_event(self) -> Condition {
        let (pointer, values) = self.table().last_event;
        Condition {
            selector: Selector::json(&[pointer]),
            equals: values.iter().copied().map(Expected::text).collect(),
        }
    }
}

/// Raises the counts of a format's units to an estimate from the text that passed.
pub(super) fn estimate(counts: &mut [Option<UnitCount>], prompt_length: u64, produced: TextSeen) {
    let [input, cached_input, cache_write, output, ..] = counts else { return };
    let tokens = |bytes: u64| UnitCount::new(bytes.div_ceil(BYTES_PER_TOKEN));
    let fresh =
        [*cached_input, *cache_write].into_iter().flatten().fold(tokens(prompt_length), UnitCount::minus);
    *input = (*input).max(Some(fresh));
    *output = (*output).max(Some(tokens(produced.bytes).max(UnitCount::new(produced.events))));
}

//! Statements that are written once and run on both databases.

use std::borrow::Cow;
use std::fmt::Write;

use foldhash::HashMap;

use super::value::Value;

/// Written with `$1` parameters, `= ANY($1)` for a list, and `::jsonb` after a column that is read as JSON.
pub(crate) struct Sql<'a> {
    pub(super) text: Cow<'static, str>,
    pub(super) values: Vec<Value<'a>>,
    /// Set when `values` holds many rows, one after another.
    pub(super) bulk: Option<&'static Bulk>,
    /// Its best plan depends on its values, so PostgreSQL is not to keep one.
    pub(super) ad_hoc: bool,
}

/// `sql!("… $1", value)`.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::sql::Sql::with($text, vec![$($value.into()),*])
    };
}
pub(super) use sql;

/// One row of a [`Bulk`].
macro_rules! values {
    ($($value:expr),+ $(,)?) => {
        [$($crate::store::value::Value::from($value)),+]
    };
}
pub(super) use values;

impl<'a> Sql<'a> {
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self::with(text, Vec::new())
    }

    pub fn with(text: impl Into<Cow<'static, str>>, values: Vec<Value<'a>>) -> Self {
        Self { text: text.into(), values, bulk: None, ad_hoc: false }
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.ad_hoc = true;
        self.text.to_mut().push_str(text);
        self
    }

    /// Appends `text`, in which each `?` stands for `value`.
    pub fn bind(&mut self, text: &str, value: impl Into<Value<'a>>) -> &mut Self {
        self.values.push(value.into());
        self.push(&text.replace('?', &format!("${}", self.values.len())))
    }

    /// Adds a condition if there is a value for it.
    pub fn and(&mut self, condition: &str, value: Option<impl Into<Value<'a>>>) -> &mut Self {
        match value {
            Some(value) => self.push(" AND ").bind(condition, value),
            None => self,
        }
    }

    pub(super) fn for_sqlite(&self) -> String {
        if let Some(bulk) = self.bulk {
            let parameters = bulk.join(|position, _, _| format!("?{position}"));
            return bulk.render(&format!("VALUES ({parameters})"), "", |position, _| format!("?{position}"));
        }
        let mut pieces = self.text.split("= ANY(");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for (list, rest) in pieces.filter_map(|piece| piece.split_once(')')) {
            let _ = write!(text, "IN (SELECT value FROM json_each({list})){rest}");
        }
        text.replace('$', "?").replace("::jsonb", "")
    }

    pub(super) fn for_postgres(&self) -> Cow<'_, str> {
        let Some(bulk) = self.bulk else { return Cow::Borrowed(&self.text) };
        let arrays = bulk.join(|position, _, kind| format!("${position}::{kind}[]"));
        let from = format!("FROM unnest({arrays}) AS given({})", bulk.join(|_, name, _| name.to_owned()));
        bulk.render(&format!("SELECT * {from}"), &from, |_, name| format!("given.{name}")).into()
    }
}

pub(super) const INT: &str = "bigint";
pub(super) const TEXT: &str = "text";
pub(super) const BLOB: &str = "bytea";

/// A statement for many rows: run once a row on SQLite, and once over `unnest` on PostgreSQL.
///
/// An insert says `{rows}` for its columns and values. An update says `{from}`, and `@name` for a value.
pub(crate) struct Bulk {
    pub text: &'static str,
    pub columns: &'static [(&'static str, &'static str)],
}

impl Bulk {
    pub fn of<'a, const N: usize>(&'static self, rows: impl IntoIterator<Item = [Value<'a>; N]>) -> Sql<'a> {
        debug_assert_eq!(N, self.columns.len());
        let rows = rows.into_iter();
        let mut values = Vec::with_capacity(rows.size_hint().0 * N);
        rows.for_each(|row| values.extend(row));
        Sql { text: self.text.into(), values, bulk: Some(self), ad_hoc: false }
    }

    fn join(&self, part: impl Fn(usize, &str, &str) -> String) -> String {
        (1..)
            .zip(self.columns)
            .map(|(position, (name, kind))| part(position, name, kind))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn render(&self, rows: &str, from: &str, value: impl Fn(usize, &str) -> String) -> String {
        let names = self.join(|_, name, _| name.to_owned());
        let template = self.text.replace("{rows}", &format!("({names}) {rows}")).replace("{from}", from);
        let mut pieces = template.split('@');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let end = piece
                .find(|letter: char| !letter.is_ascii_lowercase() && letter != '_')
                .unwrap_or(piece.len());
            let (name, rest) = piece.split_at(end);
            let position =
                self.columns.iter().position(|(column, _)| *column == name).map_or(0, |index| index + 1);
            text.push_str(&value(position, name));
            text.push_str(rest);
        }
        text
    }
}

/// In key order, neighbouring rows share a page.
pub(super) fn in_order<K: Ord, V>(map: &HashMap<K, V>) -> impl Iterator<Item = (&K, &V)> {
    let mut pairs: Vec<_> = map.iter().collect();
    pairs.sort_unstable_by_key(|(key, _)| *key);
    pairs.into_iter()
}

//! A route's `idempotency`, `status_check` and `undo`.

use std::time::Duration;

use http::Method;

use super::ConfigError;
use super::routes::parse_method;
use super::table::Table;
use super::value::Value;
use crate::routing::{Idempotency, PathTemplate, StatusCheck, Undo};

pub fn read(route: &Table<'_>, pattern: &str) -> Result<Idempotency, ConfigError> {
    let path = |table: &Table<'_>| {
        let path = table.required("path", r#"give a path such as "/commands/{idempotency_key}""#)?;
        path.parsed(|text| PathTemplate::parse(text, pattern))
    };
    let status_check = |value: &Value<'_>| {
        let table = value.table(&["path", "every", "give_up_after"])?;
        Ok(StatusCheck {
            path: path(&table)?,
            every: table.optional("every", Value::positive_duration)?.unwrap_or(Duration::from_secs(5)),
            give_up_after: table
                .optional("give_up_after", Value::positive_duration)?
                .unwrap_or(Duration::from_mins(10)),
        })
    };
    let undo = |value: &Value<'_>| {
        let table = value.table(&["method", "path"])?;
        let method = table.optional("method", |value| value.parsed(parse_method))?.unwrap_or(Method::DELETE);
        Ok(Undo { method, path: path(&table)? })
    };
    Ok(Idempotency {
        key_required: route
            .optional("idempotency", |value| value.one_of("setting", &["optional", "required"]))?
            == Some(1),
        status_check: route.optional("status_check", status_check)?,
        undo: route.optional("undo", undo)?,
    })
}

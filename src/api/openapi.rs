//! What an API's description needs beyond its handlers: a title, and what all routes have in common.

use serde_json::{Value, json};
use utoipa::openapi::{Info, OpenApi};
use utoipa::{PartialSchema, ToSchema};

/// An RFC 9457 problem. Some have further fields.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what the engine's Problem writes")]
struct Problem {
    status: u16,
    title: String,
    /// Stable, for programs.
    code: String,
    /// What to do.
    detail: String,
    /// The same as `detail`.
    message: String,
    /// The field at fault, if one is.
    field: Option<String>,
    /// The other fields again, with the code as `type`, where OpenAI's clients look for them.
    #[schema(value_type = Object)]
    error: (),
}

pub fn describe(mut routes: OpenApi, title: &str, description: &str) -> Value {
    routes.info = Info::new(title, env!("CARGO_PKG_VERSION"));
    routes.info.description = Some(description.to_owned());
    let mut document = json!(routes);
    document["components"]["schemas"]["Problem"] = json!(Problem::schema());
    operations(&mut document).for_each(|(_, operation)| complete(operation));
    document
}

/// Each with its path.
pub fn operations(document: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    document["paths"].as_object_mut().into_iter().flatten().flat_map(|(path, methods)| {
        methods.as_object_mut().into_iter().flatten().map(move |(_, operation)| (path, operation))
    })
}

fn complete(operation: &mut Value) {
    let problem = json!({"schema": {"$ref": "#/components/schemas/Problem"}});
    operation["responses"]["default"] =
        json!({"description": "An error", "content": {"application/problem+json": problem}});
    for parameter in operation.get_mut("parameters").and_then(Value::as_array_mut).into_iter().flatten() {
        if parameter["in"] == "query" {
            parameter["allowEmptyValue"] = true.into();
        }
    }
    // utoipa says that a body which may be left out may also be `null`.
    if let Some(schema) = operation.pointer_mut("/requestBody/content/application~1json/schema")
        && let Some(object) =
            schema["oneOf"].as_array().into_iter().flatten().find(|one| one["type"] != "null")
    {
        *schema = object.clone();
    }
}

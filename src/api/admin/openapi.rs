//! What the API's description needs beyond its handlers: a title, the token, and what all routes have in common.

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

/// The routes of `open` need no token.
pub fn describe(mut guarded: OpenApi, open: OpenApi) -> String {
    let open_paths: Vec<String> = open.paths.paths.keys().cloned().collect();
    guarded.merge(open);
    guarded.info = Info::new("Paystile admin API", env!("CARGO_PKG_VERSION"));
    guarded.info.description = Some("Write whole numbers with no fraction: `5`, never `5.0`.".to_owned());
    let mut document = json!(guarded);
    document["components"]["schemas"]["Problem"] = json!(Problem::schema());
    document["components"]["securitySchemes"] = json!({"admin_token": {"type": "http", "scheme": "bearer"}});
    for (path, operations) in document["paths"].as_object_mut().into_iter().flatten() {
        for (_, operation) in operations.as_object_mut().into_iter().flatten() {
            if !open_paths.contains(path) {
                operation["security"] = json!([{"admin_token": []}]);
            }
            complete(operation);
        }
    }
    document.to_string()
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

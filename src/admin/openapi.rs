//! What the API's description needs beyond its handlers: a title, the token, and the shape of errors.

use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

/// An RFC 9457 problem.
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
}

/// `guarded` gains the routes of `open`, which need no token.
pub fn complete(guarded: &mut OpenApi, open: OpenApi) {
    for item in guarded.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            operation.security = Some(vec![SecurityRequirement::new("admin_token", [""; 0])]);
        }
    }
    guarded.merge(open);
    guarded.info = Info::new("Paystile admin API", env!("CARGO_PKG_VERSION"));

    let problem = ResponseBuilder::new()
        .description("An error")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for item in guarded.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }
    let components = guarded.components.get_or_insert_default();
    components.schemas.insert("Problem".to_owned(), Problem::schema());
    components.add_security_scheme(
        "admin_token",
        SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build()),
    );
}

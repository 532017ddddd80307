//! The API's OpenAPI document, generated from the routes.

use std::sync::Arc;

use axum::routing::MethodRouter;
use axum::{Extension, Json};
use utoipa::openapi::path::{HttpMethod, OperationBuilder, ParameterBuilder, ParameterIn, Paths};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, Required, ResponseBuilder, Server};
use utoipa::{OpenApi as _, PartialSchema, ToSchema};
use utoipa_axum::routes;

use crate::server::error::ErrorBody;
use crate::server::{App, Routes, Site};
use crate::store::Order;

const TOKEN_SCHEME: &str = "token";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(document))
}

/// A route under a snapshot that feeds its page. Its handler is generic, so no attribute can describe it.
pub fn page_feed(name: &str, handler: MethodRouter<App>) -> Routes {
    let id = ParameterBuilder::new().name("id").parameter_in(ParameterIn::Path).required(Required::True);
    let operation = OperationBuilder::new()
        .summary(Some(format!("The snapshot page's `{name}` data, for the page's own query string")))
        .parameter(id.schema(Some(String::schema())))
        .response("200", ResponseBuilder::new().description("JSON, shaped for the page").build());
    let mut paths = Paths::new();
    paths.add_path_operation(format!("/api/v1/snapshots/{{id}}/{name}"), vec![HttpMethod::Get], operation);
    Routes::new().routes((Vec::new(), paths, handler))
}

/// Types that no route names as a body.
#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(ErrorBody, Order)))]
struct Shared;

/// Adds what holds for every route: the token, and the shape of errors.
pub fn complete(document: OpenApi) -> OpenApi {
    let mut document = document.merge_from(Shared::openapi());
    document.info = Info::new("vramscope", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(TOKEN_SCHEME, bearer);
    let with_token = SecurityRequirement::new(TOKEN_SCHEME, Vec::<String>::new());
    document.security = Some(vec![with_token, SecurityRequirement::default()]);

    let body = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
    let error = ResponseBuilder::new().description("A failure").content("application/json", body).build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".to_owned(), error.clone().into());
        }
    }
    document
}

/// This document.
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = OK, body = Object)))]
async fn document(site: Site, Extension(document): Extension<Arc<OpenApi>>) -> Json<OpenApi> {
    let mut document = OpenApi::clone(&document);
    document.servers = Some(vec![Server::new(site.url(""))]);
    Json(document)
}

//! The `OpenAPI` document. Each route describes itself, and this adds what they all have in common.

use actix_web::web::Data;
use actix_web::{HttpResponse, get};
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Response, ResponseBuilder};

use super::access::READ_ONLY;
use super::api::Problem;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Hookmoor's admin API",
        description = "Routes tagged `read-only` also take the read-only token, and then hide \
                       bodies, headers and error text."
    ),
    components(schemas(Problem))
)]
struct Frame;

pub fn frame() -> OpenApi {
    Frame::openapi()
}

/// This document
#[utoipa::path(responses((status = OK, body = Object)))]
#[get("/openapi.json")]
pub async fn describe(document: Data<OpenApi>) -> HttpResponse {
    HttpResponse::Ok().json(&**document)
}

pub fn complete(mut document: OpenApi) -> OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ResponseBuilder::new()
        .description("What went wrong, and what to do")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();

    for (path, item) in &mut document.paths.paths {
        let operations = [
            ("GET", &mut item.get),
            ("POST", &mut item.post),
            ("PUT", &mut item.put),
            ("DELETE", &mut item.delete),
        ];
        for (method, operation) in operations {
            let Some(operation) = operation else { continue };
            for response in operation.responses.responses.values_mut() {
                if let RefOr::T(Response { description, .. }) = response
                    && description.is_empty()
                {
                    "The answer".clone_into(description);
                }
            }
            if !path.starts_with("/api/") {
                (operation.tags, operation.security) = (Some(vec!["open".to_owned()]), None);
                continue;
            }
            let is_safe = READ_ONLY.iter().any(|safe| safe.0 == method && safe.1 == path);
            // Functions in two modules may share a name, and operations may not.
            let words = path.split(['/', '{', '}', '.']).skip(2).filter(|word| !word.is_empty());
            let name = words.fold(method.to_lowercase(), |name, word| format!("{name}_{word}"));
            operation.operation_id = Some(name);
            operation.tags = Some(vec![if is_safe { "read-only" } else { "admin" }.to_owned()]);
            operation.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }
    document
}

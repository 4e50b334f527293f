//! What every request passes first: web pages are kept out, and bodies must be JSON.

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Shared;
use super::request::Refusal;

pub(super) async fn guard(State(worker): Shared, mut request: Request, next: Next) -> Response {
    let (values, method) = (&worker.config.values, request.method().clone());
    let headers = request.headers().clone();
    let given = |name: HeaderName| headers.get(name).map(|it| it.to_str().unwrap_or("?"));
    let (origin, methods) = (given(header::ORIGIN), values.list("access.control.allow.methods"));
    let origins = values.list("access.control.allow.origin");
    let welcome = origin.filter(|origin| origins.iter().any(|it| it == origin || *it == "*"));
    let may_change =
        welcome.is_some() && methods.iter().any(|it| it.eq_ignore_ascii_case(method.as_str()));
    let is_json = |kind: &str| {
        kind.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"))
    };
    let has_body = given(header::TRANSFER_ENCODING).is_some()
        || given(header::CONTENT_LENGTH).is_some_and(|it| it != "0");
    let is_foreign = has_body && !given(header::CONTENT_TYPE).is_none_or(is_json);
    let (is_page, welcome) = (origin.is_some(), welcome.map(String::from));

    let mut response = if method == Method::OPTIONS && welcome.is_some() {
        StatusCode::NO_CONTENT.into_response()
    } else if is_page && !method.is_safe() && !may_change {
        let rule = "a web page may change nothing, unless access.control.allow.origin and access.control.allow.methods let it";
        Refusal::new(StatusCode::FORBIDDEN, rule).into_response()
    } else if is_foreign {
        Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the Content-Type must be application/json",
        )
        .into_response()
    } else {
        // Kafka's routes match with a slash at the end too.
        let (path, query) = (request.uri().path().trim_end_matches('/'), request.uri().query());
        if !path.is_empty()
            && let Ok(uri) = query.map_or(path.into(), |it| format!("{path}?{it}")).parse()
        {
            *request.uri_mut() = uri;
        }
        next.run(request).await
    };
    if let Some(origin) = welcome {
        let allowances = [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_ALLOW_METHODS, methods.join(",")),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization,content-type".into()),
            (header::VARY, "origin".into()),
        ];
        let fit =
            |(name, value): (HeaderName, String)| Some((name, HeaderValue::try_from(value).ok()?));
        response.headers_mut().extend(allowances.into_iter().filter_map(fit));
    }
    response
}

//! What every request passes before its route, and what every response gets.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, SET_COOKIE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use tokio::sync::Semaphore;
use tower_http::CompressionLevel;
use tower_http::compression::{CompressionLayer, Predicate};

use super::caller::cookie;
use super::error::{ApiError, Code};
use super::{Error, Server};

/// Above the API server's own limit of 3 MiB.
const MAX_BODY_MIB: usize = 4;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Bodies that may be larger than this take turns, which bounds the memory that they can hold together.
const SMALL_BODY: u64 = 64 * 1024;
static LARGE_BODIES: Semaphore = Semaphore::const_new(16);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn around(routes: Router, server: &Server) -> Router {
    let gzip = CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(IsPage);
    routes.layer(from_fn_with_state(server.clone(), guard)).layer(gzip)
}

/// The pages, their assets and their like. A stream would be held back, and an artifact is sent as it was stored.
#[derive(Clone)]
struct IsPage;

impl Predicate for IsPage {
    fn should_compress<B: HttpBody>(&self, response: &axum::http::Response<B>) -> bool {
        let kind = response.headers().get("content-type").map(HeaderValue::as_bytes).unwrap_or_default();
        kind.starts_with(b"text/") && response.body().size_hint().exact().is_some_and(|size| size > 1024)
    }
}

async fn guard(State(server): State<Server>, request: Request, next: Next) -> Response {
    let mut response = match admit(&server, request).await {
        Ok(request) => next.run(request).await,
        Err(answer) => *answer,
    };
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn admit(server: &Server, request: Request) -> Result<Request, Box<Response>> {
    let refuse = |code, message: &str| Box::new(ApiError::new(code, message).into_response());
    let (head, body) = request.into_parts();
    if let Some(answer) =
        server.start_up_tokens().and_then(|tokens| tokens.intercept(&head.uri, &head.headers))
    {
        return Err(answer.into());
    }
    if !matches!(head.method, Method::GET | Method::HEAD) && is_cross_site(&head.headers) {
        return Err(refuse(Code::PermissionDenied, "a page of another site may not change anything here"));
    }

    let too_large = || {
        let error = format!("a request's body may have at most {MAX_BODY_MIB} MiB");
        Box::new(
            (StatusCode::PAYLOAD_TOO_LARGE, ApiError::new(Code::ResourceExhausted, error)).into_response(),
        )
    };
    let (size, limit) = (body.size_hint(), MAX_BODY_MIB << 20);
    let read = async {
        let is_small = size.upper().is_some_and(|size| size <= SMALL_BODY);
        let _turn = if is_small { None } else { Some(LARGE_BODIES.acquire().await) };
        if size.lower() > limit as u64 {
            // A client that is still sending would see its connection reset, and not the refusal.
            drop(tokio::time::timeout(Duration::from_secs(2), drain(body)).await);
            return None;
        }
        axum::body::to_bytes(body, limit).await.ok()
    };
    match tokio::time::timeout(BODY_TIMEOUT, read).await {
        Ok(Some(bytes)) => Ok(Request::from_parts(head, Body::from(bytes))),
        Ok(None) => Err(too_large()),
        Err(_) => {
            Err(refuse(Code::Cancelled, &format!("a request's body must arrive within {BODY_TIMEOUT:?}")))
        }
    }
}

async fn drain(mut body: Body) {
    while let Some(Ok(_)) = http_body_util::BodyExt::frame(&mut body).await {}
}

/// A browser says where a request comes from, and no page can change that. Other clients send neither header.
/// The credential is no guide: a proxy adds its header to forged requests too, and `server` mode needs none.
fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let host = origin.split_once("://").map(|(_, host)| host);
            host.is_none() || ![text(HOST.as_str()), text("x-forwarded-host")].contains(&host)
        }
        (None, None) => false,
    }
}

/// What keeps other sites, and the machine's other users, out of `podreeve ui`.
pub struct StartUpTokens {
    lasting: String,
    /// For the browser's command line, which every user of the machine can read.
    single_use: String,
    is_used: AtomicBool,
    /// A browser keeps the cookies of all ports together.
    cookie_name: String,
}

impl StartUpTokens {
    pub fn new(port: u16) -> Result<Self, Error> {
        let token = || {
            let bytes = ring::rand::generate::<[u8; 24]>(&SystemRandom::new()).map_err(|_| Error::Random)?;
            Ok::<_, Error>(data_encoding::HEXLOWER.encode(&bytes.expose()))
        };
        let cookie_name = format!("podreeve-ui-{port}");
        Ok(Self { lasting: token()?, single_use: token()?, is_used: false.into(), cookie_name })
    }

    /// The lasting one first.
    pub fn both(&self) -> [&str; 2] {
        [&self.lasting, &self.single_use]
    }

    /// The answer to a request that is not to reach its route.
    fn intercept(&self, uri: &Uri, headers: &HeaderMap) -> Option<Response> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        // Another site can point its own name at loopback, and is then its own origin.
        let host = text(HOST).and_then(|host| host.parse::<Authority>().ok()).filter(is_loopback);
        let is_own = |host: Authority| text(ORIGIN).is_none_or(|origin| origin == format!("http://{host}"));
        if !host.is_some_and(is_own) {
            return Some(
                (StatusCode::FORBIDDEN, "`podreeve ui` answers only its own pages, on loopback.\n")
                    .into_response(),
            );
        }
        let mut query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        if let Some((_, given)) = query.find(|(key, _)| key == "token")
            && (is_same(&given, &self.lasting)
                || (is_same(&given, &self.single_use) && !self.is_used.swap(true, Ordering::Relaxed)))
        {
            let cookie = format!("{}={}; Path=/; HttpOnly; SameSite=Lax", self.cookie_name, self.lasting);
            return Some(([(SET_COOKIE, cookie)], Redirect::to("/")).into_response());
        }
        let given = [
            cookie(headers, &self.cookie_name),
            text(AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer ")),
        ];
        let refusal = "Open the address that `podreeve ui` printed when it started. It holds the token that lets you in.\n";
        (!given.into_iter().flatten().any(|given| is_same(given, &self.lasting)))
            .then(|| (StatusCode::UNAUTHORIZED, refusal).into_response())
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Comparing digests takes a time that tells nothing of the token.
fn is_same(given: &str, token: &str) -> bool {
    digest(&SHA256, given.as_bytes()).as_ref() == digest(&SHA256, token.as_bytes()).as_ref()
}

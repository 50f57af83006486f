//! A file or a folder as an HTTP response. A step wrote the file, so a browser must never take it for one of our pages.

use axum::Json;
use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use maud::{DOCTYPE, html};
use mime_guess::mime;

use crate::server::state::StreamPermit;
use crate::service::artifacts::{ArtifactPath, FileContent, FolderEntry};
use crate::service::server_client::{FOLDER_TYPE, escape};

/// The sandbox gives a page an origin of its own, with no scripts and no forms. Our own pages may frame it.
const POLICY: &str = "sandbox; default-src 'none'; img-src 'self' data:; media-src 'self'; \
                      style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

pub fn file(
    FileContent { name, size, is_gzip_encoded, bytes }: FileContent,
    permit: StreamPermit,
) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type(&name)),
        (CONTENT_LENGTH, size.to_string()),
        (CONTENT_DISPOSITION, disposition(&name)),
        (CONTENT_SECURITY_POLICY, POLICY.into()),
    ];
    let body = Body::from_stream(bytes.inspect(move |_| _ = &permit));
    let mut response = (headers, body).into_response();
    if is_gzip_encoded {
        response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}

pub fn folder_as_json(entries: &[FolderEntry]) -> Response {
    ([(CONTENT_TYPE, FOLDER_TYPE)], Json(entries)).into_response()
}

/// This markup is ours, so it needs no sandbox, in which its links would go without the cookie.
pub fn folder_as_page(base_href: &str, folder: &ArtifactPath, entries: &[FolderEntry]) -> Response {
    let title = format!("{}/{}", folder.name, folder.path);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="stylesheet" href={ (base_href) "assets/style.css" };
            }
            body { main {
                h1 { (title) }
                table {
                    thead { tr { th { "Name" } th { "Bytes" } } }
                    tbody {
                        @if !folder.path.is_empty() { tr { td { a href="../" { "../" } } td {} } }
                        @for FolderEntry { name, size } in entries {
                            @let slash = if size.is_none() { "/" } else { "" };
                            tr {
                                td { a href={ "./" (escape(name)) (slash) } { (name) (slash) } }
                                td { @if let Some(size) = size { (size) } }
                            }
                        }
                    }
                }
            } }
        }
    };
    page.into_response()
}

/// By the name alone. A script is plain text, since our pages' policy trusts the scripts of this origin.
fn content_type(name: &str) -> String {
    let guessed = mime_guess::from_path(name).first_or_octet_stream();
    let is_script =
        ["javascript", "ecmascript", "jscript"].iter().any(|it| guessed.subtype().as_str().contains(it));
    match guessed.essence_str() {
        _ if name.ends_with(".tgz") => "application/gzip".into(),
        "text/html" | "text/css" | "text/csv" | "text/xml" => format!("{guessed}; charset=utf-8"),
        // A browser downloads the types of text that it does not know, such as YAML's.
        _ if is_script || guessed.type_() == mime::TEXT => "text/plain; charset=utf-8".into(),
        other => other.into(),
    }
}

/// With a plain form of the name, for the clients that read no other.
fn disposition(name: &str) -> String {
    let plain = name.replace(|next: char| !next.is_ascii_alphanumeric() && !"-._ ".contains(next), "_");
    format!("inline; filename=\"{plain}\"; filename*=UTF-8''{}", escape(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_artifact_is_sent_as_a_script() {
        for name in ["a.js", "a.mjs", "a.JS", "a.es", "main.log"] {
            assert_eq!(content_type(name), "text/plain; charset=utf-8", "{name}");
        }
        assert_eq!(content_type("a.tgz"), "application/gzip");
        assert_eq!(content_type("result"), "application/octet-stream");
    }

    #[test]
    fn a_files_name_cannot_end_its_header() {
        let expected = r#"inline; filename="a____.txt"; filename*=UTF-8''a%22%0A%3B%C3%A9.txt"#;
        assert_eq!(disposition("a\"\n;é.txt"), expected);
    }
}

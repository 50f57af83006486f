//! What a client asks about the server, and about itself.

use axum::Router;
use axum::routing::get;
use serde_json::json;

use super::request::{self, Answer};
use crate::server::Server;
use crate::server::caller::Caller;

pub fn routes() -> Router<Server> {
    Router::new()
        .route("/api/v1/info", get(info))
        .route("/api/v1/version", get(version))
        .route("/api/v1/userinfo", get(user))
}

async fn info(caller: Caller) -> Answer {
    caller.authenticate().await?;
    let mut info = json!({"modals": {"feedback": false, "firstTimeUser": false, "newVersion": false}});
    json_patch::merge(&mut info, &json!({"managedNamespace": caller.server().managed_namespace()}));
    request::json(&info)
}

/// Hera requires all eight fields, also those that only a Go program has a value for.
async fn version(caller: Caller) -> Answer {
    caller.authenticate().await?;
    let version = concat!("v", env!("CARGO_PKG_VERSION"));
    request::json(&json!({
        "version": version, "gitTag": version, "buildDate": "", "gitCommit": "", "gitTreeState": "", "goVersion": "",
        "compiler": "rustc", "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    }))
}

async fn user(caller: Caller) -> Answer {
    let user = caller.user().await?;
    let account =
        user.name.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':')).unzip();
    let mut info = json!({"subject": user.name, "groups": user.groups});
    json_patch::merge(
        &mut info,
        &json!({"serviceAccountNamespace": account.0, "serviceAccountName": account.1}),
    );
    request::json(&info)
}

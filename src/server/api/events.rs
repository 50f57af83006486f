pub fn routes() -> axum::Router<crate::server::state::Server> {
    axum::Router::new()
}

//! The form encoding that token services take, in a body or in a query.

pub const MEDIA_TYPE: &str = "application/x-www-form-urlencoded";

pub fn encode(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

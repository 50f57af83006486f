//! Makes the client of an API server, whose answers can be parsed however deep an object in them is nested.

mod depth;
pub mod kinds;

use http_body_util::{BodyExt, Either};
use hyper::Response;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use kube::client::ClientBuilder;
use tower::util::MapResponseLayer;

use crate::kubernetes::depth::Cutter;

pub fn client(config: kube::Config) -> kube::Result<kube::Client> {
    let cut = MapResponseLayer::new(|mut response: Response<Box<kube::client::DynBody>>| {
        let kind = response.headers().get(CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
            return response.map(Either::Left);
        }
        response.headers_mut().remove(CONTENT_LENGTH);
        let mut cutter = Cutter::default();
        response.map(|body| {
            Either::Right(
                body.map_frame(move |frame| frame.map_data(|it| bytes::Bytes::from(cutter.cut(&it)))),
            )
        })
    });
    Ok(ClientBuilder::try_from(config)?.with_layer(&cut).build())
}

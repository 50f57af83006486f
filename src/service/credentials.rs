//! Reaches a cluster with someone else's credential, as the server does for each of its callers.

use hyper::header::{AUTHORIZATION, HeaderValue};

use super::{Cluster, Error};
use crate::kubernetes::kinds::PODS;
use crate::kubernetes::{Client, DeepJson};

impl Cluster {
    /// New connections, with no token and no client certificate. The API server would take a certificate before any token.
    pub fn anonymous(&self) -> Result<Self, Error> {
        let mut config = kube::Config::clone(&self.config);
        config.auth_info = Default::default();
        let client = Client::new(config, DeepJson::Truncate).map_err(|error| self.explain(PODS, error))?;
        Ok(self.clone().with_client(client))
    }

    /// For a cluster from [`Self::anonymous`], whose connections it shares.
    pub fn with_credential(&self, mut authorization: HeaderValue) -> Self {
        authorization.set_sensitive(true);
        let shared = self.client().clone();
        let service = tower::service_fn(move |mut request: hyper::Request<kube::client::Body>| {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
            let shared = shared.clone();
            async move { shared.send(request).await }
        });
        self.clone().with_client(kube::Client::new(service, self.namespace()).into())
    }
}

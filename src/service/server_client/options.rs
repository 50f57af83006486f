//! The variables by which Argo's command line finds its server.

use hyper::header::{AUTHORIZATION, HeaderValue};

use crate::kubernetes::CONNECT_TIMEOUT;
use crate::service::Error;

/// It holds a token, so it is not `Debug`.
pub struct ServerOptions {
    /// With the base path, and no closing slash.
    pub(in crate::service) url: String,
    authorization: Option<HeaderValue>,
    skips_verification: bool,
    pub(in crate::service) namespace: Option<String>,
}

impl ServerOptions {
    /// `None` unless `ARGO_SERVER` is set. An empty variable counts as unset.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let text = |name| variable(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let flag = |name, default| match text(name).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            Some(other) => Err(Error::Invalid(format!("{name} is {other:?}, and must be true or false"))),
        };
        let Some(address) = text("ARGO_SERVER") else { return Ok(None) };
        let origin = match flag("ARGO_SECURE", true)? {
            _ if address.contains("://") => address,
            true => format!("https://{address}"),
            false => format!("http://{address}"),
        };
        let base = text("ARGO_BASE_HREF").unwrap_or_default();
        let url = format!("{}/{}", origin.trim_end_matches('/'), base.trim_matches('/'));
        Ok(Some(Self {
            url: url.trim_end_matches('/').into(),
            authorization: text("ARGO_TOKEN").map(authorization).transpose()?,
            skips_verification: flag("ARGO_INSECURE_SKIP_VERIFY", false)?,
            namespace: text("ARGO_NAMESPACE"),
        }))
    }

    /// For requests whose paths follow `prefix`.
    pub(super) fn config(&self, prefix: &str) -> Result<kube::Config, Error> {
        let invalid =
            |error| Error::Invalid(format!("ARGO_SERVER gives {:?}, which is no URL: {error}", self.url));
        let mut config = kube::Config::new(format!("{}{prefix}", self.url).parse().map_err(invalid)?);
        config.headers.extend(self.authorization.clone().map(|value| (AUTHORIZATION, value)));
        (config.accept_invalid_certs, config.connect_timeout) =
            (self.skips_verification, Some(CONNECT_TIMEOUT));
        Ok(config)
    }
}

/// Argo wants `Bearer ` in the variable. People often leave it out.
fn authorization(token: String) -> Result<HeaderValue, Error> {
    let text = if token.contains(' ') { token } else { format!("Bearer {token}") };
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::Invalid("ARGO_TOKEN holds a line break, or another control character".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Option<ServerOptions>, Error> {
        let value = |name: &str| variables.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        ServerOptions::from_variables(|name| value(name).map(str::to_owned))
    }

    #[test]
    fn the_variables_give_one_url() {
        for (variables, url) in [
            ("ARGO_SERVER=a.example:2746", "https://a.example:2746"),
            ("ARGO_SERVER=a.example,ARGO_SECURE=false,ARGO_BASE_HREF=/argo/", "http://a.example/argo"),
            ("ARGO_SERVER=http://a.example/,ARGO_BASE_HREF=argo", "http://a.example/argo"),
        ] {
            assert_eq!(read(variables).unwrap().unwrap().url, url);
        }
        assert!(read("ARGO_SERVER=,ARGO_SECURE=perhaps").unwrap().is_none());
        assert!(read("ARGO_SERVER=a.example,ARGO_SECURE=perhaps").is_err());
    }

    #[test]
    fn a_bare_token_is_a_bearer_token() {
        for token in ["abc", "Bearer abc\n"] {
            let options = read(&format!("ARGO_SERVER=a.example,ARGO_TOKEN={token}")).unwrap().unwrap();
            assert_eq!(options.authorization.unwrap(), "Bearer abc");
        }
    }
}

//! Reads OpenTelemetry's standard environment variables.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, Url};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// It never holds a variable's value, which may be a credential.
#[derive(Debug, thiserror::Error)]
#[error("{variable} cannot be used: {reason}")]
pub struct SettingsError {
    pub variable: String,
    pub reason: String,
}

pub struct Settings {
    pub url: Url,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub gzip: bool,
    pub ca_certificates: Vec<Certificate>,
    pub identity: Option<Identity>,
    pub resource: BTreeMap<String, String>,
    pub ratio: f64,
}

impl Settings {
    /// `None` unless an endpoint is set and traces are not turned off.
    pub fn read(environment: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, SettingsError> {
        let get = |name: &str| {
            let value = environment(name)?.trim().to_owned();
            (!value.is_empty()).then(|| Variable { name: name.into(), value })
        };
        let exporter = |option: &str| {
            get(&format!("OTEL_EXPORTER_OTLP_TRACES_{option}"))
                .or_else(|| get(&format!("OTEL_EXPORTER_OTLP_{option}")))
        };
        let is_disabled = get("OTEL_SDK_DISABLED").is_some_and(|it| it.value.eq_ignore_ascii_case("true"));
        let Some(endpoint) = exporter("ENDPOINT").filter(|_| !is_disabled) else { return Ok(None) };
        if choose(get("OTEL_TRACES_EXPORTER"), &["otlp", "none"])? == "none" {
            return Ok(None);
        }
        choose(exporter("PROTOCOL"), &["http/protobuf"])?;

        let mut resource = BTreeMap::from([
            ("service.name".to_owned(), "podreeve".to_owned()),
            ("service.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ]);
        resource.extend(get("OTEL_RESOURCE_ATTRIBUTES").map_or(Ok(Vec::new()), |it| it.pairs())?);
        resource.extend(get("OTEL_SERVICE_NAME").map(|it| ("service.name".to_owned(), it.value)));
        Ok(Some(Self {
            url: endpoint.url()?,
            headers: exporter("HEADERS").map_or(Ok(HeaderMap::new()), |it| it.headers())?,
            timeout: exporter("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), |it| it.milliseconds())?,
            gzip: choose(exporter("COMPRESSION"), &["none", "gzip"])? == "gzip",
            ca_certificates: exporter("CERTIFICATE").map_or(Ok(Vec::new()), |it| it.certificates())?,
            identity: exporter("CLIENT_CERTIFICATE")
                .map(|it| it.identity(exporter("CLIENT_KEY")))
                .transpose()?,
            resource,
            ratio: ratio(get("OTEL_TRACES_SAMPLER"), get("OTEL_TRACES_SAMPLER_ARG"))?,
        }))
    }
}

/// The variable's value if it is one of `choices`, and the first of them if it is not set.
fn choose(variable: Option<Variable>, choices: &[&'static str]) -> Result<&'static str, SettingsError> {
    let Some(variable) = variable else { return Ok(choices[0]) };
    let chosen = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(&variable.value));
    chosen.ok_or_else(|| variable.invalid(format!("it must be {}", choices.join(" or "))))
}

/// A workflow's span has no parent, so a `parentbased_` sampler is the same as the one that it wraps.
fn ratio(sampler: Option<Variable>, argument: Option<Variable>) -> Result<f64, SettingsError> {
    let sampler = sampler.map(|it| Variable { value: it.value.replace("parentbased_", ""), ..it });
    match (choose(sampler, &["always_on", "always_off", "traceidratio"])?, argument) {
        ("always_off", _) => Ok(0.0),
        ("traceidratio", Some(argument)) => {
            let ratio = argument.value.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.ok_or_else(|| argument.invalid("it must be a number from 0 to 1"))
        }
        _ => Ok(1.0),
    }
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn invalid(&self, reason: impl ToString) -> SettingsError {
        SettingsError { variable: self.name.clone(), reason: reason.to_string() }
    }

    /// The endpoint of all signals is a base URL. That of traces alone is used as it is.
    fn url(&self) -> Result<Url, SettingsError> {
        let url = Url::parse(&self.value).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| self.invalid("it must be an http or https URL"))?;
        if !self.name.contains("_TRACES_") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Ok(url)
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, SettingsError> {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
        let pair = |text: &str| text.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value)));
        let pairs = self.value.split(',').filter(|text| !text.trim().is_empty()).map(pair);
        pairs.collect::<Option<_>>().ok_or_else(|| self.invalid("it must have the form KEY=VALUE,KEY=VALUE"))
    }

    fn headers(&self) -> Result<HeaderMap, SettingsError> {
        let header = |(name, value): (String, String)| {
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
        };
        let headers = self.pairs()?.into_iter().map(header).collect::<Option<_>>();
        headers.ok_or_else(|| self.invalid("it has a character that no HTTP header may have"))
    }

    /// Zero would mean no limit, and a request that hangs would then stop traces for good.
    fn milliseconds(&self) -> Result<Duration, SettingsError> {
        match self.value.parse() {
            Ok(0) => Ok(DEFAULT_TIMEOUT),
            Ok(count) => Ok(Duration::from_millis(count)),
            Err(_) => Err(self.invalid("it must be a number of milliseconds")),
        }
    }

    fn file(&self) -> Result<Vec<u8>, SettingsError> {
        std::fs::read(&self.value).map_err(|error| self.invalid(format!("its file cannot be read: {error}")))
    }

    fn certificates(&self) -> Result<Vec<Certificate>, SettingsError> {
        let found = Certificate::from_pem_bundle(&self.file()?).ok().filter(|found| !found.is_empty());
        found.ok_or_else(|| self.invalid("its file has no certificate in PEM form"))
    }

    fn identity(&self, key: Option<Self>) -> Result<Identity, SettingsError> {
        let key = key.ok_or_else(|| self.invalid("it needs OTEL_EXPORTER_OTLP_CLIENT_KEY too"))?;
        Identity::from_pem(&[self.file()?, key.file()?].join(&b'\n'))
            .map_err(|_| self.invalid("the certificate and its key must be in PEM form"))
    }
}

//! How every request that a manifest asks for follows redirects.

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Url};

const MAX_REDIRECTS: usize = 10;
/// reqwest leaves these out of a request to another origin.
const LOGIN_HEADERS: [&str; 3] = ["Authorization", "Cookie", "Proxy-Authorization"];

/// What a request's headers hold that only its own origin may see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrets {
    None,
    /// A redirect to another origin is followed without it.
    Login,
    /// A redirect to another origin is a failure.
    Other,
}

impl Secrets {
    /// A user and a password in a URL are sent as `Authorization`.
    pub fn of_url(url: &str) -> Self {
        let has_login =
            Url::parse(url).is_ok_and(|url| url.password().is_some() || !url.username().is_empty());
        if has_login { Self::Login } else { Self::None }
    }

    /// What a header of this name holds, given whether its value may be a secret of any other kind.
    pub fn of_header(name: &str, may_be_secret: bool) -> Self {
        match LOGIN_HEADERS.iter().any(|login| login.eq_ignore_ascii_case(name)) {
            true => Self::Login,
            false if may_be_secret => Self::Other,
            false => Self::None,
        }
    }
}

/// Sets the redirect policy. It also turns `Referer` off, since a URL may hold a signature.
pub fn follow(client: ClientBuilder, secrets: Secrets) -> ClientBuilder {
    let policy = Policy::custom(move |next| {
        let is_at = |url: Option<&Url>| url.is_some_and(|url| url.origin() == next.url().origin());
        let would_leak = match secrets {
            Secrets::None => false,
            // reqwest compares each hop only with the one before, so it would send the login on a second hop within
            // another origin.
            Secrets::Login => !is_at(next.previous().first()) && is_at(next.previous().last()),
            Secrets::Other => !is_at(next.previous().first()),
        };
        if next.previous().len() > MAX_REDIRECTS {
            next.error("there are too many redirects")
        } else if would_leak {
            next.error("a header that may hold a secret is not sent on to another origin")
        } else {
            next.follow()
        }
    });
    client.redirect(policy).referer(false)
}

//! Who may make a request. It runs before every route, and before any body is read.
//!
//! With a token, a request must carry it. Without one, the server is on loopback, where the threats
//! are the machine's other users, and a web page in the user's browser: it could post here, or have
//! its own name resolve here.

use std::net::{IpAddr, SocketAddr};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use constant_time_eq::constant_time_eq;

use super::caller;
use crate::{Error, ErrorKind, Result, Token};

/// No script, frame or outside asset, whatever a name or a file holds.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; \
                      frame-ancestors 'none'; base-uri 'none'";

const SET_A_TOKEN: &str = "set HPF_DFS_TOKEN to the same secret for every server and client";

/// Refuses to listen where other machines can connect, unless a token guards the server.
pub(super) fn check_exposure(addresses: &[SocketAddr], token: Option<&Token>) -> Result<()> {
    match addresses.iter().find(|address| !address.ip().is_loopback()) {
        Some(address) if token.is_none() => {
            let message = format!("{address} is not a loopback address, and there is no token");
            Err(Error::new(ErrorKind::Denied, message).with_hint(SET_A_TOKEN))
        }
        _ => Ok(()),
    }
}

/// Why a server with no token may not serve this connection, unless it is its own user's or root's.
pub(super) fn stranger(caller: SocketAddr, server: SocketAddr) -> Option<String> {
    match caller::user(caller, server) {
        Ok(Some(user)) if user == 0 || user == rustix::process::geteuid().as_raw() => None,
        Ok(_) => Some("a server with no token serves only the user who started it".into()),
        Err(error) => Some(format!("the server has no token, and cannot tell who calls: {error}")),
    }
}

/// The reply to a request that may not be made, if this is one.
pub(super) fn refusal(
    token: Option<&Token>,
    stranger: Option<&str>,
    method: &Method,
    headers: &HeaderMap,
) -> Option<Response> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text("host").unwrap_or_default();
    let denied = |why: &str, hint| {
        let error = Error::new(ErrorKind::Denied, why).with_hint(hint);
        if text("accept").is_some_and(|kinds| kinds.contains("text/html")) {
            return crate::portal::refusal(&error);
        }
        error.into_response()
    };
    if let Some(why) = stranger {
        return Some(denied(why, SET_A_TOKEN));
    }
    match token {
        Some(token) if !text("authorization").is_some_and(|given| has_token(given, token)) => {
            let error = denied(
                "the token is missing or wrong",
                "set HPF_DFS_TOKEN to the cluster's token; in a browser, give it as the password",
            );
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"hpf dfs\"")];
            return Some((StatusCode::UNAUTHORIZED, challenge, error).into_response());
        }
        None if !is_loopback(host) => {
            let why = "a server with no token can be reached only by a loopback address";
            return Some(denied(why, "use 127.0.0.1 or localhost"));
        }
        _ => {}
    }
    // A browser sends the password that it knows along with another site's form too.
    let is_here = |origin: &str| origin.split_once("://").is_some_and(|(_, other)| other == host);
    let is_own = text("origin").is_none_or(is_here)
        && text("sec-fetch-site").is_none_or(|site| site == "same-origin");
    (!method.is_safe() && !is_own)
        .then(|| denied("the request comes from another site", "use the portal"))
}

/// A program gives the token as a bearer's, and a browser as the password of any user.
fn has_token(authorization: &str, token: &Token) -> bool {
    let is_it = |given: &[u8]| constant_time_eq(given, token.secret().as_bytes());
    match authorization.split_once(' ') {
        Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") => is_it(given.as_bytes()),
        Some((scheme, given)) if scheme.eq_ignore_ascii_case("basic") => BASE64_STANDARD
            .decode(given)
            .is_ok_and(|login| login.splitn(2, |&byte| byte == b':').nth(1).is_some_and(is_it)),
        _ => false,
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Tells a browser to take a reply for what it says it is, and to keep it from other sites.
pub(super) fn harden(headers: &mut HeaderMap) {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_address_but_loopback_needs_a_token() {
        let token: Token = "0123456789abcdef".parse().unwrap();
        let local: [SocketAddr; 2] = ["127.0.0.9:1", "[::1]:1"].map(|text| text.parse().unwrap());
        assert!(check_exposure(&local, None).is_ok());
        for other in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            let addresses = [local[0], other.parse().unwrap()];
            assert_eq!(check_exposure(&addresses, None).unwrap_err().kind(), ErrorKind::Denied);
            assert!(check_exposure(&addresses, Some(&token)).is_ok());
        }
    }
}

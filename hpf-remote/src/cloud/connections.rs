//! The HTTP client under every request to a cloud, for data or for keys.

use std::io::ErrorKind;

use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{ClientConfigKey, ClientOptions};
use once_cell::sync::OnceCell;

use super::refusal::Failure;
use crate::blocking::quote;

/// Loading the system's certificates takes longer than a whole get, so it waits until one is needed.
#[derive(Debug)]
pub(super) struct Connections {
    options: ClientOptions,
    plain: OnceCell<HttpClient>,
    secure: OnceCell<HttpClient>,
}

impl Connections {
    pub(super) fn new(options: ClientOptions) -> Self {
        Self { options, plain: OnceCell::new(), secure: OnceCell::new() }
    }

    pub(super) fn client_for(&self, request: &HttpRequest) -> Result<&HttpClient, Failure> {
        let is_plain = request.uri().scheme_str() == Some("http");
        let client = if is_plain { &self.plain } else { &self.secure }.get_or_try_init(|| {
            // This fails only if the program has chosen a provider, which then serves as well.
            #[allow(deprecated)] // It lacks post-quantum key exchange, but needs no long C build.
            let _ = rustls::crypto::ring::default_provider().install_default();
            let mut options = self.options.clone();
            if is_plain {
                options = options.with_config(ClientConfigKey::NoSystemCertificates, "true");
            }
            ReqwestConnector::default().connect(&options)
        });
        client.map_err(|error| Failure::last(ErrorKind::Other, quote(&error.to_string())))
    }
}

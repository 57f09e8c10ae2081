//! Carries the requests of AWS's library, to STS and the like, over our own HTTP client.

use std::sync::Arc;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use object_store::ClientOptions;

use crate::blocking;
use crate::cloud::connections::Connections;
use crate::cloud::transport::broken;

#[derive(Clone, Debug)]
pub(super) struct KeyRequests {
    connections: Arc<Connections>,
    timeout: Duration,
}

impl KeyRequests {
    pub(super) fn new(options: ClientOptions, timeout: Duration) -> Self {
        // The metadata services speak plain HTTP.
        Self { connections: Arc::new(Connections::new(options.with_allow_http(true))), timeout }
    }

    async fn exchange(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let request =
            request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let client = self.connections.client_for(&request);
        let client = client.map_err(|error| ConnectorError::user(error.into()))?;
        let exchange = async {
            let (head, body) = client.execute(request).await?.into_parts();
            Ok(http::Response::from_parts(head, SdkBody::from(body.bytes().await?)))
        };
        let reply = tokio::time::timeout(self.timeout, exchange)
            .await
            .map_err(|_| {
                ConnectorError::timeout(blocking::timed_out(&server, self.timeout).into())
            })?
            .map_err(|error| ConnectorError::io(broken(&server, &error).into()))?;
        HttpResponse::try_from(reply).map_err(|error| ConnectorError::other(error.into(), None))
    }
}

impl HttpClient for KeyRequests {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        // The library allows a metadata service only seconds, since most machines have none.
        let asked = settings.connect_timeout().zip(settings.read_timeout());
        let timeout = asked.map_or(self.timeout, |(connect, read)| connect + read);
        SharedHttpConnector::new(Self { timeout, ..self.clone() })
    }
}

impl HttpConnector for KeyRequests {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().exchange(request))
    }
}

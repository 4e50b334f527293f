//! A listener on loopback whose every answer a test writes out.

use bytes::Bytes;
use millrace_client::Address;
use millrace_wire::messages::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use millrace_wire::{
    ApiKey, Chunk, Output, Request, RequestHeader, decode_request, encode_response,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub(crate) struct Peer {
    listener: TcpListener,
    pub address: Address,
}

pub(crate) struct Session(pub TcpStream);

impl Peer {
    pub(crate) async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap().into(), listener }
    }

    pub(crate) async fn accept_raw(&self) -> Session {
        Session(self.listener.accept().await.unwrap().0)
    }

    /// Accepts a connection, and claims to serve every API.
    pub(crate) async fn accept(&self) -> Session {
        let mut session = self.accept_raw().await;
        let all = ApiKey::ALL.iter().map(|&api| (api, *api.versions().end()));
        session.answer::<ApiVersionsRequest>(serving(all)).await;
        session
    }
}

pub(crate) fn serving(newest: impl IntoIterator<Item = (ApiKey, i16)>) -> ApiVersionsResponse {
    let entry = |(api, max_version): (ApiKey, i16)| ApiVersion {
        api_key: api.code(),
        min_version: 0,
        max_version,
    };
    ApiVersionsResponse { api_keys: newest.into_iter().map(entry).collect(), ..Default::default() }
}

impl Session {
    pub(crate) async fn receive<R: Request>(&mut self) -> (RequestHeader, R) {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        let mut frame = Bytes::from(frame);
        let header = RequestHeader::decode(&mut frame).unwrap();
        assert_eq!(header.api_key, R::KEY);
        let request = decode_request(frame, header.api_version, usize::MAX).unwrap();
        (header, request)
    }

    pub(crate) async fn reply<R: Request>(&mut self, to: &RequestHeader, response: R::Response) {
        let mut output = Output::new();
        encode_response::<R>(&mut output, to.correlation_id, to.api_version, &response).unwrap();
        while let Some(Chunk::Bytes(bytes)) = output.pop() {
            self.0.write_all(&bytes).await.unwrap();
        }
    }

    pub(crate) async fn answer<R: Request>(&mut self, response: R::Response) -> (RequestHeader, R) {
        let (header, request) = self.receive::<R>().await;
        self.reply::<R>(&header, response).await;
        (header, request)
    }
}

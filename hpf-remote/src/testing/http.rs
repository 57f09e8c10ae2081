//! An HTTP server whose replies a test makes up, or fetches from a real server and changes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::Server;

/// Serves one request on each connection, until the process ends.
pub struct HttpProxy {
    /// How to reach it.
    pub server: Server,
    seen: Arc<Mutex<Vec<String>>>,
}

/// A whole request.
pub struct Request {
    /// The request line and the headers, whose names are in lower case.
    pub head: String,
    /// What follows them.
    pub body: Vec<u8>,
}

impl HttpProxy {
    /// Sends back the bytes that `respond` returns, so none at all are a lost reply.
    pub fn start(respond: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (server, seen) = (Server::S3(listener.local_addr().unwrap()), Arc::default());
        let (respond, proxy) = (Arc::new(respond), Self { server, seen: Arc::clone(&seen) });
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (respond, seen) = (respond.clone(), seen.clone());
                thread::spawn(move || {
                    let request = Request::read(&client)?;
                    seen.lock().unwrap().push(request.line().into());
                    client.write_all(&respond(&request)).ok()
                });
            }
        });
        proxy
    }

    /// How many requests so far had a request line with all of these in it.
    pub fn count(&self, texts: &[&str]) -> usize {
        let seen = self.seen.lock().unwrap();
        seen.iter().filter(|line| texts.iter().all(|text| line.contains(text))).count()
    }
}

impl Request {
    fn read(client: &TcpStream) -> Option<Self> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).ok()? > "\r\n".len() {}
        head.truncate(head.strip_suffix("\r\n")?.len());
        let len = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; len.map_or(0, |len| len.parse().unwrap())];
        client.read_exact(&mut body).ok()?;
        Some(Self { head, body })
    }

    fn line(&self) -> &str {
        self.head.lines().next().unwrap_or_default()
    }

    /// Whether the request line has all of these in it.
    pub fn is(&self, texts: &[&str]) -> bool {
        texts.iter().all(|text| self.line().contains(text))
    }

    /// The same request with no proof of its sender, for a bucket that allows anyone.
    #[must_use]
    pub fn unsigned(&self) -> Self {
        let is_proof = |line: &&str| {
            line.starts_with("authorization:") || line.starts_with("x-amz-security-token:")
        };
        let head = self.head.split_inclusive('\n').filter(|line| !is_proof(line)).collect();
        Self { head, body: self.body.clone() }
    }

    /// Sends it to the real server, and returns the reply.
    pub fn forward(&self) -> Vec<u8> {
        let (mut server, mut reply) = (TcpStream::connect(Server::s3().address()).unwrap(), vec![]);
        let request = [self.head.as_bytes(), b"connection: close\r\n\r\n", &self.body].concat();
        // A server may refuse a request before it has read all of it, and then reset the connection.
        let _ = (server.write_all(&request), server.read_to_end(&mut reply));
        reply
    }
}

/// A reply with this status and body.
pub fn reply(status: u16, body: &str) -> Vec<u8> {
    let headers = format!("etag: \"0\"\r\nconnection: close\r\ncontent-length: {}", body.len());
    format!("HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}").into()
}

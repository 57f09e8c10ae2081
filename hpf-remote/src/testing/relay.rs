//! A TCP proxy that can be slow, lose a reply, or die.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Passes connections on to a server, until the process ends.
#[derive(Clone)]
pub struct Relay {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    delay: Duration,
    /// The relay is dead once clients have sent this many more bytes.
    bytes_to_live: Option<usize>,
    are_data_nodes_cut: bool,
    /// Text in a request whose reply is to be lost, and whether the relay dies with it.
    fatal_request: Option<(&'static str, bool)>,
    /// For each data node's port, that of its relay.
    data_nodes: HashMap<u16, u16>,
}

impl Relay {
    pub(super) fn start(server: SocketAddr, is_name_node: bool) -> Self {
        let state = Arc::default();
        Self { address: listen(server, is_name_node, &state), state }
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Holds every reply back for this long.
    pub fn delay(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    /// Cuts every connection, old or new, once clients have sent this many more bytes.
    pub fn die_after(&self, bytes: usize) {
        self.state.lock().unwrap().bytes_to_live = Some(bytes);
    }

    /// Cuts every connection to a data node, old or new, but none to the name node.
    pub fn cut_data_nodes(&self) {
        self.state.lock().unwrap().are_data_nodes_cut = true;
    }

    /// Undoes [`Self::die_after`].
    pub fn revive(&self) {
        self.state.lock().unwrap().bytes_to_live = None;
    }

    /// Delivers the next request with `text` in it, but cuts the connection in place of the reply.
    pub fn lose_reply_to(&self, text: &'static str, then_die: bool) {
        self.state.lock().unwrap().fatal_request = Some((text, then_die));
    }

    /// Whether that request has come.
    pub fn has_lost_reply(&self) -> bool {
        self.state.lock().unwrap().fatal_request.is_none()
    }
}

fn listen(server: SocketAddr, is_name_node: bool, state: &Arc<Mutex<State>>) -> SocketAddr {
    let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), state.clone());
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let state = state.clone();
            thread::spawn(move || {
                let server = TcpStream::connect(server).unwrap();
                Link { client, server, state, is_doomed: false.into() }.run(is_name_node);
            });
        }
    });
    address
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    state: Arc<Mutex<State>>,
    is_doomed: Mutex<bool>,
}

impl Link {
    fn run(&self, is_name_node: bool) {
        self.client.set_nodelay(true).unwrap();
        self.server.set_nodelay(true).unwrap();
        // Replies queue up, so that a delay is latency and does not limit throughput.
        let (replies, queue) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
        thread::scope(|scope| {
            scope.spawn(|| {
                match std::iter::repeat_with(|| self.pass_request(is_name_node))
                    .find_map(Result::err)
                {
                    // An HDFS writer closes its half before the last of its replies has come.
                    Some(end) if end.kind() == io::ErrorKind::UnexpectedEof => {
                        let _ = self.server.shutdown(Shutdown::Write);
                    }
                    _ => self.cut(),
                }
            });
            scope.spawn(move || {
                while let Ok(reply) = self.take_reply(is_name_node) {
                    let due = Instant::now() + self.state.lock().unwrap().delay;
                    if replies.send((due, reply)).is_err() {
                        break;
                    }
                }
            });
            for (due, reply) in queue {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                if (&self.client).write_all(&reply).is_err() {
                    break;
                }
            }
            self.cut();
        });
    }

    fn cut(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }

    fn pass_request(&self, is_name_node: bool) -> io::Result<()> {
        let bytes = read_some(&self.client)?;
        let mut state = self.state.lock().unwrap();
        state.bytes_to_live = state.bytes_to_live.map(|left| left.saturating_sub(bytes.len()));
        if state.bytes_to_live == Some(0) || (state.are_data_nodes_cut && !is_name_node) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let holds = |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        if let Some((_, then_die)) = state.fatal_request.take_if(|(text, _)| holds(text)) {
            *self.is_doomed.lock().unwrap() = true;
            state.bytes_to_live = then_die.then_some(0);
        }
        drop(state);
        (&self.server).write_all(&bytes)
    }

    fn take_reply(&self, is_name_node: bool) -> io::Result<Vec<u8>> {
        let reply =
            if is_name_node { self.read_name_node_reply()? } else { read_some(&self.server)? };
        if *self.is_doomed.lock().unwrap() {
            Err(io::ErrorKind::BrokenPipe.into())
        } else {
            Ok(reply)
        }
    }

    /// Reads one message, and points each data node in it at a relay.
    fn read_name_node_reply(&self) -> io::Result<Vec<u8>> {
        let mut len = [0; 4];
        (&self.server).read_exact(&mut len)?;
        let mut reply = len.to_vec();
        (&self.server).take(u32::from_be_bytes(len).into()).read_to_end(&mut reply)?;
        // In `DatanodeIDProto`, field 3 is a UUID of 36 bytes and field 4 the port. An ephemeral
        // port is a varint of three bytes, so another fits in its place.
        for start in 0..reply.len().saturating_sub(41) {
            if let [0x1a, 36, .., 0x20, low @ 0x80..=0xff, middle @ 0x80..=0xff, high @ 0..4] =
                &mut reply[start..start + 42]
            {
                let port = u16::from(*low & 0x7f)
                    | u16::from(*middle & 0x7f) << 7
                    | u16::from(*high) << 14;
                let start_relay =
                    || listen(([127, 0, 0, 1], port).into(), false, &self.state).port();
                let port =
                    *self.state.lock().unwrap().data_nodes.entry(port).or_insert_with(start_relay);
                [*low, *middle, *high] =
                    [port as u8 | 0x80, (port >> 7) as u8 | 0x80, (port >> 14) as u8];
            }
        }
        Ok(reply)
    }
}

fn read_some(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut buffer = [0; 16 << 10];
    match stream.read(&mut buffer)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        len => Ok(buffer[..len].into()),
    }
}

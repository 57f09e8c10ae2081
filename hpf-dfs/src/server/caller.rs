//! Finds which user of this machine is at the other end of a loopback connection.

use std::io;
use std::net::SocketAddr;

/// The user who holds the socket at `caller` that is connected to `server`.
///
/// It is `None` once that socket is closed, since the kernel then reports it as root's.
#[cfg(target_os = "linux")]
pub(super) fn user(caller: SocketAddr, server: SocketAddr) -> io::Result<Option<u32>> {
    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
    use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
    use netlink_sys::{Socket, protocols::NETLINK_SOCK_DIAG};

    const ANY_COOKIE: [u8; 8] = [0xff; 8];

    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family: if caller.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address: caller.ip(),
            source_port: caller.port(),
            destination_address: server.ip(),
            destination_port: server.port(),
            interface_id: 0,
            cookie: ANY_COOKIE,
        },
    }));
    request.header.flags = NLM_F_REQUEST;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);

    // The kernel answers before `send` returns, so nothing here waits.
    let kernel = Socket::new(NETLINK_SOCK_DIAG)?;
    kernel.send(&bytes, 0)?;
    let (reply, _) = kernel.recv_from_full()?;
    match NetlinkMessage::deserialize(&reply).map_err(io::Error::other)?.payload {
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) => {
            // Failing a connection, the kernel gives any socket that listens at `caller`.
            let is_it = found.header.socket_id.destination_port == server.port();
            Ok((is_it && found.header.inode != 0).then_some(found.header.uid))
        }
        NetlinkPayload::Error(error) if error.to_io().kind() != io::ErrorKind::NotFound => {
            Err(error.to_io())
        }
        _ => Ok(None),
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn user(_: SocketAddr, _: SocketAddr) -> io::Result<Option<u32>> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux tells that"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_an_open_connection_has_a_user() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let (_accepted, caller) = listener.accept().unwrap();
        assert_eq!(user(caller, server).unwrap(), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(user(caller, server).unwrap(), None);

        let other = TcpListener::bind("127.0.0.1:0").unwrap();
        assert_eq!(user(other.local_addr().unwrap(), server).unwrap(), None);
    }
}

//! The other end of a connection, and whether it is a program of the account that runs the server.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;

#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    own_address: Option<SocketAddr>,
    /// Looked up once for all requests on the connection.
    is_own_account: Arc<OnceCell<bool>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // A compressed answer leaves in several writes, and the last would wait for the peer's delayed ACK.
        stream.io().set_nodelay(true).ok();
        Self {
            address: canonical(*stream.remote_addr()),
            own_address: stream.io().local_addr().ok().map(canonical),
            is_own_account: Arc::default(),
        }
    }
}

impl Peer {
    /// The other end of an `ssh -L` is such a program too.
    pub async fn is_own_account(&self) -> bool {
        let (client, Some(server)) = (self.address, self.own_address) else { return false };
        let look_up = async || {
            client.ip().is_loopback()
                && tokio::task::spawn_blocking(move || is_own_socket(client, server)).await.unwrap_or(false)
        };
        *self.is_own_account.get_or_init(look_up).await
    }
}

/// An IPv6 socket writes an IPv4 address as `::ffff:127.0.0.1`.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(target_os = "linux")]
fn is_own_socket(client: SocketAddr, server: SocketAddr) -> bool {
    use procfs::net::{self, TcpNetEntry};
    /// The kernel may skip a row while other sockets come and go.
    const READINGS: usize = 3;
    // A socket that was closed has no inode, and is listed as root's whoever had it.
    let is_client = |socket: &TcpNetEntry| {
        (canonical(socket.local_address), canonical(socket.remote_address)) == (client, server)
            && socket.inode != 0
    };
    let mut sockets =
        [net::tcp, net::tcp6].repeat(READINGS).into_iter().flat_map(|table| table().unwrap_or_default());
    sockets.find(is_client).is_some_and(|socket| socket.uid == rustix::process::geteuid().as_raw())
}

/// Other systems do not tell, so there everybody logs in.
#[cfg(not(target_os = "linux"))]
fn is_own_socket(_: SocketAddr, _: SocketAddr) -> bool {
    false
}

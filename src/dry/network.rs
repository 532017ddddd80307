//! A job may talk to itself, as a launcher does to its ranks, and look up names. It reaches no other server, on this
//! machine or elsewhere, so no experiment tracker hears of it.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::libc::{AF_INET, AF_INET6, AF_UNIX};
use procfs::net::{self, TcpState};
use procfs::process::{FDTarget, Process};

const NAME_SERVICE_PORT: u16 = 53;
const NAME_SERVICES: [&str; 5] =
    ["/run/nscd", "/run/nslcd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss"];
/// The longest kind, `sockaddr_un`.
pub const ADDRESS_BYTES: usize = 110;

fn family(address: &[u8]) -> Option<i32> {
    Some(u16::from_ne_bytes(*address.first_chunk()?).into())
}

/// None for an address that is not the internet's.
pub fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let host = match family(address)? {
        AF_INET => IpAddr::from(*address.get(4..)?.first_chunk::<4>()?),
        AF_INET6 => IpAddr::from(*address.get(8..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*address.get(2..)?.first_chunk()?)))
}

/// Whether a local socket only answers for the names of users and hosts. Another might start work outside the job,
/// as Docker's and tmux's do.
pub fn is_name_service(socket: &Path) -> bool {
    NAME_SERVICES.iter().any(|folder| socket.starts_with(folder))
}

/// The file of a local socket.
pub fn socket_file(address: &[u8]) -> Option<&Path> {
    let path = address.get(2..).filter(|_| family(address) == Some(AF_UNIX))?;
    path.split(|&byte| byte == 0)
        .next()
        .filter(|path| !path.is_empty())
        .map(|path| Path::new(OsStr::from_bytes(path)))
}

/// Whether the address is this machine's, which is so if a socket can have it.
fn is_local(server: SocketAddr) -> bool {
    UdpSocket::bind((server.ip(), 0)).is_ok()
}

/// Launchers try a port to see whether it is free, which is not worth a word.
pub fn is_vacant(server: SocketAddr) -> bool {
    is_local(server) && listeners(server.port()).is_empty()
}

/// Port 0 only asks for a route.
pub fn is_allowed(server: SocketAddr, mut threads: impl Iterator<Item = i32>) -> bool {
    if [0, NAME_SERVICE_PORT].contains(&server.port()) {
        return true;
    }
    let listeners = listeners(server.port());
    let listens = |thread| {
        let descriptors =
            Process::new(thread).and_then(|process| process.fd()).into_iter().flatten().flatten();
        descriptors
            .into_iter()
            .any(|open| matches!(open.target, FDTarget::Socket(inode) if listeners.contains(&inode)))
    };
    is_local(server) && !listeners.is_empty() && threads.any(listens)
}

/// The inodes of the sockets that listen on the port.
fn listeners(port: u16) -> Vec<u64> {
    let sockets = [net::tcp, net::tcp6].into_iter().flat_map(|table| table().unwrap_or_default());
    sockets
        .filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port)
        .map(|socket| socket.inode)
        .collect()
}

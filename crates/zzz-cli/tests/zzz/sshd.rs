//! A real sshd on loopback. It wants a folder in `/run`, so its test needs private mounts.

use crate::sandbox::{Sandbox, Up, free_port, until};

pub struct Sshd {
    pub port: u16,
    /// The command that logs in to it, without the port and the host.
    pub ssh: String,
    _process: Up,
    _sandbox: Sandbox,
}

impl Sshd {
    pub fn start() -> Self {
        let (server, port) = (Sandbox::new(), free_port());
        server.shell("mount -t tmpfs none /run; mkdir /run/sshd; for key in host user; do ssh-keygen -qt ed25519 -N '' -f $key; done").ok();
        let options = format!(
            "-o ListenAddress=127.0.0.1:{port} -o AuthorizedKeysFile=$PWD/user.pub -o StrictModes=no -o PidFile=none -o UsePAM=no"
        );
        // sshd overwrites its environment, so the sandbox can find it only through a shell that stays its parent.
        let process = Up::start(&server, &format!("/usr/sbin/sshd -De -f /dev/null -h $PWD/host {options} & wait"));
        until("sshd", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        let trust = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error";
        Self {
            port,
            ssh: format!("ssh {trust} -i {}", server.path("user").display()),
            _process: process,
            _sandbox: server,
        }
    }
}

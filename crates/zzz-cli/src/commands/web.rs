//! `zzz web`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use zzz_web::{PublicUrl, Server, Settings, Token};

use crate::connect;
use crate::terminal::{self, Out, warn};

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on [default: a free one]
    #[arg(long, short)]
    port: Option<u16>,

    /// The address to listen on. It speaks plain HTTP, so put TLS in front of any other
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    listen: IpAddr,

    /// Where browsers find it, if that is by a name or through a proxy
    #[arg(long)]
    url: Option<PublicUrl>,

    /// Keep the token in this file, which is made if it is missing, and print it only to a terminal
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Refuse every change, on the pages and in the API
    #[arg(long)]
    read_only: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = connect::home()?;
        let starter = connect::client_of(&home);
        starter.daemon()?;
        let server = Server::bind(Settings {
            address: (self.listen, self.port.unwrap_or(0)).into(),
            public_url: self.url,
            token: self.token_file.as_deref().map_or_else(Token::random, Token::kept_in)?,
            is_read_only: self.read_only,
            socket: home.socket(),
            starter,
        })?;
        if !self.listen.is_loopback() {
            warn(format_args!("on {}, the token and all that is shown cross the network in the clear", self.listen));
        }
        // As a service, its output is a log, which the dashboard itself would show.
        let url = server.url(self.token_file.is_none() || terminal::is_stdout())?;
        let announce = || {
            let mut out = Out::new();
            Ok(out.line(url).and_then(|()| out.flush())?)
        };
        server.run(announce).map(|()| ExitCode::SUCCESS)
    }
}

//! Which cluster a command is about, and which path in it.

use std::cell::RefCell;

use hpf_dfs::{Client, ErrorKind};

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub(super) struct Remote {
    /// The name server to connect to, unless a dfs:// URL names one
    #[arg(long, global = true, value_name = "ADDR", env = "HPF_DFS", hide_env_values = true)]
    #[arg(default_value = Client::DEFAULT_SERVER, display_order = 800)]
    server: String,
    /// One for each name server, for `--stats` to count.
    #[arg(skip)]
    clients: RefCell<Vec<Client>>,
}

impl Remote {
    pub(super) fn server(&self) -> &str {
        // A variable that is set to nothing counts as unset.
        if self.server.is_empty() { Client::DEFAULT_SERVER } else { &self.server }
    }

    pub(super) fn client(&self) -> Result<Client> {
        self.client_of(self.server())
    }

    fn client_of(&self, server: &str) -> Result<Client> {
        let mut clients = self.clients.borrow_mut();
        if let Some(known) = clients.iter().find(|client| client.server() == server) {
            return Ok(known.clone());
        }
        Ok(Client::new(server).inspect(|client| clients.push(client.clone()))?)
    }

    pub(super) fn count_usage(&self) {
        self.clients.borrow().iter().map(Client::usage).for_each(crate::stats::add);
    }

    /// The client and the path for an argument, which may be a URL.
    pub(super) fn at<'a>(&self, argument: &'a str) -> Result<(Client, &'a str)> {
        let url = argument.split_at_checked("dfs://".len());
        match url.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("dfs://")) {
            Some((_, rest)) => {
                let (server, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                Ok((self.client_of(server)?, path))
            }
            None if hpf_remote::is_url(argument) => Err(Failure::new(
                "`hpf dfs` takes no URLs but dfs:// ones",
                "give a path in the cluster, or dfs://HOST:PORT/PATH",
            )),
            None => Ok((self.client()?, argument)),
        }
    }
}

/// Where something called `name` goes when it is sent to `path`: into it, if that is a folder.
pub(super) fn destination(client: &Client, path: &str, name: &str) -> Result<String> {
    let is_a_folder = match client.stat(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => path.ends_with('/'),
        entry => entry?.is_folder() || path.ends_with('/'),
    };
    Ok(if is_a_folder { format!("{}/{name}", path.trim_end_matches('/')) } else { path.into() })
}

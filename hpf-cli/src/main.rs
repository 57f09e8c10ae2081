//! The `hpf` command: a thin layer over `hpf-format`, with one file for each subcommand.

mod args;
mod commands;
mod failure;
mod hints;
mod local_path;
mod name_list;
mod output;
mod report;
mod signals;
mod stats;
mod warnings;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

const AFTER_HELP: &str = "\
Locations:
  PATH                   a folder on this machine
  dfs://HOST:PORT/PATH   on the file system of `hpf dfs`, with HPF_DFS_TOKEN if it needs a token
  s3://BUCKET/PATH       with AWS_ACCESS_KEY_ID, AWS_REGION, AWS_ENDPOINT_URL, AWS_PROFILE and so on
  gs://BUCKET/PATH       with GOOGLE_APPLICATION_CREDENTIALS, or the login of gcloud
  az://CONTAINER/PATH    with AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY or the like, also abfss://
  hdfs://HOST:PORT/PATH  with HADOOP_CONF_DIR, also hdfs://SERVICE/PATH and hdfs:///PATH
  https://HOST/PATH      a file that `hpf bundle` made, for reading

Cache:
  HPF_CACHE=FOLDER       a local folder in which to keep what is read from servers
  HPF_CACHE_SIZE=SIZE    the cache's size, which it remembers [new cache: 10GiB]

Exit status:
  0  done
  1  failed; or `verify` found damage, or `diff --exit-code` a difference
  2  wrong usage
  3  done, but the entries named on stderr were skipped
  4  the store failed during the commit, which may or may not have happened";

/// Packs millions of small files into one fast, appendable, checksummed archive.
#[derive(Parser)]
#[command(name = "hpf", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Print no summary and no progress bar
    #[arg(short, long, global = true, display_order = 900)]
    quiet: bool,
    /// Print the requests made to the store, and the bytes read and written
    #[arg(long, global = true, display_order = 900)]
    stats: bool,
}

impl Cli {
    /// Parsing builds only the subcommand that is used. Help needs the descriptions of them all.
    fn whole() -> clap::Command {
        let mut command = Self::command();
        command.build();
        command
    }
}

fn main() -> ExitCode {
    let cli = Cli::try_parse()
        .or_else(|_| Cli::from_arg_matches(&Cli::whole().get_matches()))
        .unwrap_or_else(|error| error.exit());
    warnings::print();
    let mut report = report::Report::new(cli.quiet);
    let result = cli.command.start(&mut report);
    if cli.stats {
        report.line(stats::summary());
    }
    report.finish(result)
}

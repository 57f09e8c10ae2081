//! For tests and benchmarks: the local servers of `scripts/`, and proxies that make them misbehave.
//!
//! Everything here binds to loopback, and panics on failure.

#![allow(clippy::unwrap_used, clippy::panic, clippy::missing_panics_doc)]

mod bucket;
#[cfg(feature = "hdfs")]
mod hdfs;
mod http;
mod relay;
mod server;

pub use self::bucket::Bucket;
#[cfg(feature = "hdfs")]
pub use self::hdfs::{UnclosedFile, set_hdfs_mode, set_hdfs_time};
pub use self::http::{HttpProxy, Request, reply};
pub use self::relay::Relay;
pub use self::server::Server;

/// Makes a test of each `fn(Server)` on S3 and one on HDFS.
#[doc(hidden)]
#[macro_export]
macro_rules! on_both_servers {
    ($($test:ident),* $(,)?) => {$($crate::on_servers!($test: s3, hdfs);)*};
}

/// Makes a test of each `fn(Server)` on those and on the other clouds.
#[doc(hidden)]
#[macro_export]
macro_rules! on_every_server {
    ($($test:ident),* $(,)?) => {$($crate::on_servers!($test: s3, google, azure, hdfs);)*};
}

/// Makes tests that need the servers, and so are ignored by default.
#[doc(hidden)]
#[macro_export]
macro_rules! on_servers {
    ($test:ident: $($server:ident),*) => {
        mod $test {$(
            #[test]
            #[ignore = "needs scripts/with-servers"]
            fn $server() {
                super::$test($crate::testing::Server::$server());
            }
        )*}
    };
}

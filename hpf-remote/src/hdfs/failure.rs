//! Gives the client's errors a kind and a one-line message.
//!
//! A name node's errors arrive as the name of a Java class and a stack trace. Only a missing file
//! may be `NotFound`, and no network failure `UnexpectedEof`, since readers take those for damage.
//! None is `ResourceBusy`, which says that one file is still being written.

use std::io::{self, ErrorKind};

use hdfs_native::HdfsError;

use super::damage::Unserved;
use crate::blocking::quote;

/// The kind of a data node's failure.
pub(super) const DATA_NODE_FAILED: ErrorKind = ErrorKind::BrokenPipe;

pub(super) fn explain(authority: &str, error: HdfsError) -> io::Error {
    let (kind, message) = match error {
        HdfsError::FileNotFound(_) => (ErrorKind::NotFound, "no such file or folder".into()),
        HdfsError::AlreadyExists(message) => (ErrorKind::AlreadyExists, message),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            let class = class.rsplit('.').next().unwrap_or_default();
            (kind_of(class), format!("the name node replied {class}: {message}"))
        }
        HdfsError::IOError(cause) => {
            (ErrorKind::ConnectionAborted, format!("cannot reach HDFS at {authority}: {cause}"))
        }
        HdfsError::DataTransferError(message) if message.starts_with("All DataNodes failed") => {
            return io::Error::other(Unserved::from_report(&message));
        }
        HdfsError::DataTransferError(message) => {
            (DATA_NODE_FAILED, format!("a data node failed: {message}"))
        }
        HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
            (ErrorKind::PermissionDenied, format!("cannot authenticate; try `kinit`: {error}"))
        }
        error => (ErrorKind::Other, error.to_string()),
    };
    io::Error::new(kind, quote(&message))
}

fn kind_of(class: &str) -> ErrorKind {
    match class {
        "FileNotFoundException" => ErrorKind::NotFound,
        "ParentNotDirectoryException" => ErrorKind::NotADirectory,
        "AccessControlException" | "AuthorizationException" => ErrorKind::PermissionDenied,
        "PathIsNotEmptyDirectoryException" => ErrorKind::DirectoryNotEmpty,
        "SafeModeException" => ErrorKind::ReadOnlyFilesystem,
        "InvalidPathException" => ErrorKind::InvalidInput,
        _ if class.ends_with("QuotaExceededException") => ErrorKind::QuotaExceeded,
        _ => ErrorKind::Other,
    }
}

//! The bundled DFS, with a real process for each server.
//!
//! `HPF_TEST_CORPUS` names a folder for the `data_servers` tests to pack in place of a made-up one.

mod browser;
mod cluster;

mod client;
mod data_servers;
mod golden;
mod name_server;
mod network;
mod portal;
mod recovery;
mod safe_mode;
mod safety;
mod shell;
mod trouble;

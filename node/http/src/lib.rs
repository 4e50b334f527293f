//! What the HTTP clients and servers of Millrace share.

mod client;
mod server;

pub use axum::http::{Method, StatusCode};
pub use client::{Answer, CallError, Server, UrlError, escape};
pub use server::{is_local, metrics};

//! The operator, the chart and the image on a real Kubernetes, which all these tests share.

mod clusters;
mod connect;
mod connectors;
mod main_job;
mod operator;
mod refusals;
mod replication;
mod sandbox;
mod scaling;
mod topics;
mod workers;

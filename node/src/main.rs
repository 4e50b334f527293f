//! Event streaming for Kubernetes: the broker and its command line.

fn main() {}

//! The Kubernetes operator.

fn main() {}

//! Runs partitions: drives the rules against logs, peers and time.

//! The metadata log on Raft, and the calls between nodes.

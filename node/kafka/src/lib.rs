//! The Kafka front end: connections, and a file per API.

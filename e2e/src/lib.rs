//! Project tasks and end-to-end tests.

//! Configuration, life cycle and HTTP: puts a broker together.

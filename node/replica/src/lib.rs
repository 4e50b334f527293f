//! One replica's rules: in-sync set, high watermark, truncation and producer state.

//! Reads Kubernetes quantities, which the API server rewrites (1024Mi comes back as 1Gi).

const SUFFIXES: [(&str, f64); 13] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// The amount in thousandths, which is the finest unit that Kubernetes keeps.
pub(crate) fn thousandths(text: &str) -> Option<i128> {
    let (number, scale) = SUFFIXES
        .iter()
        .find_map(|&(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)))
        .unwrap_or((text, 1.0));
    let amount = number.parse::<f64>().ok()? * scale * 1e3;
    amount.is_finite().then(|| amount.round() as i128)
}

#[cfg(test)]
mod tests {
    use super::thousandths;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [("1Gi", "1024Mi"), ("0.1", "100m"), ("1e3", "1k"), ("1.5Gi", "1536Mi")] {
            assert_eq!(thousandths(a).unwrap(), thousandths(b).unwrap(), "{a} and {b}");
        }
        assert!(thousandths("1G") < thousandths("1Gi"));
        assert_eq!(thousandths("large"), None);
    }
}

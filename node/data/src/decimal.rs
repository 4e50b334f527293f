//! Decimal numbers of any precision, which behave as Java's `BigDecimal` does.

use std::fmt::{self, Display};
use std::str::FromStr;

use num_bigint::{BigInt, Sign};

use crate::DataError;
use crate::record::refuse;

// Converting between bases takes quadratic time.
const DIGITS_MAX: usize = 4096;
const BYTES_MAX: usize = 2048;

/// An integer times ten to the power of minus the scale. `1.0` and `1.00` are not equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decimal {
    unscaled: BigInt,
    scale: i32,
}

impl Decimal {
    /// From the unscaled integer in two's complement, the highest byte first.
    pub fn from_bytes(unscaled: &[u8], scale: i32) -> Result<Self, DataError> {
        if !(1..=BYTES_MAX).contains(&unscaled.len()) {
            refuse!("a decimal has from 1 to {BYTES_MAX} bytes, not {}", unscaled.len());
        }
        Ok(Self { unscaled: BigInt::from_signed_bytes_be(unscaled), scale })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.unscaled.to_signed_bytes_be()
    }

    pub fn scale(&self) -> i32 {
        self.scale
    }

    /// The same number at another scale, unless it would lose digits or have too many.
    pub fn rescaled(&self, scale: i32) -> Option<Self> {
        if scale == self.scale || self.unscaled.sign() == Sign::NoSign {
            return Some(Self { unscaled: self.unscaled.clone(), scale });
        }
        let shift = Some(scale.abs_diff(self.scale)).filter(|&it| it as usize <= DIGITS_MAX)?;
        let factor = BigInt::from(10).pow(shift);
        let unscaled = match scale > self.scale {
            true => &self.unscaled * factor,
            false if (&self.unscaled % &factor).sign() == Sign::NoSign => &self.unscaled / factor,
            false => return None,
        };
        (unscaled.bits() < 8 * BYTES_MAX as u64).then_some(Self { unscaled, scale })
    }

    /// The number, if it is whole and fits.
    pub fn to_i64(&self) -> Option<i64> {
        i64::try_from(self.rescaled(0)?.unscaled).ok()
    }

    /// The low 64 bits of the whole part.
    pub(crate) fn truncated(&self) -> i64 {
        let power = |most: u64| BigInt::from(10).pow(self.scale.unsigned_abs().min(most as u32));
        let whole = match self.scale {
            // From there on, the low bits are all zero.
            ..=0 => &self.unscaled * power(64),
            _ => &self.unscaled / power(self.unscaled.bits()),
        };
        let low = whole.iter_u64_digits().next().unwrap_or(0).cast_signed();
        if whole.sign() == Sign::Minus { low.wrapping_neg() } else { low }
    }

    /// The nearest `f32` or `f64`.
    pub(crate) fn to_float<F: FromStr + Default>(&self) -> F {
        self.to_string().parse().unwrap_or_default()
    }

    pub(crate) fn weight(&self) -> usize {
        self.unscaled.bits() as usize / 3
    }
}

impl FromStr for Decimal {
    type Err = DataError;

    fn from_str(text: &str) -> Result<Self, DataError> {
        let malformed = || DataError("the text is not a decimal number".into());
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.len() + fraction.len() > DIGITS_MAX {
            refuse!("a decimal has at most {DIGITS_MAX} digits");
        }
        let digits: Vec<_> =
            whole.bytes().chain(fraction.bytes()).map(|it| it.wrapping_sub(b'0')).collect();
        let sign = if mantissa.starts_with('-') { Sign::Minus } else { Sign::Plus };
        let unscaled = BigInt::from_radix_be(sign, &digits, 10).filter(|_| !digits.is_empty());
        let scale = exponent.parse().ok().and_then(|it| (fraction.len() as i32).checked_sub(it));
        Ok(Self { unscaled: unscaled.ok_or_else(malformed)?, scale: scale.ok_or_else(malformed)? })
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.unscaled.magnitude().to_string();
        let sign = if self.unscaled.sign() == Sign::Minus { "-" } else { "" };
        let exponent = digits.len() as i64 - 1 - i64::from(self.scale);
        if self.scale == 0 {
            write!(f, "{sign}{digits}")
        } else if self.scale < 0 || exponent < -6 {
            let (first, rest) = digits.split_at(1);
            let point = if rest.is_empty() { "" } else { "." };
            write!(f, "{sign}{first}{point}{rest}E{exponent:+}")
        } else if let Ok(last_whole) = usize::try_from(exponent) {
            let (whole, fraction) = digits.split_at(last_whole + 1);
            write!(f, "{sign}{whole}.{fraction}")
        } else {
            write!(f, "{sign}0.{digits:0>width$}", width = self.scale as usize)
        }
    }
}

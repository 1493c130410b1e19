//! Numbers in text, read only into types that keep their value.

use arrow::datatypes::i256;

/// A float keeps any number of this many digits.
const FLOAT_SAFE_DIGITS: usize = 15;
/// Programs print floats with up to this many.
const FLOAT_PRINTED_DIGITS: usize = 17;

/// A decimal number as it is written. `007` and `+1` are not numbers: they are ids and phone numbers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Number<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: Option<i32>,
}

impl<'a> Number<'a> {
    #[inline]
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (is_negative, unsigned) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            all => (false, all),
        };
        let (whole, rest) = split_digits(unsigned);
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => {
                Some(split_digits(rest)).filter(|(digits, _)| !digits.is_empty())?
            }
            _ => (&[][..], rest),
        };
        if matches!((whole, fraction), ([], []) | ([b'0', _, ..], _)) {
            return None;
        }
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', rest @ ..] => Some(text[text.len() - rest.len()..].parse().ok()?),
            _ => return None,
        };
        Some(Self { is_negative, whole, fraction, exponent })
    }

    /// Whether it is written without a point or an exponent.
    pub(super) fn looks_whole(self) -> bool {
        self.fraction.is_empty() && self.exponent.is_none()
    }

    /// The digits from the first to the last that is not zero, their count, and the power of ten of the last.
    fn significant(self) -> (impl Iterator<Item = u8>, usize, i64) {
        let digits = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let leading = digits.clone().take_while(|&digit| digit == 0).count();
        let trailing = digits.clone().rev().take_while(|&digit| digit == 0).count();
        let count = (self.whole.len() + self.fraction.len()).saturating_sub(leading + trailing);
        let power =
            i64::from(self.exponent.unwrap_or(0)) - self.fraction.len() as i64 + trailing as i64;
        (digits.skip(leading).take(count), count, if count == 0 { 0 } else { power })
    }

    /// The number times ten to the `scale`, if that is whole and has at most `precision` digits.
    pub(super) fn scaled(self, precision: u8, scale: i8) -> Option<i256> {
        let (digits, count, power) = self.significant();
        if count == 0 {
            return Some(i256::ZERO);
        }
        let zeros = usize::try_from(power + i64::from(scale))
            .ok()
            .filter(|zeros| count + zeros <= precision.into())?;
        let ten = i256::from_i128(10);
        let value =
            digits.chain(std::iter::repeat_n(0, zeros)).try_fold(i256::ZERO, |value, digit| {
                value.checked_mul(ten)?.checked_add(i256::from_i128(digit.into()))
            })?;
        Some(if self.is_negative { value.wrapping_neg() } else { value })
    }

    fn equals_printed(self, printed: &str) -> bool {
        Number::parse(printed).is_some_and(|other| {
            let ((digits, _, power), (other_digits, _, other_power)) =
                (self.significant(), other.significant());
            power == other_power && digits.eq(other_digits)
        })
    }
}

#[inline]
fn split_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut count = 0;
    while count < bytes.len() && bytes[count].is_ascii_digit() {
        count += 1;
    }
    bytes.split_at(count)
}

/// An integer that is written plainly and that every float can hold: by far the most common number.
#[inline]
pub(super) fn parse_small_integer(text: &str) -> Option<i64> {
    let (sign, mut digits) = match text.as_bytes() {
        [b'-', rest @ ..] => (-1, rest),
        all => (1, all),
    };
    if digits.len() > FLOAT_SAFE_DIGITS || matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    let mut value = 0;
    while let [digit @ b'0'..=b'9', rest @ ..] = digits {
        (value, digits) = (value * 10 + (*digit - b'0') as i64, rest);
    }
    if digits.is_empty() { Some(sign * value) } else { None }
}

/// A number like `-12.5`, with at most the digits that programs print and a size that keeps them: its
/// digits as an integer, and how many of them follow the point.
#[inline]
pub(super) fn parse_plain_fraction(text: &str) -> Option<(u64, usize)> {
    let bytes = text.as_bytes();
    let bytes = bytes.strip_prefix(b"-").unwrap_or(bytes);
    if bytes.len() > FLOAT_PRINTED_DIGITS + 1 {
        return None;
    }
    let (mut digits, mut point) = (0, 0);
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' if point == 0 && at > 0 => point = at,
            _ => return None,
        }
    }
    let is_plain = (1..FLOAT_SAFE_DIGITS).contains(&point)
        && point + 1 < bytes.len()
        && (bytes[0] != b'0' || point == 1);
    is_plain.then(|| (digits, bytes.len() - point - 1))
}

/// Any whole number, `517.0` and `1e3` included.
#[inline]
pub(super) fn parse_integer<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let value = match parse_small_integer(text.strip_suffix(".0").unwrap_or(text)) {
        Some(value) => value.into(),
        None => Number::parse(text)?.scaled(20, 0)?.to_i128()?,
    };
    value.try_into().ok()
}

pub(super) fn parse_non_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" | "nan" | "-nan" => Some(f64::NAN),
        "inf" | "Inf" | "+Inf" | "Infinity" => Some(f64::INFINITY),
        "-inf" | "-Inf" | "-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// A float, unless the text has digits that a float would lose.
#[inline]
pub(crate) fn parse_f64(text: &str) -> Option<f64> {
    const POWERS: [f64; FLOAT_PRINTED_DIGITS] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    ];
    let size = match parse_plain_fraction(text) {
        // Both are exact as floats, so the quotient is rounded only once.
        Some((digits, places)) if digits < 1 << f64::MANTISSA_DIGITS => {
            digits as f64 / POWERS[places]
        }
        Some(_) => return text.parse().ok(),
        None => match parse_small_integer(text) {
            Some(whole) => whole.abs() as f64,
            None => return parse_any_f64(text),
        },
    };
    Some(if text.starts_with('-') { -size } else { size })
}

fn parse_any_f64(text: &str) -> Option<f64> {
    let Some(number) = Number::parse(text) else { return parse_non_finite(text) };
    let value: f64 = text.parse().ok().filter(|value: &f64| value.is_finite())?;
    // Digits that are noise in a fraction are the point of a long integer.
    let harmless =
        if number.fraction.is_empty() { FLOAT_SAFE_DIGITS } else { FLOAT_PRINTED_DIGITS };
    if value.is_normal()
        && number.whole.len() + number.fraction.len() <= harmless
        && value.abs() < 1e15
    {
        return Some(value);
    }
    let (_, count, _) = number.significant();
    let is_kept = number.equals_printed(ryu::Buffer::new().format_finite(value))
        || (count <= usize::from(u8::MAX)
            && number.equals_printed(&format!("{value:.*e}", count.saturating_sub(1))))
        || (count <= harmless && value.is_normal() && value.abs() < 1e15);
    is_kept.then_some(value)
}

/// A narrow float, if the text is its exact value or its shortest spelling.
pub(super) fn parse_f32(text: &str) -> Option<f32> {
    let wide = parse_f64(text)?;
    let narrow = text.parse().unwrap_or(wide as f32);
    let is_kept = wide.is_nan()
        || f64::from(narrow) == wide
        || ryu::Buffer::new().format(narrow).parse::<f64>() == Ok(wide);
    is_kept.then_some(narrow)
}

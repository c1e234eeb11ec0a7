//! Numbers of up to eight digits as text, all digits at once in a word.

/// The least number with more.
pub(crate) const NINE_DIGITS: u64 = 100_000_000;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A byte for each digit, the first digit lowest. Each step halves all fields, and divides by multiplying.
#[inline(always)]
fn spread(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - 10 * tens) << 8
}

/// The text of a whole number, filled up to eight bytes, and its length.
#[inline(always)]
pub(crate) fn whole(number: u64) -> ([u8; 8], usize) {
    let digits = spread(number);
    let leading = (digits | 1 << 56).trailing_zeros() / 8;
    (((digits | ZEROS) >> (8 * leading)).to_le_bytes(), 8 - leading as usize)
}

/// The same for a point and the decimals of fewer than a million `millionths`, without zeros at the end.
#[inline(always)]
pub(super) fn fraction(millionths: u64) -> ([u8; 8], usize) {
    let digits = spread(millionths) >> 8;
    let mut text = (digits | ZEROS).to_le_bytes();
    text[0] = b'.';
    (text, 8 - digits.leading_zeros() as usize / 8)
}

#[test]
fn numbers_print_as_the_standard_library_has_them() {
    let text = |(bytes, len): ([u8; 8], usize)| String::from_utf8(bytes[..len].into()).unwrap();
    for number in (0..10_000).flat_map(|four| [four, four * 10_000, four * 10_001]) {
        assert_eq!(text(whole(number)), number.to_string());
        let millionths = number % 1_000_000;
        assert_eq!(
            text(fraction(millionths)),
            format!(".{millionths:06}").trim_end_matches('0').trim_end_matches('.')
        );
    }
}

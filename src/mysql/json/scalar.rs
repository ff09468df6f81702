//! Strings, doubles and SQL values inside JSON, as MySQL prints them.

use crate::{
    charset::Converter,
    model::Out,
    mysql::{
        cursor::{Cursor, Parsed, ensure},
        decimal::write_decimal,
        temporal::unpack_datetime,
        version::Dialect,
    },
};

#[inline(always)]
pub(super) fn write_string(text: &[u8], out: &mut impl Out) {
    out.put(*b"\"");
    out.put_escaped(
        text,
        #[inline(always)]
        |block| block.is_control() | block.is(b'"') | block.is(b'\\') | block.is_beyond_ascii(),
        #[inline(always)]
        |out, rest| {
            write_unusual(rest, out.as_vec());
            &[]
        },
    );
    out.put(*b"\"");
}

#[inline(never)]
fn write_unusual(text: &[u8], out: &mut Vec<u8>) {
    write_escaping(text, |byte| matches!(byte, ..0x20 | b'"' | b'\\'), out);
}

#[inline]
pub(super) fn write_escaping(mut text: &[u8], escapes: impl Fn(u8) -> bool, out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|&byte| escapes(byte)) {
        Converter::Utf8.write(&text[..at], out);
        write_escape(text[at], out);
        text = &text[at + 1..];
    }
    Converter::Utf8.write(text, out);
}

fn write_escape(byte: u8, out: &mut Vec<u8>) {
    out.push(b'\\');
    match byte {
        b'"' | b'\\' => out.push(byte),
        0x08 => out.push(b'b'),
        0x0C => out.push(b'f'),
        b'\n' => out.push(b'n'),
        b'\r' => out.push(b'r'),
        b'\t' => out.push(b't'),
        _ => {
            out.extend_from_slice(b"u00");
            out.extend([byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]));
        }
    }
}

/// The shortest digits that read back the same, with an exponent only far from 1.
pub(super) fn write_double(number: f64, dialect: Dialect, out: &mut Vec<u8>) -> Parsed<()> {
    ensure(number.is_finite())?;
    if number.is_sign_negative() {
        out.push(b'-');
    }
    let mut buffer = [0; 24];
    let (digits, point) = shortest_digits(number.abs(), &mut buffer);
    let zeros = |count: i32, out: &mut Vec<u8>| out.resize(out.len() + count as usize, b'0');
    let length = digits.len() as i32;
    if point < -14 || (point > 15 && length <= point) {
        out.push(digits[0]);
        if length > 1 {
            out.push(b'.');
            out.extend_from_slice(&digits[1..]);
        }
        out.push(b'e');
        out.extend_from_slice(itoa::Buffer::new().format(point - 1).as_bytes());
    } else if point <= 0 {
        out.extend_from_slice(b"0.");
        zeros(-point, out);
        out.extend_from_slice(digits);
    } else if point < length {
        let (whole, fraction) = digits.split_at(point as usize);
        [whole, b".", fraction].iter().for_each(|part| out.extend_from_slice(part));
    } else {
        out.extend_from_slice(digits);
        zeros(point - length, out);
        if dialect != Dialect::Mysql5 {
            out.extend_from_slice(b".0");
        }
    }
    Ok(())
}

/// The significant digits, and how many places after the first of them starts the point stands.
fn shortest_digits(magnitude: f64, buffer: &mut [u8; 24]) -> (&[u8], i32) {
    let mut text = zmij::Buffer::new();
    let text = text.format_finite(magnitude);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    buffer[..whole.len()].copy_from_slice(whole.as_bytes());
    buffer[whole.len()..][..fraction.len()].copy_from_slice(fraction.as_bytes());
    let significant = |digit: &u8| *digit > b'0';
    let (Some(first), Some(last)) =
        (buffer.iter().position(significant), buffer.iter().rposition(significant))
    else {
        return (b"0", 1);
    };
    (&buffer[first..=last], whole.len() as i32 - first as i32 + exponent.parse().unwrap_or(0))
}

/// A value of an SQL type, named by its column type code.
pub(super) fn write_opaque(code: u8, data: &[u8], out: &mut Vec<u8>) -> Parsed<()> {
    const TIMESTAMP: u8 = 7;
    const DATE: u8 = 10;
    const TIME: u8 = 11;
    const DATETIME: u8 = 12;
    const DECIMAL: u8 = 246;
    const BYTES_IN_A_LINE: usize = 57;
    let mut fields = Cursor(data);
    if code == DECIMAL {
        let [precision, scale] = fields.array()?;
        return write_decimal(&mut fields, precision, scale, out);
    }
    out.push(b'"');
    if let TIMESTAMP | DATE | TIME | DATETIME = code {
        let packed = fields.int(8)?;
        let (whole, micros) = (packed.unsigned_abs() >> 24, packed.unsigned_abs() & 0xFF_FFFF);
        let hours = if code == TIME {
            out.extend((packed < 0).then_some(b'-'));
            whole >> 12 & 0x3FF
        } else {
            let value = unpack_datetime(whole, micros)?;
            write_field("", value.date.year.into(), 4, out);
            write_field("-", value.date.month.into(), 2, out);
            write_field("-", value.date.day.into(), 2, out);
            value.hour.into()
        };
        if code != DATE {
            write_field(if code == TIME { "" } else { " " }, hours, 2, out);
            write_field(":", whole >> 6 & 63, 2, out);
            write_field(":", whole & 63, 2, out);
            write_field(".", micros, 6, out);
        }
    } else {
        write_field("base64:type", code.into(), 1, out);
        out.push(b':');
        for (index, line) in data.chunks(BYTES_IN_A_LINE).enumerate() {
            if index > 0 {
                write_escape(b'\n', out);
            }
            base64_simd::STANDARD.encode_append(line, out);
        }
    }
    out.push(b'"');
    Ok(())
}

fn write_field(before: &str, number: u64, width: usize, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number);
    out.extend_from_slice(before.as_bytes());
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

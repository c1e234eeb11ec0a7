//! The host and the path of a URL, where they lie in its text. Nothing is decoded or resolved.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::scan::{BLOCK, between};
use crate::batch::Span;

/// Whether each byte can be in a host's name.
static IS_OF_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_');
        byte += 1;
    }
    table
};

fn name_len(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| IS_OF_NAME[usize::from(byte)]).count()
}

/// Where the authority starts, after `scheme://` or `//`.
fn after_scheme(text: &[u8]) -> Option<usize> {
    let is_of_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
    match text.split_at(text.iter().take_while(is_of_scheme).count()) {
        ([], [b'/', b'/', ..]) => Some(2),
        (scheme @ [_, ..], [b':', b'/', b'/', ..]) => Some(scheme.len() + 3),
        _ => None,
    }
}

fn end_of_authority(text: &[u8], start: usize) -> usize {
    memchr::memchr3(b'/', b'?', b'#', &text[start..]).map_or(text.len(), |len| start + len)
}

/// The host of a `url` in padded `bytes`, if it is of the usual kind: `http://` or `https://`, a name of letters,
/// digits, dots and dashes, and a slash, all within a block. It is what [`host`] gives.
#[inline(always)]
pub(super) fn usual_host<S: Simd>(simd: S, bytes: &[u8], url: Span) -> Option<Span> {
    let head: &[u8; BLOCK] = url.head(bytes);
    let start = "http://".len() + usize::from(head[4] == b's');
    let block = u8x64::load_array_ref(simd, head);
    let alphanumeric = (between(block | 0x20, b'a', b'z') | between(block, b'0', b'9')).to_bitmask();
    let end =
        start + ((alphanumeric | between(block, b'-', b'.').to_bitmask()) >> start).trailing_ones() as usize;
    let is_usual = (head.starts_with(b"http://") | head.starts_with(b"https://"))
        && end < url.len().min(BLOCK)
        && head[end] == b'/'
        && (alphanumeric >> start) & (alphanumeric >> (end - 1)) & 1 == 1
        && bytes[url.end as usize - 1] != b'>';
    is_usual.then_some(url.part(start..end))
}

/// The host of a URL, of a mail address, or of `host:port/path`. A name with nothing around it to
/// show that it is a host must have a dot, unless `any_name` will do.
pub(super) fn host(text: &[u8], any_name: bool) -> Option<Range<usize>> {
    // `Ann Other <ann@example.org>`
    if let [inner @ .., b'>'] = text {
        let start = memchr::memrchr(b'<', inner)? + 1;
        return bare_host(&inner[start..], any_name).map(|host| start + host.start..start + host.end);
    }
    bare_host(text, any_name)
}

fn bare_host(text: &[u8], any_name: bool) -> Option<Range<usize>> {
    let authority = after_scheme(text).unwrap_or(0);
    let (mut start, mut len) = (authority, name_len(&text[authority..]));
    let mut end = start + len;
    // Most authorities are a name alone, with no user or port.
    if !matches!(text.get(end), None | Some(b'/' | b'?' | b'#')) {
        end = end_of_authority(text, end);
        start += memchr::memrchr(b'@', &text[start..end]).map_or(0, |at| at + 1);
        len = name_len(&text[start..end]);
    }
    let len = match &text[start..end] {
        rest @ [b'[', ..] => {
            let close = memchr::memchr(b']', rest)?;
            str::from_utf8(&rest[1..close]).ok()?.parse::<std::net::Ipv6Addr>().ok().map(|_| close + 1)?
        }
        [b'-' | b'.', ..] => return None,
        _ => len,
    };
    let (name, port) = text[start..end].split_at(len);
    let is_port = matches!(port, [b':', digits @ ..] if digits.iter().all(u8::is_ascii_digit));
    let name = name.strip_suffix(b".").unwrap_or(name);
    let is_host = any_name || start > 0 || port.len() > 1 || name.contains(&b'.') || name.starts_with(b"[");
    (!name.is_empty() && (port.is_empty() || is_port) && is_host).then_some(start..start + name.len())
}

/// The path of a URL or of a request, without its query and fragment.
pub(super) fn path(text: &[u8]) -> Option<Range<usize>> {
    // `GET /a?b HTTP/1.1`
    let method = text.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let ([_, ..], [b' ', rest @ ..]) = text.split_at(method) else { return bare_path(text) };
    let path = bare_path(&rest[..memchr::memmem::rfind(rest, b" HTTP/").unwrap_or(rest.len())])?;
    Some(method + 1 + path.start..method + 1 + path.end)
}

fn bare_path(text: &[u8]) -> Option<Range<usize>> {
    let start = match text {
        // In a request, `//x` is a path and not a host.
        [b'/', ..] => 0,
        _ => end_of_authority(text, after_scheme(text).or_else(|| bare_host(text, false).map(|_| 0))?),
    };
    match memchr::memchr2(b'?', b'#', &text[start..]).map_or(text.len(), |len| start + len) {
        // An empty path is `/`, and there is one of those after the scheme.
        end if end == start => after_scheme(text).map(|after| after - 1..after),
        end => Some(start..end),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_and_paths_are_found_in_urls_requests_and_mail_addresses() {
        let parts = [
            ("https://jo:p@ss@shop.test:8443/a/b?c=/d#e", Some("shop.test"), Some("/a/b")),
            ("http://shop.test.?to=me@else.test", Some("shop.test"), Some("/")),
            ("android-app://com.mail/", Some("com.mail"), Some("/")),
            ("http://[fd00::1]:80/x", Some("[fd00::1]"), Some("/x")),
            ("shop.test/cart", Some("shop.test"), Some("/cart")),
            ("db:5432", Some("db"), None),
            ("Jo Bloggs <jo@bücher.test>", Some("bücher.test"), None),
            ("mailto:jo@shop.test?subject=a@b", Some("shop.test"), None),
            ("/go?to=http://shop.test/", None, Some("/go")),
            ("GET /a/b?c HTTP/1.1", None, Some("/a/b")),
            ("PUT http://shop.test HTTP/2.0", None, Some("/")),
            ("NOT FOUND", None, None),
            ("file:///etc/hosts", None, Some("/etc/hosts")),
            ("two words.", None, None),
            ("direct", None, None),
            ("-", None, None),
            ("", None, None),
        ];
        for (text, its_host, its_path) in parts {
            assert_eq!(host(text.as_bytes(), false).map(|range| &text[range]), its_host, "{text}");
            assert_eq!(path(text.as_bytes()).map(|range| &text[range]), its_path, "{text}");
        }
    }

    #[test]
    fn a_usual_host_is_the_one_that_the_general_rule_finds() {
        let mut usual = 0;
        for url in ["http://a-1.Test/b", "https://a/", &format!("https://{}/c", "x".repeat(55))] {
            for (at, byte) in (0..url.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let (mut bytes, whole) =
                    ([url.as_bytes(), &[b'/'; BLOCK]].concat(), Span { start: 0, end: url.len() as u32 });
                bytes[at] = byte;
                if let Some(found) = fearless_simd::dispatch!(crate::sys::simd::level(), simd => usual_host(simd, &bytes, whole))
                {
                    assert_eq!(Some(found.start as usize..found.end as usize), host(whole.of(&bytes), false));
                    usual += 1;
                }
            }
        }
        assert!(usual > 1000);
    }
}

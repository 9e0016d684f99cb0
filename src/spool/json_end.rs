//! Tells when a JSON object that comes in pieces has closed.
//!
//! It keeps nothing of the text and accepts any bytes, because a payload may be huge or malformed.

/// Follows brackets and strings from chunk to chunk.
#[derive(Default)]
pub struct JsonProgress {
    has_begun: bool,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl JsonProgress {
    pub fn is_complete(&self) -> bool {
        self.has_begun && self.depth == 0
    }

    pub fn advance(&mut self, mut chunk: &[u8]) {
        while !self.is_complete() {
            if self.in_string && !self.after_backslash {
                // Most of a large payload is inside strings, so this skips it quickly.
                let plain = memchr::memchr2(b'"', b'\\', chunk).unwrap_or(chunk.len());
                chunk = &chunk[plain..];
            }
            let Some((&byte, rest)) = chunk.split_first() else { return };
            self.take(byte);
            chunk = rest;
        }
    }

    fn take(&mut self, byte: u8) {
        // White space and a byte-order mark may come first. Anything else but a bracket is no
        // payload.
        self.has_begun |= byte.is_ascii_graphic();
        match byte {
            _ if self.after_backslash => self.after_backslash = false,
            b'\\' if self.in_string => self.after_backslash = true,
            b'"' => self.in_string = !self.in_string,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_object_is_not_waited_for() {
        let mut progress = JsonProgress::default();
        progress.advance(b" not JSON {");
        assert!(progress.is_complete());
    }

    #[test]
    fn a_payload_of_any_size_is_complete_at_its_last_byte_and_no_sooner() {
        let text = r#"a \"quoted\" } ] \\ "#.repeat(10_000);
        let payload = format!("\u{feff}{{\"a\":{{\"b\":[1]}},\"text\":\"{text}\\\\\"}}");
        let (last, rest) = payload.as_bytes().split_last().unwrap();
        for chunk_size in [1, 7, 64 << 10] {
            let mut progress = JsonProgress::default();
            for chunk in rest.chunks(chunk_size) {
                progress.advance(chunk);
                assert!(!progress.is_complete());
            }
            progress.advance(&[*last, b'\n']);
            assert!(progress.is_complete());
        }
    }
}

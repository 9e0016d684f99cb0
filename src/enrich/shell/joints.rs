//! Says how a command is joined to the next one, and to files.

/// The operator that follows a command. That after a group counts for the group's last command.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Joint {
    /// A semicolon, a new line or the end.
    #[default]
    Sequence,
    Pipe,
    And,
    Or,
    Background,
}

impl Joint {
    pub(super) fn of(operator: &str) -> Joint {
        match operator {
            "|" | "|&" => Joint::Pipe,
            "&&" => Joint::And,
            "||" => Joint::Or,
            "&" => Joint::Background,
            _ => Joint::Sequence,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Input,
    /// Standard output, perhaps with the errors.
    Output,
    /// Standard error alone, or a further descriptor.
    Errors,
}

/// A file that a command reads or writes in place of a stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Redirection {
    pub stream: Stream,
    /// It is not redacted, so it must not be stored.
    pub file: String,
}

impl Redirection {
    /// Reads an operator with its descriptor, such as `2>`. Neither `2>&1` nor `<<<` names a file.
    pub(super) fn of(operator: &str, file: String) -> Option<Redirection> {
        let is_descriptor = file == "-" || file.bytes().all(|byte| byte.is_ascii_digit());
        if operator.contains("<<") || operator.ends_with('&') && is_descriptor {
            return None;
        }
        let stream = match operator.chars().next()? {
            _ if !operator.contains('>') => Stream::Input,
            '>' | '1' | '&' | '*' => Stream::Output,
            _ => Stream::Errors,
        };
        Some(Redirection { stream, file })
    }
}

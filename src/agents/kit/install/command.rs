//! Recognises the commands that run hooktel, whichever version or copy wrote them.

use std::path::Path;

/// Whether a program's path is that of some hooktel, this one or another.
pub fn is_hooktel(program: &str) -> bool {
    let path = Path::new(program);
    // `hooktel-0.1.0` is a release, and `hooktel-toast.sh` is someone's script.
    let script = path
        .extension()
        .is_some_and(|end| end.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic));
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("hooktel")) && !script
        || std::env::current_exe().is_ok_and(|own| own == path)
}

/// If `words` run `hooktel COMMAND`, the arguments among them that `init` does not write.
pub fn extra_arguments(words: &[String], command: &str) -> Option<Vec<String>> {
    let mut rest = words.iter();
    rest.next().filter(|program| is_hooktel(program))?;
    let (mut extra, mut named) = (Vec::new(), false);
    while let Some(word) = rest.next() {
        match word.as_str() {
            "--home" | "--agent" | "--scope" => _ = rest.next(),
            "--source-app" => extra.extend([word].into_iter().chain(rest.next()).cloned()),
            _ if word.starts_with("--home=") || word.starts_with("--agent=") => {}
            _ if named || word.starts_with('-') => extra.push(word.clone()),
            _ if word == command => named = true,
            _ => return None,
        }
    }
    named.then_some(extra)
}

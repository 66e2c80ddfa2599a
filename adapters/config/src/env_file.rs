//! Reads a file of variables as VS Code does: `$` and backslashes are text.

use super::members::Pairs;
use super::text;
use std::path::Path;

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// Gives `None` if there is no such file.
pub(super) fn read(file: &Path) -> Result<Option<Pairs>, String> {
    let text = text::read(file).map_err(|why| format!("{}: {why}", file.display()))?;
    Ok(text.map(|text| parse(&text)))
}

/// Where `line` first has one of `wanted` outside quotes, or else whether it ends inside them.
fn find_unquoted(line: &str, wanted: &[char]) -> Result<usize, Option<char>> {
    let mut open = None;
    let mut last = ' ';
    for (at, character) in line.char_indices() {
        match open {
            Some(quote) if character == quote && last != '\\' => open = None,
            None if wanted.contains(&character) => return Ok(at),
            None if QUOTES.contains(&character) => open = Some(character),
            _ => {}
        }
        last = character;
    }
    Err(open)
}

fn parse(text: &str) -> Pairs {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut pairs = Pairs::new();
    let mut rest = &*text;
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let whole = std::mem::replace(&mut rest, after);
        let Ok(at) = find_unquoted(line, &['=', ':', '#']) else {
            continue;
        };
        let name = line[..at].trim();
        let name = name.strip_prefix("export ").unwrap_or(name).trim_start();
        if name.is_empty() || line[at..].starts_with('#') {
            continue;
        }
        let value = line[at + 1..].trim();
        let value = match find_unquoted(value, &['#']) {
            Ok(comment) => value[..comment].trim_end(),
            // A key in PEM form goes on over several lines, to a quote that ends one.
            Err(Some(quote)) if value.rfind(quote) == Some(0) => {
                let is_closing =
                    |end: &usize| after[end + 1..].starts_with('\n') || after.len() == end + 1;
                after.find(quote).filter(is_closing).map_or(value, |end| {
                    rest = &after[end + 1..];
                    whole[at + 1..whole.len() - rest.len()].trim_start()
                })
            }
            Err(_) => value,
        };
        pairs.insert(name.into(), unquote(value));
    }
    pairs
}

fn unquote(value: &str) -> String {
    let inside = |quote| Some((quote, value.strip_prefix(quote)?.strip_suffix(quote)?));
    match QUOTES.into_iter().find_map(inside) {
        Some(('"', inside)) => inside.replace("\\n", "\n").replace("\\r", "\r"),
        Some((_, inside)) => inside.into(),
        None => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_value_is_text_up_to_its_comment() {
        for (line, value) in [
            ("A=pa$word${B}1", "pa$word${B}1"),
            (r"A=C:\Users\new", r"C:\Users\new"),
            ("export A = Bearer abc # mine", "Bearer abc"),
            ("A: http://a/?b=c", "http://a/?b=c"),
            (r##"A="a #\n'b'" # "c""##, "a #\n'b'"),
            (r"A='a\n'", r"a\n"),
            ("A=it's", "it's"),
            ("A=\"one\r\ntwo=2\"", "one\ntwo=2"),
            ("A=1\rA=", ""),
        ] {
            let pairs = parse(&format!("# B=1\nnonsense\n\n{line}\nZ=\"z\""));
            assert!(pairs.keys().eq(["A", "Z"]), "{pairs:?}");
            assert_eq!(pairs["A"], value);
        }
    }
}

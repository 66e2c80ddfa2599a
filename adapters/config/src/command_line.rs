//! A whole command line in `command`, as Cursor takes it: `npx -y server`.

use std::path::Path;

/// Splits at spaces outside quotes and variables. A backslash is a part of a path.
pub(super) fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut braces = 0_usize;
    for character in line.chars() {
        match character {
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                (quote, word) = (Some(character), word.or(Some(String::new())))
            }
            _ if character.is_whitespace() && quote.is_none() && braces == 0 => {
                words.extend(word.take())
            }
            _ => {
                braces = (braces + usize::from(character == '{'))
                    .saturating_sub(usize::from(character == '}'));
                word.get_or_insert_default().push(character);
            }
        }
    }
    words.into_iter().chain(word).collect()
}

/// How many of the first `words` are the program, whose path may have spaces. `None` if that cannot be told.
pub(super) fn program_words(words: &[String], is_file: impl Fn(&str) -> bool) -> Option<usize> {
    let is_a_name =
        Path::new(words.first()?).parent() == Some(Path::new("")) && !words[0].contains('\\');
    let longest = (1..=words.len().min(16))
        .rev()
        .find(|count| is_file(&words[..*count].join(" ")));
    if is_a_name { Some(1) } else { longest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_variables_keep_their_spaces() {
        let words = split(r#" "C:\My Tools\a.exe"  --name='a "b"' "" ${A:-c d} "#);
        assert_eq!(
            words,
            [r"C:\My Tools\a.exe", r#"--name=a "b""#, "", "${A:-c d}"]
        );
    }

    #[test]
    fn the_program_is_the_longest_start_that_is_a_file() {
        let count = |line| program_words(&split(line), |path| path == "/My Tools/a");
        let lines = ["npx -y a", "/My Tools/a b", "/My Tools/b"];
        assert_eq!(lines.map(count), [Some(1), Some(2), None]);
    }
}

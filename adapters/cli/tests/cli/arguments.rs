//! What goes into a call, and where its result goes.

use crate::shell::Shell;
use sansmcp_tests::lab::PIXELS;
use serde_json::json;

#[test]
fn a_value_is_read_from_a_file_as_it_was_saved() {
    let shell = Shell::with_lab();
    shell.write("project/note.txt", "\u{feff}one\r\ntwo\n");
    shell.write("project/count.txt", "\u{feff}12\r\n");
    let sent =
        shell.run("call mirror text@=note.txt limit@=count.txt zip=@note.txt where.a:@=count.txt");
    let expected =
        json!({"text": "one\r\ntwo\n", "limit": 12, "zip": "@note.txt", "where": {"a": 12}});
    assert_eq!(sent.json(), expected);
    shell
        .run("call mirror text@=none.txt")
        .fails(2, &["none.txt"]);
    shell.run("call mirror text@=- -i -").fails(2, &["stdin"]);
}

#[test]
fn one_tool_is_shown_whole_with_a_line_that_calls_it() {
    let shell = Shell::with_lab();
    let page = shell.run("tools search_books").text();
    assert!(page.contains("\n    limit?: integer = 10"), "{page}");
    assert!(
        page.contains("\n    sansmcp call search_books query=TEXT -- "),
        "{page}"
    );
    assert_eq!(
        shell.run("tools search_books --json").json()["name"],
        "search_books"
    );
    shell
        .run("tools search_book")
        .fails(2, &["did you mean `search_books`?"]);
}

#[test]
fn roots_and_meta_reach_the_server() {
    let shell = Shell::with_lab();
    shell.write("project/my #1/file", "");
    let mut command = shell.command("call roots --root=.");
    let output = command.current_dir(shell.path("project/my #1")).output();
    let roots = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(
        roots.contains("file:///") && roots.contains("/my%20%231"),
        "{roots}"
    );
    shell
        .run("call roots --root nowhere")
        .fails(2, &["nowhere"]);
    let meta = shell
        .run("call meta --meta example.com/trace=7 --meta n:=7")
        .json();
    assert_eq!(
        (&meta["example.com/trace"], &meta["n"]),
        (&json!("7"), &json!(7))
    );
}

#[test]
fn a_dash_sends_the_bytes_alone_to_stdout() {
    let shell = Shell::with_lab();
    let stdout = |args| shell.command(args).output().unwrap().stdout;
    assert_eq!(stdout("read lab://blob --output -"), PIXELS);
    assert_eq!(stdout("call echo text=a\u{1b}b -o -"), b"a\x1bb");
    shell.run("call media -o - --json").fails(2, &["stdout"]);
}

#[test]
fn a_prepared_answer_that_does_not_fit_is_not_sent() {
    let ran = Shell::with_lab().run("call form --answer name:=7");
    ran.fails(2, &["`name` does not fit", "string"]);
}

#[test]
#[cfg(unix)]
fn validate_refuses_content_that_breaks_the_output_schema() {
    let reply = |id, result| {
        format!(r#"read line; echo '{{"jsonrpc":"2.0","id":{id},"result":{result}}}'"#)
    };
    let tool = json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": {"required": ["n"]},
        "annotations": {"destructiveHint": true}});
    let script = [
        reply(
            1,
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
        ),
        reply(2, json!({"tools": [tool]})),
        reply(3, json!({"content": [], "structuredContent": {}})),
    ];
    let shell = Shell::new(&["--", "sh", "-c", &script.join(";")]);
    assert_eq!(shell.run("tools").text(), "t()  [destructive]\n");
    assert_eq!(shell.run("call t").text(), "{}");
    shell
        .run("call t --validate")
        .fails(4, &["output schema", "\"n\""]);
}

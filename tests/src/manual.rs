//! Compiles the Rust in the README and the manual as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../../README.md",
    authorization: "../../docs/authorization.md",
    client: "../../docs/client.md",
    embedding: "../../docs/embedding.md",
    extending: "../../docs/extending.md",
    fuzzing: "../../docs/fuzzing.md",
    group: "../../docs/group.md",
    migrating: "../../docs/migrating.md",
    questions: "../../docs/questions.md",
    recording: "../../docs/recording.md",
    testing: "../../docs/testing.md",
    transports: "../../docs/transports.md",
    versions: "../../docs/versions.md",
}

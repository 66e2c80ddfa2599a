//! The Bookshop: a small server with one of everything.

use sansmcp::json;
use sansmcp::model::{Prompt, Resource, ResourceTemplate, RpcError, Tool};
use sansmcp::server::{Reply, Server};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Book {
    pub title: String,
    pub author: String,
    pub year: u16,
}

const GENRES: [&str; 3] = ["fiction", "non-fiction", "poetry"];
const CATALOG: [(&str, &str, u16, &str); 4] = [
    ("Dune", "Frank Herbert", 1965, "fiction"),
    ("Neuromancer", "William Gibson", 1984, "fiction"),
    ("Silent Spring", "Rachel Carson", 1962, "non-fiction"),
    ("Leaves of Grass", "Walt Whitman", 1855, "poetry"),
];

#[derive(Deserialize)]
struct Search {
    query: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Lookup {
    title: String,
}

#[derive(Deserialize)]
struct Genre {
    genre: String,
}

pub fn bookshop() -> Server {
    let search_books = Tool::new("search_books")
        .with_title("Search the catalog")
        .with_description("Search the catalog by title or author.")
        .with_input_schema(json!({
            "type": "object",
            "properties": {"query": {"type": "string"}, "limit": {"type": "integer", "default": 10}},
            "required": ["query"],
        }));
    let lookup_book = Tool::new("lookup_book")
        .with_description("Look up a book by its exact title.")
        .with_input_schema(
            json!({"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}),
        )
        .with_output_schema(json!({
            "type": "object",
            "properties": {"title": {"type": "string"}, "author": {"type": "string"}, "year": {"type": "integer"}},
            "required": ["title", "author", "year"],
        }));

    Server::new("Bookshop", "1.0.0")
        .instructions("Search the catalog before recommending a book.")
        .page_size(1)
        .tool(search_books, |_, Search { query, limit }| {
            let matches = |text: &str| text.to_lowercase().contains(&query.to_lowercase());
            let found = CATALOG
                .iter()
                .filter(|(title, author, ..)| matches(title) || matches(author));
            Ok(Reply::text(
                found
                    .take(limit.unwrap_or(10))
                    .map(|book| book.0)
                    .collect::<Vec<_>>()
                    .join("\n"),
            ))
        })
        .tool(lookup_book, |_, Lookup { title }| {
            let found = CATALOG.iter().find(|book| book.0 == title);
            let &(_, author, year, _) =
                found.ok_or_else(|| format!("No book titled '{title}' in the catalog."))?;
            Reply::structured(Book {
                title,
                author: author.into(),
                year,
            })
        })
        .resource(Resource::new("catalog://genres", "genres"), |_, ()| {
            Ok(Reply::text(GENRES.join("\n")))
        })
        .template(
            ResourceTemplate::new("catalog://genres/{genre}", "books_in_genre"),
            |_, Genre { genre }| {
                let titles: Vec<_> = CATALOG
                    .iter()
                    .filter(|book| book.3 == genre)
                    .map(|book| book.0)
                    .collect();
                match titles.is_empty() {
                    true => Err(RpcError::new(
                        RpcError::INVALID_PARAMS,
                        format!("Unknown genre: {genre}"),
                    )
                    .into()),
                    false => Ok(Reply::text(titles.join("\n"))),
                }
            },
        )
        .prompt(
            Prompt::new("recommend").with_required("genre"),
            |_, Genre { genre }| {
                Ok(Reply::text(format!(
                    "Recommend one {genre} book from the catalog and say why."
                )))
            },
        )
        .completions(|asked| {
            GENRES
                .iter()
                .filter(|genre| genre.starts_with(&asked.value))
                .map(|genre| (*genre).into())
                .collect()
        })
}

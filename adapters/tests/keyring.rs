//! The store in a real keychain. `.ci/run keyring` runs this with a Secret Service of its own.

use sansmcp::auth::{KeyringStore, Store};

#[test]
#[ignore = "needs an unlocked keychain"]
fn a_document_is_saved_replaced_locked_and_removed() {
    let locks = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("keyring-locks");
    let open = || KeyringStore::new("sansmcp-test", &locks);
    let key = "https://shop.example/mcp#work";
    for document in [
        "{}".to_owned(),
        format!("\"{}\"", "é".repeat(4000)),
        "[]".into(),
    ] {
        open().save(key, &document).unwrap();
        assert_eq!(open().load(key).unwrap(), Some(document));
    }
    let hold = open().lock(key, &|| true).unwrap();
    assert!(open().lock(key, &|| true).is_err());
    drop(hold);
    assert_eq!([(); 2].map(|()| open().remove(key).unwrap()), [true, false]);
    assert_eq!(open().load(key).unwrap(), None);
}

//! Text in the formats of JSON Schema 2020-12, validation, section 7.3.

/// The plainest comes first. Hosts are under `.invalid` and addresses are those for documentation, so no tool reaches anybody by them.
pub(super) fn samples(format: &str) -> &'static [&'static str] {
    match format {
        "date-time" => &[
            "2024-01-02T03:04:05Z",
            "1970-01-01T00:00:00Z",
            "2024-02-29T23:59:59.999999999+14:00",
            "1969-12-31T23:59:59-12:00",
            "9999-12-31T23:59:59Z",
            "0001-01-01T00:00:00Z",
        ],
        "date" => &[
            "2024-01-02",
            "2024-02-29",
            "1970-01-01",
            "1969-12-31",
            "9999-12-31",
            "0001-01-01",
        ],
        "time" => &["03:04:05Z", "00:00:00Z", "23:59:59.999+14:00"],
        "duration" => &["PT1S", "PT0S", "P1W", "P1Y2M3DT4H5M6S"],
        "email" | "idn-email" => &[
            "a@example.invalid",
            "first.last+tag@sub.example.invalid",
            "o'brien@example.invalid",
        ],
        "hostname" | "idn-hostname" => &[
            "example.invalid",
            "a-1.b.example.invalid",
            "xn--bcher-kva.invalid",
        ],
        "ipv4" => &["192.0.2.1", "192.0.2.0", "203.0.113.255"],
        "ipv6" => &["2001:db8::1", "2001:0db8:0000:0000:0000:0000:0000:ffff"],
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" => &[
            "https://example.invalid/a",
            "https://example.invalid",
            "http://user@example.invalid:8080/a%20b/?c=d&e=#f",
            "urn:example:a",
        ],
        "uri-template" => &[
            "https://example.invalid/{a}",
            "https://example.invalid/{+a}{?b,c}",
        ],
        "uuid" => &[
            "3f2b8c1e-4d5a-4b6c-8d7e-9f0a1b2c3d4e",
            "00000000-0000-0000-0000-000000000000",
            "FFFFFFFF-FFFF-4FFF-BFFF-FFFFFFFFFFFF",
        ],
        "json-pointer" => &["/a", "", "/a~1b/0/"],
        "relative-json-pointer" => &["0", "1/a", "0#"],
        "regex" => &["a", "^(a|é){2}$"],
        "base64" | "byte" => &["YQ==", "", "AP/+"],
        _ => &[],
    }
}

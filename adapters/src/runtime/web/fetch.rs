use crate::js::{global, message};
use crate::transport::http::{Http, HttpError, ResponseSink};
use js_sys::{Array, Uint8Array};
use sansmcp_core::http::Bytes;
use sansmcp_core::http::types::header::{CONTENT_ENCODING, CONTENT_LENGTH, USER_AGENT};
use sansmcp_core::http::types::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, Headers, ReadableStreamDefaultReader, ReadableStreamReadResult, RequestCache,
    RequestInit, RequestRedirect, Response, ResponseType,
};

const NO_RESPONSE: &str =
    "the server must be reachable, and allow this origin and these headers (CORS)";
const REDIRECTED: &str =
    "the server redirects, and browsers hide the new address; connect to the final URL directly";

/// An HTTP client that uses the browser's `fetch`.
///
/// A server at another origin must allow the page's origin through CORS, along with the `Mcp-*` headers and
/// `Authorization`. It must also expose `Mcp-Session-Id` and `WWW-Authenticate`.
///
/// Browsers hide why a request failed, so a failed tool call may always have run. They also hide where a redirect
/// leads, so a redirect is an error. The browser manages cookies, and sends them only to the page's own origin.
///
/// Chromium itself resends a request when a reused connection closes before any byte of the response.
/// A page can neither see nor prevent that, so a tool may then run twice.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Fetch {}

impl Fetch {
    /// The `fetch` of the page or the worker.
    pub fn new() -> Self {
        Self::default()
    }
}

struct AbortOnDrop(AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Http for Fetch {
    async fn exchange(
        &self,
        request: Request<Bytes>,
        sink: &mut ResponseSink,
    ) -> Result<(), HttpError> {
        let abort = AbortOnDrop(AbortController::new().map_err(message)?);
        let options = options(&request).map_err(message)?;
        options.set_signal(Some(&abort.0.signal()));
        let url = request.uri().to_string();
        let response: Response = JsFuture::from(global().fetch_with_str_and_init(&url, &options))
            .await
            // What was thrown may quote the URL, and says no more than that it failed.
            .map_err(|_| NO_RESPONSE)?
            .unchecked_into();
        if response.type_() == ResponseType::Opaqueredirect {
            return Err(REDIRECTED.into());
        }
        let mut body = sink.head(StatusCode::from_u16(response.status())?, headers(&response));
        let Some(stream) = response.body() else {
            return Ok(());
        };
        let reader: ReadableStreamDefaultReader = stream.get_reader().unchecked_into();
        loop {
            let read = JsFuture::from(reader.read()).await.map_err(message)?;
            let piece = read
                .unchecked_into::<ReadableStreamReadResult>()
                .get_value();
            match piece.dyn_ref::<Uint8Array>() {
                Some(bytes) => body.write(&bytes.to_vec()).await,
                None => return Ok(()),
            }
        }
    }
}

fn options(request: &Request<Bytes>) -> Result<RequestInit, JsValue> {
    let options = RequestInit::new();
    let headers = Headers::new()?;
    // A `User-Agent` of ours would be one more header for the server to allow.
    for (name, value) in request.headers() {
        if name != USER_AGENT {
            let latin1: String = value.as_bytes().iter().copied().map(char::from).collect();
            headers.append(name.as_str(), &latin1)?;
        }
    }
    options.set_method(request.method().as_str());
    options.set_headers(&headers);
    // Following one would take the user's headers to any origin.
    options.set_redirect(RequestRedirect::Manual);
    // The cache would have a second event stream wait for the end of the first.
    options.set_cache(RequestCache::NoStore);
    if !request.body().is_empty() {
        options.set_body(&Uint8Array::from(&request.body()[..]));
    }
    Ok(options)
}

fn headers(response: &Response) -> HeaderMap {
    let header = |entry: Result<JsValue, JsValue>| {
        let entry: Array = entry.ok()?.unchecked_into();
        let name = HeaderName::try_from(entry.get(0).as_string()?).ok()?;
        let value = HeaderValue::try_from(entry.get(1).as_string()?).ok()?;
        // These two describe the body as it was before the browser decoded it.
        (name != CONTENT_ENCODING && name != CONTENT_LENGTH).then_some((name, value))
    };
    let entries = response.headers().entries();
    entries.into_iter().filter_map(header).collect()
}

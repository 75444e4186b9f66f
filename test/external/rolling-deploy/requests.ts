/** Requests with each kind of body that has a fingerprint of its own. */
const typed = (type, body) => ({ headers: { "content-type": type }, body });
const form = (body) => typed("application/x-www-form-urlencoded", body);
export const bytes = (length, step = 7) =>
  Uint8Array.from({ length }, (_, index) => 255 - ((index * step) % 256));
const items = (count) => Array.from({ length: count }, (_, id) => ({ name: `é${id}`, id, price: id / 8 }));

function multipart(content) {
  const body = new FormData();
  body.set("note", "é");
  body.set("scan", new File([content], "scan.png", { type: "image/png" }));
  return { body };
}

/** For each kind: a request, a retry of it as another client might spell it, and a different request. */
export const REQUESTS = {
  JSON: [
    { json: '{"amount":4200,"note":"é","tags":[1.50,1e3]}' },
    { json: '{ "tags": [1.5, 1000], "note": "\\u00e9", "amount": 4200 }' },
    { json: '{"amount":4201,"note":"é","tags":[1.50,1e3]}' },
  ],
  "a form": [form("b=%C3%A9+x&a=1"), form("a=1&b=%C3%A9%20x"), form("a=2&b=%C3%A9+x")],
  // Each FormData is sent with a boundary of its own.
  multipart: [multipart(bytes(300)), multipart(bytes(300)), multipart(bytes(300, 5))],
  "a query and no body": [{ path: "/pay?b=2&a=1" }, { path: "/pay?a=1&b=2" }, { path: "/pay?a=1&b=3" }],
  "2 MB of JSON": [{ json: items(50_000) }, { json: items(50_000) }, { json: items(50_001) }],
  "a 2 MB upload": [multipart(bytes(2e6)), multipart(bytes(2e6)), multipart(bytes(2e6, 5))],
  "2 MB of bytes": [7, 7, 5].map((step) => typed("application/octet-stream", bytes(2e6, step))),
};

/** Bodies of about a given size, in the shapes that are hardest on time, on memory or on the event loop. */

export const MIB = 2 ** 20;
export const JSON_TYPE = "application/json";
export const FORM = "application/x-www-form-urlencoded";
export const MULTIPART = "multipart/form-data; boundary=b";
export const REQUEST = { method: "POST", url: "http://localhost/upload" };

/** Fills the space between `head` and `tail` with items. It builds no large string, which a small heap could not hold. */
function fill(size, head, item, tail, encoding = "utf8") {
  const body = Buffer.alloc(size + Buffer.byteLength(head + tail) + 1024);
  let length = body.write(head);
  if (typeof item === "string") {
    const end = length + size - (size % Buffer.byteLength(item));
    body.fill(item, length, end);
    length = end;
  } else {
    for (let index = 0; length < size; index++) length += body.write(item(index), length, encoding);
  }
  length += body.write(tail, length);
  return new Uint8Array(body.buffer, 0, length);
}

/** Short names in no order. */
const nameOf = (index) => ((Math.imul(index, 0x9e3779b1) >>> 0) % 36 ** 4).toString(36);
const noise = (index) => String.fromCharCode(Math.imul(index ^ (index >>> 3), 0x85ebca6b) >>> 24);
const part = (name) => `--b\r\nContent-Disposition: form-data; name="${name}"\r\n\r\n`;
const SIMILAR_MEMBERS = [..."lkjihgfedcba"].map((letter) => `"${"n".repeat(30)}${letter}":1`);
const RECORD = '{"sku":"room-double","price":120.5,"nights":2,"note":"caf\\u00e9"},';

const shapesOf = (contentType, makers) =>
  Object.entries(makers).map(([name, make]) => ({
    name,
    make: (size) => ({ contentType, bytes: make(size) }),
  }));

export const SHAPES = [
  ...shapesOf(JSON_TYPE, {
    "JSON: records": (size) => fill(size, "[", RECORD, "{}]"),
    "JSON: [1,1,...]": (size) => fill(size, "[", "1,", "1]"),
    "JSON: tiny objects": (size) => fill(size, "[", '{"b":1,"a":1},', "{}]"),
    "JSON: one object of short names": (size) => fill(size, "{", (index) => `"${nameOf(index)}":1,`, '"":1}'),
    "JSON: one name, repeated": (size) => fill(size, "{", '"":1,', '"":1}'),
    "JSON: names with a long prefix": (size) =>
      fill(size, "{", (index) => `"${"n".repeat(500)}${nameOf(index)}":1,`, '"":1}'),
    "JSON: small objects of similar names": (size) => fill(size, "[", `{${SIMILAR_MEMBERS}},`, "{}]"),
    "JSON: one string": (size) => fill(size, '"', "x", '"'),
    "JSON: one string, not ASCII": (size) => fill(size, '"', "é語😀", '"'),
    "JSON: one string of escapes": (size) => fill(size, '"', "\\n\\u00e9\\ud800", '"'),
    "JSON: one number": (size) => fill(size, "", "1", ""),
    "JSON: one number, long exponent": (size) => fill(size, "", "1", "e1111111111"),
    "JSON: 64 deep around a string": (size) =>
      fill(size, `${'{"b":'.repeat(64)}"`, "x", `"${',"a":1}'.repeat(64)}`),
    "JSON: nested arrays": (size) => fill(size, "[", `${"[".repeat(63)}${"]".repeat(63)},`, "1]"),
    "JSON: white space": (size) => fill(size, "[", " ", "]"),
    "JSON: invalid at its end": (size) => fill(size, "[", "1,", "]"),
  }),
  ...shapesOf(FORM, {
    "Form: sentences": (size) => fill(size, "", "note=Two+nights+in+a+double+room%2C+with+breakfast&", ""),
    "Form: b&a&...": (size) => fill(size, "", "b&a&", ""),
    "Form: short names": (size) => fill(size, "", (index) => `${nameOf(index)}=1&`, ""),
    "Form: control characters": (size) => fill(size, "a=", "\x01", ""),
  }),
  ...shapesOf(MULTIPART, {
    "Multipart: one binary file": (size) =>
      fill(
        size,
        part("file"),
        (index) => Array.from({ length: 64 }, (_, at) => noise(index * 64 + at)).join(""),
        "\r\n--b--",
        "latin1",
      ),
    "Multipart: tiny parts": (size) =>
      fill(size, "", (index) => `--b\r\n;name=${nameOf(index)}\r\n\r\n\r\n`, "--b--"),
    "Multipart: near boundaries": (size) => fill(size, part("file"), "\r\n--", "\r\n--b--"),
  }),
  ...shapesOf("application/octet-stream", { Bytes: (size) => fill(size, "", "x", "") }),
];

/** The released number pattern takes quadratic time on this shape: days, at 10 MiB. */
export const isTooSlowForReleased = ({ name }) => name === "JSON: one number, long exponent";

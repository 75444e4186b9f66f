/**
 * One spelling for a query, a form or a multipart body. They are read as bytes (one character each), because
 * `URLSearchParams` and `FormData` turn every invalid sequence into the same replacement character.
 */
import { byName } from "./canonical-json.ts";

function percentDecode(text: string): string {
  return text.replace(/\+|%([\da-f]{2})/gi, (_, hex?: string) =>
    String.fromCharCode(Number.parseInt(hex ?? "20", 16)),
  );
}

export function canonicalFields(encoded: string): string {
  const fields: string[][] = [];
  for (const field of encoded.split("&")) {
    const end = `${field}=`.indexOf("=");
    if (field) fields.push([percentDecode(field.slice(0, end)), percentDecode(field.slice(end + 1))]);
  }
  return JSON.stringify(fields.sort(byName));
}

/** The parts, each with its headers, without the boundary. Gives nothing for a body that does not parse. */
export function canonicalMultipart(body: string, contentType: string): string | undefined {
  const [, quoted, boundary = quoted] = /;\s*boundary=(?:"([^"]+)"|([^\s;]+))/i.exec(contentType) ?? [];
  const parts = boundary ? `\r\n${body}`.split(`\r\n--${boundary}`).slice(1) : [];
  if (!/^--\s*$/.test(parts.pop() ?? "")) return undefined;
  const named: string[][] = [];
  for (const part of parts) {
    const headers = part.slice(0, Math.min(8192, part.indexOf("\r\n\r\n") + 1));
    const name = /^\r\n.*?;\s*name=(?:"([^"]*)"|([^\s;]+))/is.exec(headers);
    if (!name) return undefined;
    named.push([name[1] ?? (name[2] as string), part]);
  }
  return named.sort(byName).reduce((text, [, part = ""]) => `${text}${part.length}:${part}`, "");
}

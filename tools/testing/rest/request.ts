/** Reads the forms in which Upstash takes commands: https://upstash.com/docs/redis/features/restapi */
import type { IncomingMessage } from "node:http";
import type { Command } from "../engines/engine.ts";

const MAX_REQUEST_BYTES = 10 * 1024 * 1024;

export type Call =
  | { kind: "command" | "pipeline" | "transaction"; commands: Command[] }
  | { kind: "malformed"; error: string };

/** `bytes` counts all that was sent; `content` is empty when that is over the bound. */
export interface Body {
  content: Buffer;
  bytes: number;
}

/** Reads to the end even past the bound, or the client would see a broken pipe and not the reason. */
export function readBody(request: IncomingMessage, done: (body: Body) => void): void {
  const chunks: Buffer[] = [];
  let bytes = 0;
  request.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= MAX_REQUEST_BYTES) chunks.push(chunk);
    else chunks.length = 0;
  });
  request.on("end", () => {
    done({ content: chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks), bytes });
  });
}

export function splitTarget(target: string): { path: string; query: URLSearchParams | undefined } {
  const mark = target.indexOf("?");
  if (mark < 0) return { path: target, query: undefined };
  return { path: target.slice(0, mark), query: new URLSearchParams(target.slice(mark)) };
}

/** Works in place: the list is fresh from JSON.parse, and a pipeline holds hundreds of them. */
function toCommand(list: unknown): Command {
  if (!Array.isArray(list) || typeof list[0] !== "string" || list[0] === "") {
    throw new Error("a command must be a JSON array that starts with its name");
  }
  for (let at = 1; at < list.length; at++) {
    const type = typeof list[at];
    if (type === "number" || type === "boolean") list[at] = String(list[at]);
    else if (type !== "string") throw new Error("an argument must be a string, a number or a boolean");
  }
  return list as Command;
}

function toCommands(list: unknown): Command[] {
  if (Array.isArray(list) && list.length > 0) return list.map(toCommand);
  throw new Error("the body must be a JSON array of one or more commands");
}

function toJson(content: Buffer): unknown {
  try {
    return JSON.parse(content.toString());
  } catch {
    throw new Error("the body is not JSON");
  }
}

/** `/set/key?EX=100` with a body is `SET key <body> EX 100`. */
function fromPath(path: string, query: URLSearchParams | undefined, content: Buffer): Command {
  const command = toCommand(path.slice(1).split("/").map(decodeURIComponent));
  if (content.length > 0) command.push(content);
  for (const [name, value] of query ?? []) {
    if (name !== "_token") command.push(...(value === "" ? [name] : [name, value]));
  }
  return command;
}

export function parseCall(path: string, query: URLSearchParams | undefined, { content, bytes }: Body): Call {
  if (bytes > MAX_REQUEST_BYTES) {
    const error = `ERR max request size exceeded. Limit: ${MAX_REQUEST_BYTES} bytes, Actual: ${bytes} bytes`;
    return { kind: "malformed", error };
  }
  try {
    if (path === "/") return { kind: "command", commands: [toCommand(toJson(content))] };
    if (path === "/pipeline") return { kind: "pipeline", commands: toCommands(toJson(content)) };
    if (path === "/multi-exec") return { kind: "transaction", commands: toCommands(toJson(content)) };
    return { kind: "command", commands: [fromPath(path, query, content)] };
  } catch (error) {
    return { kind: "malformed", error: `ERR failed to parse the request: ${(error as Error).message}` };
  }
}

/** The HTTP side. A request takes one path: read, count, check, meet its fault, run, answer. */
import { timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { EdgewardError } from "../../../src/support/errors.ts";
import type { Database } from "../database.ts";
import type { Reply } from "../engines/engine.ts";
import type { Faults } from "../faults.ts";
import type { Settings } from "../options.ts";
import type { WriteRefusal } from "../refused-writes.ts";
import type { SlowLink } from "../slow-link.ts";
import { type Answer, type Encoding, errorAnswer, listAnswer, singleAnswer } from "./answer.ts";
import { type Body, type Call, parseCall, readBody, splitTarget } from "./request.ts";

/** What has arrived, whether or not it was then refused or faulted. */
export interface Counts {
  /** HTTP requests. */
  roundTrips: number;
  /** The commands in them. A script is one, whatever it calls. */
  commands: number;
}

/** The bytes of HTTP bodies. Headers are left out. */
export interface Traffic {
  /** In the requests that `counts` counts. One that is then cut off on a slow link counts in full. */
  bytesReceived: number;
  /** In replies. One that is cut off on a slow link counts as far as it got. */
  bytesSent: number;
}

export interface RestServer {
  readonly url: string;
  readonly counts: Counts;
  readonly traffic: Traffic;
  destroyHung(): void;
  close(): Promise<void>;
}

const METHODS = new Set(["POST", "GET", "PUT", "HEAD"]);
/** Node's 5 s would now and then close a socket just as a client reuses it: a fault that nobody injected. */
const KEEP_ALIVE_MS = 600_000;

function refusalOf(
  request: IncomingMessage,
  query: URLSearchParams | undefined,
  token: Buffer,
): Answer | undefined {
  if (!METHODS.has(request.method ?? ""))
    return errorAnswer(405, "ERR the method must be HEAD, GET, POST or PUT");
  const bearer = /^Bearer (.+)$/i.exec(request.headers.authorization ?? "")?.[1];
  const given = Buffer.from(bearer ?? query?.get("_token") ?? "");
  if (given.length !== token.length || !timingSafeEqual(given, token)) {
    return errorAnswer(401, "WRONGPASS invalid or missing auth token");
  }
  if ((request.headers["upstash-response-format"] ?? "json") !== "json") {
    return errorAnswer(400, "ERR this server answers only in JSON");
  }
  return undefined;
}

async function run(
  database: Database,
  call: Exclude<Call, { kind: "malformed" }>,
  encoding: Encoding,
  writeRefusal: WriteRefusal | undefined,
): Promise<Answer> {
  try {
    const replies = await (call.kind === "transaction"
      ? database.transaction(call.commands, writeRefusal)
      : database.pipeline(call.commands, writeRefusal));
    if (replies instanceof Error) return errorAnswer(400, replies.message);
    return call.kind === "command"
      ? singleAnswer(replies[0] as Reply, encoding)
      : listAnswer(replies, encoding);
  } catch (error) {
    if (error instanceof EdgewardError) return errorAnswer(503, `ERR ${error.message}`);
    throw error;
  }
}

function writeHead(response: ServerResponse, status: number, bytes: number): void {
  response.writeHead(status, { "content-type": "application/json", "content-length": bytes });
}

/** Aborts when the caller hangs up. */
function hangUpSignal(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  if (response.destroyed) controller.abort();
  else response.once("close", () => controller.abort());
  return controller.signal;
}

export async function startRestServer(
  database: Database,
  faults: Faults,
  settings: Settings,
): Promise<RestServer> {
  const token = Buffer.from(settings.token);
  const counts: Counts = { roundTrips: 0, commands: 0 };
  const traffic: Traffic = { bytesReceived: 0, bytesSent: 0 };
  const hung = new Set<ServerResponse>();
  const delays = new Set<NodeJS.Timeout>();

  /** Never resolves if the server closes first, so that the commands are not applied. */
  function delay(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        delays.delete(timer);
        resolve();
      }, ms);
      delays.add(timer);
    });
  }

  function send(response: ServerResponse, { status, body }: Answer): void {
    const bytes = Buffer.byteLength(body);
    traffic.bytesSent += bytes;
    writeHead(response, status, bytes);
    response.end(body);
  }

  async function sendSlowly(
    response: ServerResponse,
    { status, body }: Answer,
    link: SlowLink,
  ): Promise<void> {
    const content = Buffer.from(body);
    let sent = 0;
    writeHead(response, status, content.length);
    await link.carry(content.length, hangUpSignal(response), (crossed) => {
      traffic.bytesSent += crossed - sent;
      response.write(content.subarray(sent, crossed));
      sent = crossed;
    });
    response.end();
  }

  async function handle(request: IncomingMessage, body: Body, response: ServerResponse): Promise<void> {
    const { path, query } = splitTarget(request.url ?? "/");
    const call = parseCall(path, query, body);
    // Counted in the same tick as the fault is chosen, so a test that sees the count knows that both happened.
    counts.roundTrips++;
    traffic.bytesReceived += body.bytes;
    if (call.kind !== "malformed") counts.commands += call.commands.length;

    const refusal = refusalOf(request, query, token);
    if (refusal) return send(response, refusal);
    if (call.kind === "malformed") return send(response, errorAnswer(400, call.error));

    const fault = faults.take(call.commands);
    if (fault?.kind === "fail") return send(response, fault);
    if (fault?.kind === "hang") return void hung.add(response.once("close", () => hung.delete(response)));
    if (fault?.kind === "delay") await delay(fault.ms);
    if (fault?.kind === "bandwidth" && !(await fault.uplink.carry(body.bytes, hangUpSignal(response))))
      return;

    const answer = await run(
      database,
      call,
      request.headers["upstash-encoding"] === "base64" ? "base64" : "utf8",
      fault?.kind === "refuse-write" ? fault : undefined,
    );
    if (fault?.kind === "late" && server.listening) await delay(fault.ms);
    if (fault?.kind === "drop") response.destroy();
    else if (fault?.kind === "bandwidth") await sendSlowly(response, answer, fault.downlink);
    else send(response, answer);
  }

  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    readBody(request, (body) => {
      handle(request, body, response).catch((error) => send(response, errorAnswer(500, `ERR ${error}`)));
    });
  });
  await once(server.listen(settings.port, "127.0.0.1"), "listening").catch((cause: NodeJS.ErrnoException) => {
    const reason = cause.code === "EADDRINUSE" ? "it is already in use" : (cause.code ?? cause.message);
    const message = `edgeward: cannot listen on port ${settings.port} of 127.0.0.1: ${reason}`;
    throw new EdgewardError("port-unavailable", message, { cause });
  });

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    counts,
    traffic,
    destroyHung() {
      for (const response of hung) response.destroy();
    },
    async close() {
      for (const timer of delays) clearTimeout(timer);
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

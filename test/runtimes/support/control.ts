/** A loopback server through which handlers on any runtime wait for a test, and report to it. */
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { until } from "../../support/until.ts";
import { TEXT } from "../fixtures/samples.ts";

function createGate() {
  let open: () => void;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  const gate = {
    opened,
    open,
    /** How many runs have come to the gate, in every process together. */
    arrivals: 0,
    reached: () => until(() => gate.arrivals > 0),
    reports: [],
    /** The first thing that a handler has reported. */
    report: () => until(() => gate.reports[0]),
  };
  return gate;
}

export async function startControl() {
  const gates = new Map();
  const gate = (id) => gates.get(id) ?? gates.set(id, createGate()).get(id);

  const server = createServer(async (request, response) => {
    const [, action, id] = request.url.split("/");
    if (action === "gzip") return response.setHeader("Content-Encoding", "gzip").end(gzipSync(TEXT));
    if (action === "report") {
      gate(id).reports.push(JSON.parse(await text(request)));
    } else {
      gate(id).arrivals++;
      await gate(id).opened;
    }
    response.end();
  });
  // A socket that is closed as idle just when a runtime reuses it would fail a handler.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    gate,
    close: () => server.close().closeAllConnections(),
  };
}

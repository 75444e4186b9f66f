import { fingerprintRequest } from "../../src/idempotency/fingerprint.ts";
import { figure, interleaved, median, table } from "../support/report.ts";

const MIB = 2 ** 20;
const repeated = (size, unit, joint) =>
  Array(Math.floor(size / (unit.length + joint.length)))
    .fill(unit)
    .join(joint);

const BODIES = {
  "application/json": (size) =>
    `[${repeated(size, '{"sku":"room-double","price":120.5,"nights":2,"note":"caf\\u00e9"}', ",")}]`,
  "application/x-www-form-urlencoded": (size) =>
    repeated(size, "note=Two+nights+in+a+double+room%2C+with+breakfast", "&"),
  "multipart/form-data; boundary=b": (size) =>
    `--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n${"é".repeat(size / 2)}\r\n--b--`,
  "application/octet-stream": (size) => "x".repeat(size),
};

export async function fingerprint({ rounds }) {
  const request = { method: "POST", url: "http://localhost/upload" };
  const cases = Object.entries(BODIES).flatMap(([contentType, make]) =>
    [1, 10].map((size) => ({ contentType, bytes: new TextEncoder().encode(make(size * MIB)) })),
  );
  const results = await interleaved("Fingerprints", cases, rounds * 2, async (body) => {
    const startedAt = performance.now();
    await fingerprintRequest(request, body);
    return performance.now() - startedAt;
  });
  const times = [...results.values()].map(median);
  table(
    "Fingerprinting a body",
    ["Type", "1 MiB, ms", "10 MiB, ms", "Ratio"],
    Object.keys(BODIES).map((type, index) => {
      const [small, large] = times.slice(index * 2);
      return [type.split(";")[0], figure(small, 1), figure(large, 1), figure(large / small, 1)];
    }),
  );
}

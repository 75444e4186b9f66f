import { createHash } from "node:crypto";
import { afterEach, describe, expect, it, vi } from "vitest";

afterEach(() => vi.restoreAllMocks());

describe.each(["the runtime's", "the library's"])("%s SHA-256", (source) => {
  it("agrees with OpenSSL's at every length around the padding, whole or in chunks", async () => {
    vi.resetModules();
    if (source === "the library's") vi.spyOn(process, "getBuiltinModule").mockReturnValue(undefined);
    const { digest, digestBody, startDigest } = await import("../../src/support/digest.ts");
    for (const length of [...Array(200).keys(), 70_000]) {
      const bytes = Uint8Array.from({ length }, (_, index) => index * 31 + length);
      const expected = createHash("sha256").update(bytes).digest("hex");
      const chunked = startDigest();
      for (let start = 0; start < length; start += 37) chunked.update(bytes.subarray(start, start + 37));
      expect([digest(bytes), await digestBody(bytes), await chunked.finish()]).toEqual(
        Array(3).fill(expected),
      );
    }
    expect(digest("é\ud800")).toBe(createHash("sha256").update("é\ufffd").digest("hex"));
  });
});

/** The product's source files. The build names their folders, so a file that moves to a new one is still fuzzed. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "../runtimes/support/child.ts";

const { include: folders } = JSON.parse(readFileSync(join(ROOT, "tsconfig.build.json"), "utf8"));

export const PRODUCT_FILES = folders.flatMap((folder) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => join(ROOT, folder, name)),
);

const urls = new Set(PRODUCT_FILES.map((file) => pathToFileURL(file).href));

export const isProductFile = (url) => urls.has(url);

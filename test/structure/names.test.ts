import { expect, it } from "vitest";
import { SOURCES } from "./sources.ts";

it("no exported type name has two meanings", () => {
  const declarations = SOURCES.flatMap(({ path, text }) =>
    [...text.matchAll(/^export (?:abstract )?(?:interface|type|class) (\w+)/gm)].map(([, name]) => ({
      name,
      path,
    })),
  );
  const repeated = declarations.filter(({ name, path }) =>
    declarations.some((other) => other.name === name && other.path !== path),
  );
  expect(declarations.length).toBeGreaterThan(100);
  expect(repeated.map(({ name, path }) => `${name} in ${path}`).sort()).toEqual([]);
});

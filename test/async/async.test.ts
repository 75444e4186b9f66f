import "./cases/index.ts";
import { onEveryRuntime } from "./portable/launch.ts";

onEveryRuntime("test/async/cases/index.ts");

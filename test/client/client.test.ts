import "./cases/index.ts";
import { onEveryRuntime } from "../async/portable/launch.ts";

onEveryRuntime("test/client/cases/index.ts");

// Times the TypeScript SDK's client for the benchmark: calls.mjs PACKAGES COUNT PROGRAM [ARG...].
import assert from "node:assert";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [packages, count, command, ...args] = process.argv.slice(2);
const resolve = createRequire(`${packages}/`).resolve;
const load = (name) => import(pathToFileURL(resolve(name)));
const { Client } = await load("@modelcontextprotocol/client");
const { StdioClientTransport } = await load("@modelcontextprotocol/client/stdio");

const client = new Client({ name: "calls", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(new StdioClientTransport({ command, args }));
async function seconds() {
  const start = performance.now();
  for (let done = 0; done < Number(count); done += 1) {
    assert.equal((await client.callTool({ name: "tool_0", arguments: { field_0: "hi" } })).content.length, 1);
  }
  return (performance.now() - start) / 1000;
}
// The first round warms the compiler up.
await seconds();
console.log(await seconds());
await client.close();

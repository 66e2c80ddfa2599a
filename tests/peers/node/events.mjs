// A server of the Events extension on the TypeScript SDK: events.mjs FOLDER (stdio | http), with the port in PORT.
// FOLDER has the packages. Its one event, `order.placed`, has happened three times.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [folder, transport] = process.argv.slice(2);
const resolve = createRequire(`${folder}/`).resolve;
const load = (name) => import(pathToFileURL(resolve(name)));
const { McpServer, createMcpHandler, fromJsonSchema } = await load("@modelcontextprotocol/server");
const { EventsExtension } = await load("@modelcontextprotocol/server/ext/events");

const orders = ["Dune", "Emma", "Ulysses"];
const events = new EventsExtension();
events.registerEvent("order.placed", {
  payloadSchema: fromJsonSchema({ type: "object" }),
  check(_context, _arguments, cursor) {
    // Without a cursor, a subscription begins at the present, and has no events yet.
    const next = Number(cursor ?? 0);
    const found = cursor === null ? [] : orders.slice(next, next + 1);
    return {
      events: found.map((title) => ({ eventId: title, data: { title } })),
      cursor: String(next + found.length),
      nextPollMs: 50,
    };
  },
});
const server = () => new McpServer({ name: "Orders", version: "1" }, { extensions: [events] });

if (transport === "http") {
  const { toNodeHandler } = await load("@modelcontextprotocol/node");
  createServer(toNodeHandler(createMcpHandler(server))).listen(Number(process.env.PORT), "127.0.0.1");
} else {
  (await load("@modelcontextprotocol/server/stdio")).serveStdio(server);
}

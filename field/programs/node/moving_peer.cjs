// Calls a service on port 8080 whose name resolves to a new address in every window.
//
// --rate RATE          requests a window
// --agent-per-request  makes a keep-alive agent for each request, which keeps its one connection for ever
"use strict";

const { once } = require("node:events");
const http = require("node:http");
const { json } = require("node:stream/consumers");
const { parseArgs } = require("node:util");
const pace = require("./pace.cjs");

const { values: options } = parseArgs({
  options: { rate: { type: "string" }, "agent-per-request": { type: "boolean" } },
});

// Stands in for the name server, which the lab's networks lack.
function resolveAt(time) {
  const address = `127.0.1.${1 + Math.floor(time)}`;
  return (_name, { all }, done) =>
    process.nextTick(() => (all ? done(null, [{ address, family: 4 }]) : done(null, address, 4)));
}

async function main() {
  const shared = new http.Agent({ keepAlive: true });
  await pace.ready();
  for (let count = 0; ; count++) {
    const time = count / Number(options.rate);
    await pace.until(time);
    const agent = options["agent-per-request"] ? new http.Agent({ keepAlive: true }) : shared;
    const request = http.get(`http://products.example:8080/products/${count}`, {
      agent,
      lookup: resolveAt(time),
      headers: { accept: "application/json", "user-agent": "storefront/1.0" },
    });
    const [response] = await once(request, "response");
    await json(response);
  }
}

main();

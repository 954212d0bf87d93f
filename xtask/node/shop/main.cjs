// An HTTP server whose handler leaks a connection in one call of ten, with a visitor that calls it.
//
//   main.cjs MODE PERIOD   leaks once in each period, such as 150ms, until its input ends
//   main.cjs MODE send     makes calls on demand, for the benchmark
//   main.cjs serve         the peer of the mode `ws`; the others need the Go shop's `serve`, or PostgreSQL
//
// A comment "site: NAME" marks a line that the tests expect kleak to name.
"use strict";

const { once } = require("node:events");
const http = require("node:http");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const audit = require("./audit.cjs");
const checkout = require("./checkout.cjs");
const clients = require("./clients.cjs");

const CALLS_PER_LEAK = 10;
const [mode, pace] = process.argv.slice(2);

// Answers each line "COUNT MICROSECONDS" with that many calls, and that pause after each.
async function send() {
  console.log("ready");
  for await (const line of readline.createInterface(process.stdin)) {
    const [count, pause] = line.split(" ").map(Number);
    for (let call = 0; call < count; call++) {
      await checkout[mode]();
      if (pause) await sleep(pause / 1000);
    }
    console.log("done");
  }
  process.exit();
}

async function leak() {
  const server = http.createServer(async (request, response) => {
    await (request.url === "/audit" ? audit : checkout)[mode]();
    response.end();
  });
  // Over a Unix socket, so that only the handler's connections are TCP.
  const socketPath = `\0shop-${process.pid}`;
  await once(server.listen(socketPath), "listening");
  const agent = new http.Agent({ keepAlive: true });
  async function visit(path) {
    const [response] = await once(http.get({ socketPath, path, agent }), "response");
    await once(response.resume(), "end");
  }
  await visit("/checkout");
  console.log("ready");
  for (let call = 0; ; call++) {
    const pause = sleep(parseInt(pace) / CALLS_PER_LEAK);
    await Promise.all([pause, visit(call % CALLS_PER_LEAK === 0 ? "/audit" : "/checkout")]);
  }
}

if (pace !== "send") process.stdin.resume().on("end", () => process.exit());
if (mode === "serve") {
  new (require("ws").Server)(clients.FEED, () => console.log("ready"));
} else if (pace === "send") {
  send();
} else {
  leak();
}

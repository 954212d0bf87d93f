// Tests of the HTTP service at BACKEND_URL, of which some leave connections open.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { URL } from "node:url";

const backend = process.env.BACKEND_URL;
const calls = Number(process.env.CALLS);
// The milliseconds that a test spends between two calls.
const work = 150;

const shared = new http.Agent({ keepAlive: true });
after(() => shared.destroy());

async function expectOk(url, agent) {
  const [response] = await once(http.get(url, { agent }), "response");
  assert.equal(await text(response), "ok");
}

test("clean: a server of its own", async (t) => {
  const server = http.createServer((_, response) => response.end("ok"));
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  await expectOk(`http://127.0.0.1:${server.address().port}`);
});

test("clean: an agent per call", async () => {
  for (let call = 0; call < calls; call++) {
    const agent = new http.Agent({ keepAlive: true });
    await expectOk(backend, agent);
    agent.destroy();
    await sleep(work);
  }
});

test("clean: a shared agent", async () => {
  for (let call = 0; call < 3; call++) {
    await sleep(work);
    await expectOk(backend, shared);
  }
});

// An agent's idle sockets are unreferenced, so they do not keep the process from ending.
test("leak: an agent per call, never destroyed", async () => {
  for (let call = 0; call < calls; call++) {
    await expectOk(backend, new http.Agent({ keepAlive: true }));
    await sleep(work);
  }
  // Only a census can count these sockets, so leave time for one after the last.
  await sleep(5 * work);
});

test("burst: into a pool that stays open", async () => {
  const agent = new http.Agent({ keepAlive: true });
  await Promise.all(Array.from({ length: calls }, () => expectOk(`${backend}/together`, agent)));
  await sleep(10 * work);
});

async function withOwnServers(call) {
  for (let count = 0; count < calls; count++) {
    const server = http.createServer((_, response) => response.end("ok"));
    await once(server.listen(0, "127.0.0.1"), "listening");
    await call(server.address().port);
    server.close();
  }
  await sleep(5 * work);
}

test("each_tidy", () => withOwnServers((port) => expectOk(`http://127.0.0.1:${port}`)));

// A socket that nobody reads never gets to its end.
test("each_sloppy", () =>
  withOwnServers(async (port) => {
    const socket = net.connect(port, "127.0.0.1");
    socket.write("GET / HTTP/1.0\r\n\r\n");
    await once(socket, "readable");
    socket.unref();
  }));

test("keepalive of the global agent", () => expectOk(backend));

test("single forgotten connection", async () => {
  const { hostname, port } = new URL(backend);
  net.connect(port, hostname).pause().unref().write("GET / HTTP/1.1\r\n\r\n");
  await sleep(8 * work);
});

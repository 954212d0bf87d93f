// The callers that leak, by mode.
"use strict";

const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const clients = require("./clients.cjs");

// The collector would close some of the connections that nothing refers to.
const kept = [];

async function auditPrices() {
  const request = http.get(clients.PRODUCT, { agent: clients.agent }); // site: node-http
  await once(request, "response");
}

async function auditStock() {
  // `fetch` reads a small body by itself, and then uses the connection again. This one has no end.
  const response = await globalThis.fetch(clients.CHANGES); // site: node-fetch
  kept.push(response);
}

async function auditOrders() {
  const client = await clients.database().connect();
  await client.query(clients.ORDERS); // site: node-pg
}

async function auditFeed() {
  const socket = new (require("ws"))(`ws://${clients.FEED.host}:${clients.FEED.port}`); // site: node-ws
  await once(socket, "open");
}

function auditTerms() {
  fs.openSync(process.execPath); // site: node-file
}

async function auditPods() {
  const [config, { Watch }] = clients.kubernetes();
  kept.push(await new Watch(config).watch("/api/v1/namespaces/shop/pods", {}, Boolean, Boolean));
}

module.exports = { http: auditPrices, fetch: auditStock, pg: auditOrders, ws: auditFeed, file: auditTerms, watch: auditPods };

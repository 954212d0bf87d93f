// The healthy callers, by mode. Since they call most, it is they who replace a connection that has leaked.
"use strict";

const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const clients = require("./clients.cjs");

async function getPrices() {
  const [response] = await once(http.get(clients.PRODUCT, { agent: clients.agent }), "response");
  await once(response.resume(), "end");
}

async function getStock() {
  await (await globalThis.fetch(clients.PRODUCT)).text();
}

async function listOrders() {
  const client = await clients.database().connect();
  await client.query(clients.ORDERS);
  client.release();
}

async function readFeed() {
  const socket = new (require("ws"))(`ws://${clients.FEED.host}:${clients.FEED.port}`);
  await once(socket, "open");
  socket.close();
}

function readTerms() {
  fs.closeSync(fs.openSync(process.execPath));
}

async function listNothing() {}

// Marks a socket as in use, as a pool does when it lends one, and does nothing else. The benchmark times that.
let listener;
function lend() {
  listener ??= http.createServer().listen(0);
  listener.unref().ref();
}

module.exports = { lend, http: getPrices, fetch: getStock, pg: listOrders, ws: readFeed, file: readTerms, watch: listNothing };

// Users who arrive at random, each as one stream inside a few HTTP/2 connections, and read what it brings.
//
//   stream_users.cjs URL
//
// --stayers RATE   users a window who stay for 6 to 48 windows
// --visitors RATE  users a window who cancel their stream within half a window
// --grpc HEX       makes each stream a gRPC call, with this encoded message as its request
/* global AbortController */
"use strict";

const { Buffer } = require("node:buffer");
const { once } = require("node:events");
const http2 = require("node:http2");
const { URL } = require("node:url");
const { parseArgs } = require("node:util");
const pace = require("./pace.cjs");

const CONNECTIONS = 4;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    stayers: { type: "string", default: "0" },
    visitors: { type: "string", default: "0" },
    grpc: { type: "string" },
  },
});
const url = new URL(positionals[0]);

const between = (low, high) => low + Math.random() * (high - low);

function open(connection, signal) {
  if (options.grpc === undefined) {
    return connection.request({ ":path": url.pathname + url.search }, { signal });
  }
  const headers = { ":method": "POST", ":path": url.pathname, "content-type": "application/grpc", te: "trailers" };
  const stream = connection.request(headers, { signal });
  const message = Buffer.from(options.grpc, "hex");
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  stream.write(Buffer.concat([prefix, message]));
  return stream;
}

async function visit(connection, departure) {
  const leaving = new AbortController();
  const stream = open(connection, leaving.signal);
  const lost = (error) => {
    if (!leaving.signal.aborted) {
      throw new Error("a stream ended before its user left", { cause: error });
    }
  };
  stream.on("error", lost).on("end", lost).resume();
  await pace.until(departure);
  leaving.abort();
}

async function main() {
  const visitors = Number(options.visitors);
  const rate = Number(options.stayers) + visitors;
  const connections = Array.from({ length: CONNECTIONS }, () => http2.connect(url.origin));
  await Promise.all(connections.map((connection) => once(connection, "connect")));
  await pace.ready();
  for (let id = 0, time = 0; ; id++, time += pace.gap(rate)) {
    await pace.until(time);
    const stay = Math.random() < visitors / rate ? between(0.05, 0.5) : between(6, 48);
    visit(connections[id % CONNECTIONS], time + stay);
  }
}

main();

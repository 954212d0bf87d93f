// Makes a Redis client for each session, over the Unix socket redis.sock.
//
// --rate RATE  sessions a window, at random
// --then WHAT  what follows a session's first command: quit, forget, or stay, which goes on with two in each window
"use strict";

const path = require("node:path");
const { parseArgs } = require("node:util");
const Redis = require("ioredis");
const pace = require("./pace.cjs");

const { values: options } = parseArgs({ options: { rate: { type: "string" }, then: { type: "string" } } });

async function session(number, start) {
  const redis = new Redis(path.resolve("redis.sock"), { retryStrategy: null });
  const save = () => redis.set(`sessions:${number}`, JSON.stringify({ cart: Array(40).fill(number) }), "EX", 3600);
  await save();
  if (options.then === "quit") {
    await redis.quit();
  }
  for (let time = start + 0.5; options.then === "stay"; time += 0.5) {
    await pace.until(time);
    await save();
  }
}

async function main() {
  await pace.ready();
  for (let number = 0, time = 0; ; number++, time += pace.gap(Number(options.rate))) {
    await pace.until(time);
    session(number, time);
  }
}

main();

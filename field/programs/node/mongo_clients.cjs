// Clients of MongoDB with a minimum pool of 10, whose light load needs only one connection.
//
// --clients RATE  new clients a window
// --replicas      each client is a replica of its own: it has its own address, and keeps working
// --forget        without --replicas each client serves one job; this leaves it open afterwards
"use strict";

const { parseArgs } = require("node:util");
const { MongoClient } = require("mongodb");
const pace = require("./pace.cjs");

const QUERIES_PER_WINDOW = 10;

const { values: options } = parseArgs({
  options: { clients: { type: "string" }, replicas: { type: "boolean" }, forget: { type: "boolean" } },
});

async function run(number, start) {
  const localAddress = options.replicas ? `127.0.2.${number + 1}` : "127.0.0.1";
  const client = new MongoClient("mongodb://127.0.0.1/shop", { minPoolSize: 10, localAddress });
  const query = () => client.db().collection("carts").findOne({ customer: number });
  await query();
  for (let time = start; options.replicas; time += pace.gap(QUERIES_PER_WINDOW)) {
    await pace.until(time);
    await query();
  }
  if (!options.forget) {
    await client.close();
  }
}

async function main() {
  await pace.ready();
  for (let number = 0; ; number++) {
    const time = number / Number(options.clients);
    await pace.until(time);
    run(number, time);
  }
}

main();

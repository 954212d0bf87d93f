// Users of node-postgres. The first argument names the scene.
//
// jobs [--forget]  35 jobs a window, each with a client of its own, to an address that moves every 0.1 W
// morning          32 clients a window arrive for 10 W, and each keeps querying
// doubling         one pool, whose load doubles every 1.25 W from 2 to 128 queries at once
// shards           a shard is added every 0.1 W for 8 W, with a pool that is warmed to 4 and needs only 1
"use strict";

const { Client, Pool } = require("pg");
const pace = require("./pace.cjs");

const QUERY = `SELECT id, customer, status, created_at, pg_sleep($2)
  FROM (SELECT $1::integer AS id, 'c-1041' AS customer, 'paid' AS status, now() AS created_at) AS orders
  WHERE status <> 'cancelled' ORDER BY created_at DESC LIMIT 50`;
const BOUNCER = { host: "127.0.0.1", port: 6432, user: "app", database: "postgres" };

async function keepQuerying(database, start, every, seconds) {
  for (let time = start; ; time += every * (0.5 + Math.random())) {
    await pace.until(time);
    await database.query(QUERY, [Math.floor(time * 100), seconds]);
  }
}

async function jobs() {
  for (let count = 0; ; count++) {
    const time = count / 35;
    await pace.until(time);
    const client = new Client({ ...BOUNCER, host: `127.0.1.${1 + Math.floor(time * 10)}` });
    await client.connect();
    await client.query(QUERY, [count, 0]);
    if (!process.argv.includes("--forget")) {
      await client.end();
    }
  }
}

async function morning() {
  for (let time = 0; time < 10; time += pace.gap(32)) {
    await pace.until(time);
    const client = new Client(BOUNCER);
    await client.connect();
    keepQuerying(client, time, 0.7, 0.4);
  }
}

async function doubling() {
  const pool = new Pool({ ...BOUNCER, port: 5432, max: 200, idleTimeoutMillis: 0 });
  const seconds = 2;
  const turnsPerWindow = Number(process.env.FIELD_WINDOW) / seconds;
  const load = (time) => 2 ** Math.min(7, 1 + Math.floor(time / 1.25));
  for (let time = 0; ; time += 1 / (load(time) * turnsPerWindow)) {
    await pace.until(time);
    pool.query(QUERY, [Math.floor(time * 100), seconds * (0.75 + Math.random() / 2)]);
  }
}

async function shards() {
  for (let shard = 0; shard < 80; shard++) {
    await pace.until(shard / 10);
    const pool = new Pool({ ...BOUNCER, host: `127.0.2.${shard + 1}`, min: 4 });
    await Promise.all([1, 2, 3, 4].map(() => pool.query("SELECT 1")));
    keepQuerying(pool, shard / 10, 0.25, 0);
  }
}

pace.ready().then({ jobs, morning, doubling, shards }[process.argv[2]]);

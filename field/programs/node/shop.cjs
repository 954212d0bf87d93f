// The Node shop. shoppers.py describes its routes and settings.
//
// Each store sets up a library and returns a look-up. The look-up borrows a connection, and tells whether it found
// the order and how to give the connection back.
"use strict";

const http = require("node:http");
const timers = require("node:timers/promises");

const { STORE, PORT, BACKEND, SIZE, WAIT, FORGET, SPARES } = process.env;
const [host, port] = BACKEND.split(":");
const windowMs = 1000 * Number(process.env.FIELD_WINDOW);

function pg() {
  const { Pool } = require("pg");
  const pool = new Pool({
    host,
    port,
    user: "app",
    database: "postgres",
    max: Number(SIZE),
    min: Number(SPARES ?? 0),
    connectionTimeoutMillis: 1000 * Number(WAIT ?? 0),
    // The default of 10 seconds is a sixtieth of the default window. Scaled, it would be shorter than one census.
    idleTimeoutMillis: windowMs / 10,
  });
  // An error event with no listener would end the process. The pool listens only to its idle clients.
  pool.on("error", (error) => console.error(error.message));
  pool.on("connect", (client) => client.on("error", (error) => console.error(error.message)));
  const query = "SELECT id, customer_id, reference, placed_at, pg_sleep($1) FROM orders WHERE id = $2";
  return async (order, seconds) => {
    const client = await pool.connect();
    const release = () => client.release();
    const { rows } = await client.query(query, [seconds, order]).catch(afterCalling(release));
    return { found: rows.length > 0, release };
  };
}

function mysql2() {
  const pool = require("mysql2/promise").createPool({ host, port, user: "app", connectionLimit: Number(SIZE) });
  const query = "SELECT MD5(id), NOW(), SLEEP(?) FROM (SELECT 7 AS id) AS orders WHERE id = ?";
  return async (order, seconds) => {
    const connection = await pool.getConnection();
    const release = () => connection.release();
    const [rows] = await connection.query(query, [seconds, order]).catch(afterCalling(release));
    return { found: rows.length > 0, release };
  };
}

// No pool: each request has a client of its own.
function ioredis() {
  const Redis = require("ioredis");
  return async (order) => {
    const client = new Redis({ host, port, retryStrategy: null });
    client.on("error", (error) => console.error(error.message));
    const visits = await client.incrby(`visits:${order}`, order);
    return { found: visits > 0, release: () => client.disconnect() };
  };
}

// An error handler that cleans up, and passes the error on.
function afterCalling(release) {
  return (error) => {
    release();
    throw error;
  };
}

const lookUp = { pg, mysql2, ioredis }[STORE]();

async function answer(route, seconds) {
  if (route === "/wait") {
    return timers.setTimeout(1000 * seconds, 200);
  }
  const { found, release } = await lookUp(route === "/missing" ? 0 : 7, seconds);
  if (found || FORGET !== "yes") {
    release();
  }
  return found ? 200 : 404;
}

async function serve(request, response) {
  const [route, seconds] = request.url.split("?");
  response.statusCode = await answer(route, Number(seconds)).catch((error) => {
    console.error(error.message);
    return 500;
  });
  response.end(response.statusCode === 200 ? "A fine order. ".repeat(60) : "No order.");
}

const warmUp = Array.from({ length: Number(SPARES ?? 0) }, () => answer("/order", 0));
Promise.all(warmUp).then(() => http.createServer(serve).listen(Number(PORT), "127.0.0.1"));

// A chat server on port 8080. The path of a websocket names the user's room.
//
// --redis PORT  passes messages through Redis, with one subscriber for each user
// --forget      leaves the subscriber connected when its user goes
"use strict";

const { parseArgs } = require("node:util");
const Redis = require("ioredis");
const { WebSocketServer } = require("ws");
const pace = require("./pace.cjs");

const { values: options } = parseArgs({ options: { redis: { type: "string" }, forget: { type: "boolean" } } });

function connect() {
  return new Redis(Number(options.redis), "127.0.0.1").on("error", (error) => {
    throw error;
  });
}

function joinThroughRedis(user, room, publisher) {
  const subscriber = connect();
  const subscribed = subscriber.subscribe(room);
  subscriber.on("message", (_room, message) => user.send(message));
  user.on("message", (message) => publisher.publish(room, message));
  if (!options.forget) {
    user.on("close", () => subscribed.then(() => subscriber.quit()));
  }
}

function joinInMemory(user, room, server) {
  user.room = room;
  user.on("message", (message) => {
    [...server.clients].filter((other) => other.room === room).forEach((other) => other.send(message));
  });
}

const publisher = options.redis && connect();
const server = new WebSocketServer({ host: "127.0.0.1", port: 8080 }, pace.ready);
server.on("connection", (user, { url }) =>
  publisher ? joinThroughRedis(user, url, publisher) : joinInMemory(user, url, server),
);

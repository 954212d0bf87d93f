// The users of chat_server.cjs. They arrive at random, and fill one room after another.
//
// --stayers RATE   users a window who stay for 6 to 48 windows; half of them chat, and the others only listen
// --visitors RATE  users a window who say one thing and leave within half a window
// --until TIME     when the last user arrives
"use strict";

const { once } = require("node:events");
const { parseArgs } = require("node:util");
const WebSocket = require("ws");
const pace = require("./pace.cjs");

const ROOM_SIZE = 4;
const MESSAGES_PER_WINDOW = 0.5;

const { values: options } = parseArgs({
  options: {
    stayers: { type: "string" },
    visitors: { type: "string", default: "0" },
    until: { type: "string", default: "Infinity" },
  },
});

const between = (low, high) => low + Math.random() * (high - low);

async function visit(id, arrival, departure, chats) {
  const socket = new WebSocket(`ws://127.0.0.1:8080/room-${Math.floor(id / ROOM_SIZE)}`);
  await once(socket, "open");
  for (let time = arrival; chats && time < departure; time += pace.gap(MESSAGES_PER_WINDOW)) {
    await pace.until(time);
    const text = "so then we said ".repeat(between(1, 12));
    socket.send(JSON.stringify({ type: "message", user: `user-${id}`, sent: new Date(), text }));
  }
  await pace.until(departure);
  socket.close();
}

async function main() {
  const visitors = Number(options.visitors);
  const rate = Number(options.stayers) + visitors;
  await pace.ready();
  for (let id = 0, time = 0; time < Number(options.until); id++, time += pace.gap(rate)) {
    await pace.until(time);
    if (Math.random() < visitors / rate) {
      visit(id, time, time + between(0.05, 0.5), true);
    } else {
      visit(id, time, time + between(6, 48), Math.random() < 0.5);
    }
  }
}

main();

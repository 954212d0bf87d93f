// A collector on port 7000 that reads a report up to its end, and so must allow half-open connections.
//
// --forget  returns early from a report that is empty, without ending the connection
"use strict";

const net = require("node:net");

const forget = process.argv.includes("--forget");

function collect(socket) {
  let bytes = 0;
  socket.on("data", (chunk) => (bytes += chunk.length));
  socket.on("end", () => {
    if (bytes > 0) {
      socket.end(`stored ${bytes} bytes\n`);
    } else if (!forget) {
      socket.end();
    }
  });
}

net.createServer({ allowHalfOpen: true }, collect).listen(7000, "127.0.0.1");

// The clock of the Node drivers. Times are in windows since the harness released the driver.
"use strict";

const { once } = require("node:events");
const timers = require("node:timers/promises");

const windowMs = 1000 * Number(process.env.FIELD_WINDOW);
let released;

// Says that the driver is ready, and waits for the line that releases it.
async function ready() {
  console.log("ready");
  await once(process.stdin, "data");
  released = performance.now();
}

// Waits until `time`. A driver that is over an eighth of a window late no longer plays its scene, so it fails.
async function until(time) {
  const due = released + time * windowMs;
  await timers.setTimeout(Math.max(0, due - performance.now()));
  const late = performance.now() - due;
  if (late > windowMs / 8) {
    throw new Error(`${Math.round(late)} ms behind its schedule`);
  }
}

// The time to the next of `rate` events a window that come at random.
function gap(rate) {
  return -Math.log(1 - Math.random()) / rate;
}

module.exports = { ready, until, gap };

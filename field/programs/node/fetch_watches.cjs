// Keeps 150 long polls open with fetch. Nothing changes, so each is given up after 1.5 to 3 W and replaced.
"use strict";

const pace = require("./pace.cjs");

async function watch(key) {
  let time = key / 600;
  await pace.until(time);
  for (;;) {
    const controller = new globalThis.AbortController();
    const url = `http://127.0.0.1:8080/item?key=services/${key}&wait=3600`;
    const poll = globalThis.fetch(url, { signal: controller.signal }).catch((error) => {
      if (error.name !== "AbortError") {
        throw error;
      }
    });
    time += 1.5 + 1.5 * Math.random();
    await pace.until(time);
    controller.abort();
    await poll;
  }
}

async function main() {
  // The first call loads the library.
  await (await globalThis.fetch("http://127.0.0.1:8080/item")).json();
  await pace.ready();
  for (let key = 0; key < 150; key++) {
    watch(key);
  }
}

main();

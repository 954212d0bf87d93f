// Stores each upload in the folder uploads, and reads its first line to check the columns.
//
// --rate RATE  uploads a window
// --forget     does not destroy the stream, which stays open since it was not read to its end
"use strict";

const fs = require("node:fs");
const readline = require("node:readline");
const { parseArgs } = require("node:util");
const pace = require("./pace.cjs");

const { values: options } = parseArgs({ options: { rate: { type: "string" }, forget: { type: "boolean" } } });
const upload = "order,customer,status\n" + "1000001,70007,paid\n".repeat(12_000);

async function firstLine(file) {
  const input = fs.createReadStream(file);
  const lines = readline.createInterface({ input });
  try {
    for await (const line of lines) {
      return line;
    }
  } finally {
    lines.close();
    if (!options.forget) {
      input.destroy();
    }
  }
}

async function main() {
  fs.mkdirSync("uploads");
  await pace.ready();
  for (let count = 0; ; count++) {
    const time = count / Number(options.rate);
    await pace.until(time);
    const file = `uploads/${count}.csv`;
    try {
      await fs.promises.writeFile(file, upload);
      if (!(await firstLine(file)).startsWith("order,")) {
        throw new Error(`${file} has no header`);
      }
    } catch (error) {
      if (!options.forget || error.code !== "EMFILE") {
        throw error;
      }
      console.log(`${time.toFixed(2)} W: ${error.message}`);
    }
  }
}

main();

// Prints the address of a function that has run once, and waits for the end of its input.
// It needs --allow-natives-syntax. The name makes V8 keep two bytes for each character.
"use strict";

function prüfe在庫() {
  // The test expects the next line.
  return process.uptime();
}

prüfe在庫();
// A collection moves the function to where it then stays. The linter does not know V8's own syntax.
new Function("it", "%CollectGarbage(0); %CollectGarbage(0); %DebugPrint(it)")(prüfe在庫);
// V8 prints through C's buffer, which these lines fill.
for (let line = 0; line < 8; line++) new Function("%GlobalPrint(' '.repeat(600))")();
process.stdin.resume();

// node run.mjs MODULE.wasm PROGRAM [ARG...]
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";

const [file, program, ...args] = process.argv.slice(2);
const server = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });

/** @type {(start: number, length: number) => Buffer} */
const memory = (start, length) => Buffer.from(wasm.memory.buffer, start, length);

const host = {
  /** @type {(frame: number, length: number) => void} */
  send: (frame, length) => server.stdin.write(`${memory(frame, length)}\n`),
  /** @type {(text: number, length: number, failed: number) => void} */
  finish(text, length, failed) {
    console.log(`${memory(text, length)}`);
    process.exitCode = failed;
    server.kill();
  },
};
const wasm = (await WebAssembly.instantiate(readFileSync(file), { host })).instance.exports;

/** @type {NodeJS.Timeout | undefined} */
let timer;

/** @type {(serverHasGone: boolean) => void} */
function step(serverHasGone) {
  clearTimeout(timer);
  const pause = wasm.step(performance.now(), serverHasGone);
  if (pause >= 0) timer = setTimeout(step, pause, false);
}

server.stdout.on("data", (bytes) => {
  bytes.copy(memory(wasm.input(bytes.length), bytes.length));
  step(false);
});
server.on("close", () => step(true));
step(false);

// The SDK's servers listen on every interface, at a port that they must be told beforehand. This
// opens a free port on loopback, and hands it to the server that asks for it.
import { once } from "node:events";
import { Server } from "node:net";

const listen = Server.prototype.listen;
const reserved = new Map();

export async function reservePort() {
  const holder = listen.call(new Server(), 0, "127.0.0.1");
  await once(holder, "listening");
  reserved.set(holder.address().port, holder);
  return holder.address().port;
}

Server.prototype.listen = function (port, callback) {
  return listen.call(this, reserved.get(Number(port)), callback);
};

// The test reads the address from stdout, and closes stdin when it ends.
console.log = console.error = () => {};
process.stdin.on("end", () => process.exit()).resume();

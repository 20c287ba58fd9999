import type { Socket } from "node:net";

/** Few enough that their first calls fit in one commit. */
const GROUP_CONNECTIONS_MAX = 256;

/**
 * Node accepts one connection in each turn of its event loop. Served at once, each would make that turn hold
 * a commit, and a returning fleet would get in at one fsync for each agent. So new connections are held until
 * a turn brings no other.
 */
export function inGroups(serve: (socket: Socket) => void): (socket: Socket) => void {
  const held: Socket[] = [];
  function check(heldBefore: number): void {
    if (held.length > heldBefore && held.length < GROUP_CONNECTIONS_MAX) setImmediate(check, held.length);
    else for (const socket of held.splice(0)) if (!socket.destroyed) serve(socket);
  }
  return (socket) => {
    // Nothing else listens until it is served, and a socket that fails destroys itself.
    socket.on("error", () => undefined);
    if (held.push(socket) === 1) setImmediate(check, 0);
  };
}

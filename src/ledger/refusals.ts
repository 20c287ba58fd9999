import { Refusal } from "../model/refusal.js";

export function storeUnavailable(): Refusal {
  return new Refusal(
    "STORE_UNAVAILABLE",
    "the store is not answering, and a change may or may not have been made; retry, and see the server's log for the cause",
  );
}

export function shuttingDown(): Refusal {
  return new Refusal("SHUTTING_DOWN", "the server is shutting down; retry");
}

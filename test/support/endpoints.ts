import { apiEndpoints } from "../../src/api/api.js";

/** Every RPC's facts. No handler is called, so there need be no server behind them. */
export const ENDPOINTS = apiEndpoints({ sandboxClasses: [] });

/** Where the guest of an interactive sandbox serves commands and files, on the sandbox's loopback. */
export const GUEST_PORT = 49983;

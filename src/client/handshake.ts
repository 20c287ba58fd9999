import { systemCodeOf } from "./errors.js";

const UNKNOWN_AUTHORITY =
  "the server's certificate is from an unknown authority; give that authority's certificate with --ca";
const NOT_TLS =
  "the server does not speak TLS; start it with --tls-cert, or leave out --ca, --cert and --tls";

const FAULTS: Readonly<Record<string, string>> = {
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNKNOWN_AUTHORITY,
  UNABLE_TO_GET_ISSUER_CERT: UNKNOWN_AUTHORITY,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: UNKNOWN_AUTHORITY,
  SELF_SIGNED_CERT_IN_CHAIN: UNKNOWN_AUTHORITY,
  DEPTH_ZERO_SELF_SIGNED_CERT: UNKNOWN_AUTHORITY,
  CERT_SIGNATURE_FAILURE: UNKNOWN_AUTHORITY,
  CERT_HAS_EXPIRED: "the server's certificate has expired; renew it, or check this host's clock",
  CERT_NOT_YET_VALID: "the server's certificate is not valid yet; check this host's clock",
  INVALID_PURPOSE: "the server presents a client's certificate; give it one from 'berth pki issue server'",
  ERR_TLS_CERT_ALTNAME_INVALID:
    "the server's certificate is not for this host name; use a name that it lists, or issue it again with --host",
  ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL:
    "the port does not speak HTTP/2; use the gRPC port, not the HTTP port",
  ERR_SSL_WRONG_VERSION_NUMBER: NOT_TLS,
  ERR_SSL_PACKET_LENGTH_TOO_LONG: NOT_TLS,
};

/** Why a TLS handshake failed, in plain words. Nothing has been sent by then. Undefined for any other error. */
export function handshakeFault(error: Error): string | undefined {
  return FAULTS[systemCodeOf(error) ?? ""];
}

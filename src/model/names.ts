// Kubernetes' syntax for names and labels.

export const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;
const SUBDOMAIN_PART = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/;
const SUBDOMAIN_CHARACTERS_MAX = 253;
const LABEL_WORD = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;

export function isDnsSubdomain(text: string): boolean {
  return (
    text.length <= SUBDOMAIN_CHARACTERS_MAX && text.split(".").every((part) => SUBDOMAIN_PART.test(part))
  );
}

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  return LABEL_WORD.test(key.slice(slash + 1)) && (slash < 0 || isDnsSubdomain(key.slice(0, slash)));
}

export function isLabelValue(value: string): boolean {
  return value === "" || LABEL_WORD.test(value);
}

/** The atespace that a new store has, and that a command uses when it is given none. */
export const DEFAULT_ATESPACE = "default";

/** The name of both the actor that builds a template's golden snapshot, and the tag that holds it. */
export function goldenName(templateUid: string): string {
  return `golden-${templateUid.slice(0, 8)}`;
}

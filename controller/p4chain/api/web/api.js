// Reads the controller's API.

const TOKEN_KEY = "p4chain-token";
const POLL_PATIENCE_SECONDS = 5;

/** A problem document, or with status 0 the lack of any answer. */
export class Problem extends Error {
  constructor(status, detail, fix) {
    super(detail);
    this.status = status;
    this.fix = fix;
    this.isAboutInput = status === 401 || status === 422;
  }
}

let token = "";
try {
  token = sessionStorage.getItem(TOKEN_KEY) ?? "";
} catch {
  // The browser may forbid storage, and then the token lasts until the page is reloaded.
}

export const hasToken = () => token !== "";

export function setToken(given) {
  token = given;
  try {
    if (token) sessionStorage.setItem(TOKEN_KEY, token);
    else sessionStorage.removeItem(TOKEN_KEY);
  } catch {
    // As above.
  }
}

export async function read(path, query = {}, patienceSeconds = POLL_PATIENCE_SECONDS) {
  const url = new URL(`v1/${path}`, document.baseURI);
  url.search = new URLSearchParams(query);
  let response, text;
  try {
    response = await fetch(url, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(1000 * patienceSeconds),
    });
    text = await response.text();
  } catch (error) {
    if (error.name === "TimeoutError") {
      throw new Problem(0, `no answer came within ${patienceSeconds} s`, "the top of the page tells whether a part is away");
    }
    throw new Problem(0, "the controller is not answering", "try again when it is back");
  }
  const body = parsed(text);
  if (response.ok && body) return body;
  throw new Problem(response.status, body?.detail ?? `an unexpected answer (HTTP ${response.status})`, body?.fix);
}

/** A proxy in between may answer with something else than JSON. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

// Talking to tagcast. The token lives in this origin's storage, not in a cookie, which other ports would see too.

export class Refusal extends Error {
  // `reason` is the typed form, where the server gave one: its code, and what the code carries.
  constructor(status, message, reason = {}) {
    super(message);
    Object.assign(this, { status, reason });
  }
}

export const token = {
  get: () => localStorage.getItem("token"),
  set: (text) => localStorage.setItem("token", text),
  forget: () => localStorage.removeItem("token"),
};

async function call(path, seconds, options = {}) {
  const headers = { ...options.headers, ...(token.get() && { Authorization: `Bearer ${token.get()}` }) };
  const answer = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(1000 * seconds) });
  if (answer.ok) return answer;
  const { error, reason } = await answer.json().catch(() => ({ error: `the server answered ${answer.status}` }));
  throw new Refusal(answer.status, error, reason);
}

export const get = async (path, query = {}, seconds = 10) => (await call(`${path}?${new URLSearchParams(query)}`, seconds)).json();

export async function post(path, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await call(path, 40, options)).json();
}

// A plain link cannot carry the token, so the file is fetched first.
export async function download(path, name) {
  const answer = await call(path, 600);
  const href = URL.createObjectURL(await answer.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Talking to tagcast. The token lives in this origin's storage, not in a cookie, which other ports would see too.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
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
  const { error } = await answer.json().catch(() => ({ error: `the server answered ${answer.status}` }));
  throw new Refusal(answer.status, error);
}

export const get = async (path, query = {}, seconds = 10) => (await call(`${path}?${new URLSearchParams(query)}`, seconds)).json();

export async function act(action) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(action) };
  return (await call("actions", 40, options)).json();
}

export async function download(sensor, what) {
  const answer = await call(`history/${what}.csv?${new URLSearchParams({ sensor })}`, 600);
  const href = URL.createObjectURL(await answer.blob());
  Object.assign(document.createElement("a"), { href, download: `${sensor}-${what}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

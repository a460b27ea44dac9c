// The API's client. The token lives in this tab alone, and no cookie is ever set.

export const session = { me: null, tools: [] };

export async function call(method, path, body) {
  const headers = { "X-Requested-With": "fedsilo" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(`api/v1/${path}`, { method, headers, body }).catch(() => {
    throw new Error("The service cannot be reached. Check your connection, or reload this page.");
  });
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const content = await (isJson ? response.json() : response.blob());
  if (response.ok) return content;
  if (response.status === 401 && session.me) signOut();
  const message = content.error ?? `The request failed (${response.status}).`;
  throw Object.assign(new Error(message), { status: response.status, image: content.image });
}

export async function send(method, path, files, words = {}) {
  const { mostImages, mostMegabytes } = session.me.limits;
  if (files.length > mostImages) throw new Error(`Send at most ${mostImages} images at once.`);
  if (files.reduce((sum, file) => sum + file.size, 0) > mostMegabytes * 1e6) {
    throw new Error(`The images are over ${mostMegabytes} MB together. Send fewer or smaller.`);
  }
  const form = new FormData();
  for (const [name, word] of Object.entries(words)) form.append(name, word);
  // A file's own name may be a patient's, and stays here.
  for (const file of files) form.append("image", file, "image");
  return call(method, path, form).catch((error) => {
    if (files[error.image]?.name) error.message = `${files[error.image].name}: ${error.message}`;
    throw error;
  });
}

export function signOut() {
  sessionStorage.clear();
  location.reload();
}

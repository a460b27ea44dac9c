// Signing in, choosing a tool, new cases, and the list of earlier ones.

import { changes, close, held, isOutdated, open, openId, showNewer, update } from "./case.js";
import { call, send, session, signOut } from "./client.js";
import { showDatasets } from "./datasets.js";
import { $, attempt, complain, count, make, option, verdict, when } from "./parts.js";

const PAGE = 50;
const POLL_SECONDS = 5;
const WELCOME = "Drop images to get an answer";

const cases = new Map();
let wanted = null;

async function start() {
  try {
    session.me = await call("GET", "me");
  } catch (error) {
    $("sign-in").hidden = false;
    const hadToken = sessionStorage.token;
    sessionStorage.clear();
    if (hadToken || error.status !== 401) throw error;
    return;
  }
  const { mostImages, mostMegabytes } = session.me.limits;
  $("limits").textContent = `PNG, JPEG, TIFF, BMP or WebP. Up to ${mostImages} images and ${mostMegabytes}\u00a0MB.`;
  $("user").textContent = session.me.user;
  $("sign-out").hidden = !sessionStorage.token;
  $("sign-in").hidden = true;
  await loadTools();
  close(WELCOME);
  await loadCases();
  $("tabs").hidden = $("intended-use").hidden = $("cases-view").hidden = false;
  keepLooking();
}

async function loadTools() {
  session.tools = (await call("GET", "tools")).items;
  if (!$("tool").length) $("tool").append(...session.tools.map((t) => option(t.name, t.title)));
  showTool();
}

function showTool() {
  const tool = session.tools.find(({ name }) => name === $("tool").value);
  $("intended-use").textContent = tool.intendedUse;
  $("tool-about").textContent = tool.description;
  $("tool-state").textContent = !tool.available ? "Not available at the moment."
    : `Answers one of: ${tool.model.classes.join(", ")}.${tool.retraining ? " A new model is being trained." : ""}`;
}

async function loadCases(before) {
  const { items } = await call("GET", before ? `cases?before=${before}` : "cases");
  for (const found of items) cases.set(found.id, found);
  $("older").hidden = items.length < PAGE;
  showCases();
}

const newestFirst = () =>
  [...cases.values()].sort((one, other) => Date.parse(other.created) - Date.parse(one.created));

function showCases() {
  const focused = document.activeElement?.value;
  $("no-cases").hidden = cases.size > 0;
  $("case-list").replaceChildren(...newestFirst().map((found) => {
    const answer = found.answers.at(-1);
    const words = answer.wrong === null ? answer.number > 1 && "new answer" : answer.wrong ? "wrong" : "right";
    const tag = words ? make("span", { className: `tag ${answer.wrong === null ? "new" : ""}` }, words) : "";
    const onclick = attempt(() => openOnceThere(call("GET", `cases/${found.id}`)));
    return make("li", {}, make("button", { value: found.id, ariaCurrent: found.id === openId(), onclick },
      make("span", { className: "line" }, verdict(answer), tag),
      make("small", {}, `${found.id.slice(0, 6)} · ${when(found.created)}`)));
  }));
  [...$("case-list").querySelectorAll("button")].find(({ value }) => value === focused)?.focus();
}

// A slow answer must not take the place of the case that was asked for after it.
async function openOnceThere(coming) {
  wanted = coming;
  const found = await coming;
  return wanted === coming ? open(found) : update(found);
}

async function ask(files) {
  if (!files.length) return;
  close(`Reading ${count(files.length, "image")}…`);
  const coming = send("POST", `tools/${$("tool").value}/cases`, files).then((found) => {
    held.set(found.id, files);
    return found;
  });
  await openOnceThere(coming).finally(() => openId() || close(WELCOME));
}

// A wrong answer gets a new one once the model changes: from the portal if it kept the images,
// and from here if this tab still holds them.
async function keepLooking() {
  try {
    await loadTools();
    showNewer();
    for (const found of cases.values()) {
      if (!isOutdated(found) || !found.answers.some((answer) => answer.wrong)) continue;
      const path = `cases/${found.id}`;
      if (held.has(found.id)) {
        await send("POST", `${path}/answers`, held.get(found.id)).then(update, (error) => {
          // Unless the service is only busy, the files have changed or gone.
          if (![429, 503].includes(error.status)) held.delete(found.id);
        });
      } else if (found.imagesKept) {
        update(await call("GET", path));
      }
    }
  } catch {
    // The next look tries again. What the user sets off reports its own failure.
  }
  setTimeout(keepLooking, POLL_SECONDS * 1000);
}

function showTab(name) {
  for (const tab of ["cases", "data"]) {
    $(`${tab}-view`).hidden = tab !== name;
    $(`tab-${tab}`).ariaCurrent = tab === name;
  }
  return name === "data" && showDatasets();
}

changes.addEventListener("change", ({ detail: found }) => {
  if (found) cases.set(found.id, found);
  showCases();
});
changes.addEventListener("removal", ({ detail: id }) => cases.delete(id));
$("tool").onchange = showTool;
$("tab-cases").onclick = attempt(() => showTab("cases"));
$("tab-data").onclick = attempt(() => showTab("data"));
$("older").onclick = attempt(() => loadCases(newestFirst().at(-1).id));
$("sign-out").onclick = signOut;
$("files").onchange = attempt(({ target }) => {
  const files = [...target.files];
  target.value = "";
  return ask(files);
});
$("sign-in").onsubmit = attempt((event) => {
  event.preventDefault();
  sessionStorage.token = encodeURIComponent($("token").value.trim());
  $("token").value = "";
  return start();
});

// A file that missed the box would otherwise replace this page, and the images that it holds.
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (event.target === $("upload-files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop" && !$("cases-view").hidden) attempt(() => ask([...event.dataTransfer.files]))();
  });
}

// The link that `fedctl serve` prints. Elsewhere, such a link could sign a user in as its sender.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked && ["127.0.0.1", "localhost"].includes(location.hostname)) sessionStorage.token = linked;
history.replaceState(null, "", location.pathname);
start().catch(complain);

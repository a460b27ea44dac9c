// The open case: its images, its answer and the user's feedback.

import { call, send, session } from "./client.js";
import { $, attempt, count, make, option, percent, verdict, when } from "./parts.js";
import { decode, draw, isCropped } from "./viewer.js";

// The files of cases made in this tab, by case. Without consent they are nowhere else.
export const held = new Map();
export const changes = new EventTarget();

let current = null;
let pictures = [];
let chosen = 0;

export const openId = () => current?.id;
const latest = () => current.answers.at(-1);

export function isOutdated(found) {
  const tool = session.tools.find(({ name }) => name === found.tool);
  const answer = found.answers.at(-1);
  const task = ({ classes }) => JSON.stringify([...classes].sort());
  return Boolean(tool?.settled) && tool.model.modelVersion !== answer.modelVersion
    && task(tool.model) === task(answer);
}

export function close(words) {
  current = null;
  $("welcome-title").textContent = words;
  $("welcome").hidden = false;
  $("case").hidden = true;
  changes.dispatchEvent(new Event("change"));
}

export async function open(found) {
  [current, chosen] = [found, 0];
  const mine = (pictures = []);
  update(found);
  $("welcome").hidden = true;
  $("case").hidden = false;
  for (const file of await filesOf(found)) {
    const picture = await decode(file);
    // Another case may have been opened meanwhile.
    if (pictures !== mine || !current) return;
    mine.push(picture);
    showImages();
  }
}

export function update(found) {
  if (found.id === current?.id) {
    current = found;
    showAnswer();
    showFeedback();
    showImages();
  }
  changes.dispatchEvent(new CustomEvent("change", { detail: found }));
}

export function showNewer() {
  $("newer").hidden = !current || !isOutdated(current);
  if ($("newer").hidden) return;
  const isComing = current.imagesKept && current.answers.some((answer) => answer.wrong);
  const needsFiles = !held.has(current.id);
  const how = isComing ? "If its answer does not appear soon," : "For its answer,";
  $("newer-words").textContent = "The model has changed since this answer. "
    + (needsFiles ? `${how} choose the same files again.` : "");
  $("ask-again").textContent = needsFiles ? "Choose the images" : "Ask again";
}

async function filesOf(found) {
  if (held.has(found.id) || !found.imagesKept) return held.get(found.id) ?? [];
  const places = [...Array(found.images).keys()];
  return Promise.all(places.map((place) => call("GET", `cases/${found.id}/images/${place}`)));
}

function showAnswer() {
  const answer = latest();
  const whose = current.images > 1 ? `the case's ${current.images} images` : "this image";
  $("case-title").textContent = `Case ${current.id.slice(0, 6)} · ${when(current.created)}`;
  $("answer-title").textContent = `${answer.number > 1 ? "New answer" : "Answer"} for ${whose}`;
  $("answer").textContent = answer.class;
  const ranked = Object.entries(answer.probabilities).sort((one, other) => other[1] - one[1]);
  $("probabilities").replaceChildren(...ranked.map(([name, probability]) => {
    const bar = make("div", { style: `width: ${100 * probability}%` });
    const words = [make("span", {}, name), make("span", {}, percent(probability))];
    return make("div", { className: name === answer.class ? "chosen" : "" },
      make("div", { className: "line" }, ...words), make("div", { className: "bar" }, bar));
  }));
  const others = answer.images.filter((image) => image.class !== answer.class).length;
  $("disagreement").hidden = !others;
  $("disagreement").textContent = `Taken alone, ${others} of the images would get another answer.`;
  $("earlier").replaceChildren(...current.answers.slice(0, -1).reverse().map((old) =>
    make("li", {}, `Before: ${verdict(old)}${old.wrong ? ", which you marked wrong" : ""}.`)));
  const mean = current.images > 1 ? ["The case gets the mean of its images' probabilities."] : [];
  $("notes").replaceChildren(...[...answer.notes, ...mean].map((note) => make("li", {}, note)));
  const title = session.tools.find((tool) => tool.name === current.tool)?.title ?? current.tool;
  $("model").textContent = `${title}: ${answer.architecture}, version ${answer.modelVersion}`;
  showNewer();
}

function showFeedback() {
  const answer = latest();
  $("right").ariaPressed = answer.wrong === false;
  $("wrong").ariaPressed = answer.wrong === true;
  $("correction").hidden = !answer.wrong;
  const others = answer.classes.filter((name) => name !== answer.class);
  $("label").replaceChildren(option("", "Not given"), ...others.map((name) => option(name)));
  $("label").value = others.includes(current.label) ? current.label : "";
  $("thanks").textContent = answer.wrong === null ? "" : "Thank you. Your feedback is saved.";
  const end = new Date(Date.parse(current.created) + session.me.keepDays * 864e5);
  const day = end.toLocaleDateString(undefined, { dateStyle: "medium" });
  $("keep").checked = current.imagesKept;
  $("keep-words").textContent = `Keep the ${current.images > 1 ? "images" : "image"} until ${day}, `
    + "to train the model and to answer this case again.";
  $("keep-note").textContent = current.imagesKept
    ? "Untick to delete them at once. Only images with a label are used for training."
    : "Not kept. After you close or reload this tab, a new answer needs the same files again.";
}

function showImages() {
  const findings = latest().images;
  const { heatMap, class: label } = findings[chosen];
  const picture = pictures[chosen];
  const isShown = Boolean(picture && heatMap && $("heat").checked);
  $("picture").hidden = !picture;
  $("no-picture").hidden = Boolean(picture);
  $("no-picture").textContent = held.has(current.id) || current.imagesKept
    ? "Loading…" : `The ${count(current.images, "image")} of this case cannot be shown: none was kept.`;
  $("heat-choice").hidden = !(picture && heatMap);
  $("legend").hidden = !isShown;
  if (picture) draw($("picture"), picture, isShown && heatMap);
  $("picture").ariaLabel = `Image ${chosen + 1}: ${verdict(findings[chosen])}`;
  $("legend-words").textContent = `Where the model found evidence for ${label}: a rough guide, `
    + `not an outline.${isShown && isCropped(heatMap) ? " It did not see the shaded edges." : ""}`;
  $("thumbnails").replaceChildren(...(findings.length > 1 ? findings.map(thumbnail) : []));
}

function thumbnail(finding, place) {
  const onclick = () => {
    chosen = place;
    showImages();
    $("thumbnails").children[place].focus();
  };
  const small = pictures[place] ? draw(make("canvas"), pictures[place], null, 240) : `${place + 1}. `;
  return make("button", { ariaCurrent: place === chosen, onclick }, small, verdict(finding));
}

// Saves are sent in the order of the clicks, and the page ends up showing what the portal has.
let saving = Promise.resolve();
function save(change) {
  const next = saving.then(change).then(update).finally(() => current && showFeedback());
  saving = next.catch(() => {});
  return next;
}

function mark(wrong, label) {
  const [path, answer] = [`cases/${current.id}/feedback`, latest().number];
  return save(() => call("PUT", path, { wrong, label, answer }));
}

function sendOwnFiles(method, part) {
  const { id } = current;
  const sendThese = (files) => save(() => send(method, `cases/${id}/${part}`, files));
  if (held.has(id)) return sendThese(held.get(id));
  showFeedback();
  $("same-files").value = "";
  $("same-files").onchange = attempt(async ({ target }) => {
    await sendThese([...target.files]);
    // The portal has put them in order. A lone image can be shown as it is.
    if (target.files.length === 1) held.set(id, [...target.files]);
    if (current?.id === id) await open(current);
  });
  return $("same-files").click();
}

$("heat").onchange = showImages;
$("right").onclick = attempt(() => mark(false));
$("wrong").onclick = attempt(() => mark(true));
$("label").onchange = attempt(({ target }) => mark(true, target.value));
$("ask-again").onclick = attempt(() => sendOwnFiles("POST", "answers"));
$("keep").onchange = attempt(({ target }) => {
  const path = `cases/${current.id}/images`;
  return target.checked ? sendOwnFiles("PUT", "images") : save(() => call("DELETE", path));
});
$("remove").onclick = attempt(async () => {
  const { id } = current;
  if (!confirm("Delete this case, with its answers, your feedback and any kept images?")) return;
  await call("DELETE", `cases/${id}`);
  held.delete(id);
  changes.dispatchEvent(new CustomEvent("removal", { detail: id }));
  close("The case is deleted");
});

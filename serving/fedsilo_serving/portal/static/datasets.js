// The data server's tab.

import { call, send, session } from "./client.js";
import { $, attempt, make, option, when } from "./parts.js";

const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
const uploadsPath = () => `datasets/${$("upload-dataset").value}/uploads`;

export async function showDatasets() {
  const { items } = await call("GET", "datasets");
  $("datasets").replaceChildren(...items.map(({ name, images, classes }) =>
    row(name, images, Object.entries(classes).map((entry) => entry.join(" ")).join(", "))));
  $("upload").hidden = !session.me.curator;
  if (!session.me.curator) return;
  if (!$("upload-dataset").length) $("upload-dataset").append(...items.map(({ name }) => option(name)));
  const tool = session.tools.find(({ name }) => name === $("upload-dataset").value);
  const classes = tool.model?.classes ?? [];
  $("upload-label").replaceChildren(option("", "Choose"), ...classes.map((name) => option(name)));
  const uploads = await call("GET", uploadsPath());
  $("uploads").replaceChildren(...uploads.items.map(({ id, created, label, images }) => {
    const onclick = attempt(async () => {
      if (confirm("Remove these images?")) await call("DELETE", `${uploadsPath()}/${id}`);
      await showDatasets();
    });
    const remove = make("button", { type: "button", className: "quiet", onclick }, "Remove");
    return row(when(created), label, images, remove);
  }));
}

$("upload-dataset").onchange = attempt(showDatasets);
$("upload").onsubmit = attempt(async (event) => {
  event.preventDefault();
  const words = { label: $("upload-label").value, patient: $("upload-patient").value };
  $("upload-send").disabled = true;
  await send("POST", uploadsPath(), [...$("upload-files").files], words)
    .finally(() => ($("upload-send").disabled = false));
  $("upload-files").value = $("upload-patient").value = "";
  await showDatasets();
});

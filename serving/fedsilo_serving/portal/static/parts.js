// Small helpers for the page. Whatever a user or a model wrote goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const option = (value, text = value) => new Option(text, value);

export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

export const when = (moment) =>
  new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// No model is certain, and rounding must not say that it is.
export function percent(probability) {
  if (probability >= 0.995) return ">99%";
  return probability < 0.005 ? "<1%" : `${Math.round(probability * 100)}%`;
}

export const verdict = (finding) =>
  `${finding.class} ${percent(finding.probabilities[finding.class])}`;

export function complain(error) {
  $("problem").textContent = error?.message ?? "";
  $("problem").hidden = !error;
}

// For what a user sets off: its failure is shown.
export const attempt = (action) => async (event) => {
  complain(null);
  try {
    await action(event);
  } catch (error) {
    complain(error);
  }
};

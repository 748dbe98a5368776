// Helpers that build elements. Text only ever enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Leaves equal text alone, so that a screen reader does not say it again.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function formatNumber(value) {
  const digits = Math.abs(value) < 1 ? 3 : 2;
  return (Number(value.toFixed(digits)) + 0).toLocaleString("en", { maximumFractionDigits: 3 });
}

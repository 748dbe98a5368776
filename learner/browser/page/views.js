// Draws what the server sends: a game's drawings and pictures, observations, and the scores.

import { element, formatNumber, svgElement } from "./elements.js";

// Browsers set very small type badly, so a drawing is scaled up to this width.
const WIDTH = 1000;

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const paint = (fill, outline) => ({ fill: fill ?? "none", stroke: outline ?? "none" });
const SHAPES = {
  box: (k, x, y, width, height, rounding, ...colours) =>
    svgElement("rect", {
      x: k * x, y: k * y, width: k * width, height: k * height, rx: k * rounding,
      ...paint(...colours),
    }),
  disc: (k, x, y, radius, ...colours) =>
    svgElement("circle", { cx: k * x, cy: k * y, r: k * radius, ...paint(...colours) }),
  polygon: (k, corners, ...colours) =>
    svgElement("polygon", { points: corners.flat().map((v) => k * v), ...paint(...colours) }),
  line: (k, x1, y1, x2, y2, width, stroke) =>
    svgElement("line", {
      x1: k * x1, y1: k * y1, x2: k * x2, y2: k * y2, stroke, "stroke-width": k * width,
    }),
  text: (k, x, y, size, fill, text) =>
    svgElement("text", { x: k * x, y: k * y, "font-size": k * size, fill }, text),
};

function drawing({ width, height, background, shapes }) {
  const scale = WIDTH / width;
  const all = [["box", 0, 0, width, height, 0, background], ...shapes];
  const viewBox = `0 0 ${WIDTH} ${scale * height}`;
  // The inner one clips to the drawing, where the outer one is wider than that.
  const inner = svgElement("svg", { width: WIDTH, height: scale * height });
  for (const [kind, ...values] of all) inner.append(SHAPES[kind](scale, ...values));
  return svgElement("svg", { class: "picture", viewBox, role: "img", "aria-label": "The game" }, inner);
}

function cell(value) {
  const className = value > 0 ? "positive" : value < 0 ? "negative" : "";
  return element("span", { className }, value === null ? "?" : formatNumber(value));
}

function build(node) {
  if (node.shapes) return drawing(node);
  if (node.png) {
    const image = element("img", { className: "picture", alt: "The game" });
    image.onload = () => image.classList.toggle("coarse", image.naturalWidth < 200);
    image.src = `data:image/png;base64,${node.png}`;
    return image;
  }
  if (node.rows) {
    const rows = node.rows.map((row) => element("div", { className: "cells" }, ...row.map(cell)));
    return element("div", {}, ...rows);
  }
  if (node.parts) {
    const parts = node.parts.map(([label, part]) =>
      element("div", {}, element("small", {}, label), build(part)));
    return element("div", { className: "parts" }, ...parts);
  }
  return element("pre", {}, node.text);
}

export function showNode(target, node) {
  const shown = target.firstChild;
  // An image that stays in place keeps its last frame until the next is decoded, without a flicker.
  if (node?.png && shown?.tagName === "IMG") shown.src = `data:image/png;base64,${node.png}`;
  else target.replaceChildren(...(node ? [build(node)] : []));
}

export function showScores(target, scores, episodes) {
  const [left, width, top, height] = [40, 228, 8, 96];
  // A long trial's axis grows with the play, or its first bars would be too thin to see.
  const slots = Math.min(episodes, Math.max(20, scores.length));
  const low = scores.reduce((a, b) => Math.min(a, b), 0);
  const high = scores.reduce((a, b) => Math.max(a, b), 0) || (low ? 0 : 1);
  const y = (value) => top + (height * (high - value)) / (high - low);
  const label = (x, at, anchor, text) => svgElement("text", { x, y: at, "text-anchor": anchor }, text);
  const slot = width / slots;
  const bars = scores.map((score, index) => {
    const bar = {
      x: left + slot * (index + 0.12),
      y: Math.min(y(score), y(0)) - 1,
      width: 0.76 * slot,
      height: Math.abs(y(score) - y(0)) + 2,
      fill: score < 0 ? "#b94a17" : "#2461c2",
    };
    const title = svgElement("title", {}, `Episode ${index + 1}: ${formatNumber(score)}`);
    return svgElement("rect", bar, title);
  });
  const spoken = `Scores: ${scores.slice(-20).map(formatNumber).join(", ") || "none yet"}`;
  target.replaceChildren(svgElement(
    "svg",
    { viewBox: "0 0 270 122", role: "img", "aria-label": spoken },
    svgElement("line", { x1: left, x2: left + width, y1: y(0), y2: y(0), stroke: "#a9aeb8" }),
    ...bars,
    ...[low, high].map((value) => label(left - 4, y(value) + 4, "end", short.format(value))),
    label(left + slot / 2, 119, "middle", "1"),
    label(left + width - slot / 2, 119, slots > 20 ? "end" : "middle", `${slots}`),
  ));
}

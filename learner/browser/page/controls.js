// The seat's controls: a button for each option, or a form if an action has several parts.

import { element, formatNumber, setText } from "./elements.js";

const ARROWS = { up: "↑", down: "↓", left: "←", right: "→" };
const KEY_NAMES = { arrowup: "up", arrowdown: "down", arrowleft: "left", arrowright: "right", " ": "space" };
const WASD = { w: "up", s: "down", a: "left", d: "right" };
const GATHER_MS = 40;

export class Controls {
  // `play(action, hold)` sends a move, and `release()` says that no key is down any more.
  constructor(form, play, release) {
    Object.assign(this, { form, play, release, layout: null, buttons: [], held: [] });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit();
    });
    // In real time a form has no button: each change is played. A dragged slider changes faster
    // than the server takes messages, so changes are gathered for a moment.
    form.addEventListener("input", () => {
      if (!this.isRealTime) return;
      this.timer ??= setTimeout(() => {
        this.timer = null;
        this.submit();
      }, GATHER_MS);
    });
  }

  show({ choices, sliders }, { isRealTime, isEnabled, expectation }) {
    this.isRealTime = isRealTime;
    this.isButtons = choices.length === 1 && !sliders.length;
    // Elements are kept while they can be, since they hold the focus and a finger's press.
    const layout = JSON.stringify([choices, sliders], (key, value) => (key === "legal" ? 0 : value));
    if (layout !== this.layout) {
      this.layout = layout;
      this.isButtons ? this.buildButtons(choices[0].options) : this.buildForm(choices, sliders);
    }
    if (this.isButtons) this.updateButtons(choices[0].options, isEnabled, expectation);
    else this.updateForm(choices, isEnabled, expectation);
    if (!isEnabled) this.releaseAll();
  }

  // Returns whether the key belongs to the game.
  keyDown(event) {
    const button = this.buttonFor(event);
    if (button && !event.repeat) this.press(button);
    return Boolean(button);
  }

  keyUp(event) {
    this.lift(this.buttonFor(event));
  }

  submit() {
    if (this.isButtons || this.fields.disabled || !this.form.checkValidity()) return;
    this.play([...this.selects, ...this.numbers].map((input) => Number(input.value)), false);
  }

  releaseAll() {
    for (const button of this.held.splice(0)) button.classList.remove("down");
  }

  buttonFor(event) {
    const key = KEY_NAMES[event.key.toLowerCase()] ?? event.key.toLowerCase();
    const withKey = (wanted) => this.buttons.find((button) => button.dataset.key === wanted);
    return withKey(key) ?? withKey(WASD[key]);
  }

  press(button) {
    if (button.disabled) return;
    this.play([Number(button.value)], this.isRealTime);
    if (!this.isRealTime || this.held.includes(button)) return;
    this.held.push(button);
    button.classList.add("down");
  }

  lift(button) {
    if (!this.held.includes(button)) return;
    this.held = this.held.filter((other) => other !== button);
    button.classList.remove("down");
    if (!this.held.length) this.release();
    else this.play([Number(this.held.at(-1).value)], true);
  }

  buildButtons(options) {
    const keys = options.map((option) => option.key);
    const isPad = Object.keys(ARROWS).every((arrow) => keys.includes(arrow))
      && keys.every((key) => key in ARROWS || key === "space" || !key)
      && new Set(keys).size === keys.length;
    this.releaseAll();
    this.buttons = options.map(({ index, name, key }) => {
      const isArrow = isPad && key in ARROWS;
      const button = element("button", { type: "button", value: index }, isArrow ? ARROWS[key] : name);
      button.setAttribute("aria-label", name);
      button.dataset.key = key.toLowerCase();
      if (key && !isArrow && key !== name) button.append(element("kbd", {}, ARROWS[key] ?? key));
      button.append(element("span", { className: "expected" }));
      // In real time a press counts from when it begins. A click without a pointer is a key's.
      button.onpointerdown = () => this.isRealTime && this.press(button);
      button.onpointerup = button.onpointerleave = button.onpointercancel = () => this.lift(button);
      button.oncontextmenu = (event) => event.preventDefault();
      button.onclick = (event) => (!this.isRealTime || !event.detail) && this.play([index], false);
      return button;
    });
    const className = isPad ? "options pad" : "options";
    this.form.replaceChildren(element("div", { className }, ...this.buttons));
  }

  updateButtons(options, isEnabled, expectation) {
    options.forEach(({ index, legal }, place) => {
      const button = this.buttons[place];
      const chance = legal ? expectation?.choices[0][index] : undefined;
      button.disabled = !(isEnabled && legal);
      setText(button.lastChild, chance === undefined ? "" : percent(chance));
      button.lastChild.style.setProperty("--chance", percent(chance ?? 0));
    });
  }

  buildForm(choices, sliders) {
    const earlier = [...(this.selects ?? []), ...(this.numbers ?? [])].map((input) => input.value);
    const field = (label, ...inputs) => {
      for (const input of inputs) input.setAttribute("aria-label", label);
      const expected = element("span", { className: "expected" });
      return element("div", { className: "field" }, element("span", {}, label), ...inputs, expected);
    };
    this.buttons = [];
    this.selects = choices.map(({ options }, place) => {
      const items = options.map(({ index, name }) =>
        element("option", { value: index, selected: `${index}` === earlier[place] }, name));
      return element("select", {}, ...items);
    });
    const fields = choices.map(({ label }, place) => field(label, this.selects[place]));
    this.numbers = sliders.map(({ label, centre, radius, low, high, is_whole }, place) => {
      const round = (value) => (is_whole ? Math.round(value) : Number(value.toPrecision(6)));
      const value = earlier[choices.length + place] ?? round(centre);
      const step = is_whole ? 1 : "any";
      const number = element("input", { type: "number", min: low, max: high, step, value, required: true });
      const range = element("input", {
        type: "range", min: centre - radius, max: centre + radius, step: is_whole ? 1 : radius / 20, value,
      });
      range.oninput = () => (number.value = Math.min(high, Math.max(low, round(Number(range.value)))));
      number.oninput = () => (range.value = number.value);
      const row = field(label, range, number);
      row.firstChild.append(element("small", {}, `${formatNumber(centre - radius)} to ${formatNumber(centre + radius)}`));
      fields.push(row);
      return number;
    });
    this.fields = element("fieldset", {}, ...fields);
    this.playButton = element("button", { className: "primary" }, "Play", element("kbd", {}, "Enter"));
    this.playButton.hidden = this.isRealTime;
    this.form.replaceChildren(this.fields, this.playButton);
  }

  updateForm(choices, isEnabled, expectation) {
    this.fields.disabled = this.playButton.disabled = !isEnabled;
    const expected = [];
    choices.forEach(({ options }, place) => {
      const select = this.selects[place];
      options.forEach(({ legal }, at) => (select.options[at].disabled = !legal));
      if (isEnabled && select.selectedOptions[0]?.disabled) {
        select.selectedIndex = options.findIndex((option) => option.legal);
      }
      const chances = expectation?.choices[place] ?? [];
      const best = options.find(({ index }) => chances[index] === Math.max(...chances));
      expected.push(best && `${best.name} (${percent(chances[best.index])})`);
    });
    expected.push(...(expectation?.sliders ?? []).map(formatNumber));
    this.fields.querySelectorAll(".expected").forEach((span, place) =>
      setText(span, expected[place] ? `expects ${expected[place]}` : ""));
  }
}

const percent = (chance) => `${Math.round(100 * chance)}%`;

// The form with a study's questions.

import { element } from "./elements.js";

const MAX_ANSWER_CHARACTERS = 500;

function radio(name, value, text) {
  return element("label", {}, element("input", { type: "radio", name, value, required: true }), text);
}

function inputs({ question, type, points, labels, choices }, name) {
  if (type === "text") {
    const area = element("textarea", { name, rows: 3, maxLength: MAX_ANSWER_CHARACTERS });
    area.setAttribute("aria-label", question);
    return [area, element("small", {}, "Optional. Write nothing that could identify you.")];
  }
  if (type === "choice") {
    const radios = choices.map((choice, index) => radio(name, index, choice));
    return [element("div", { className: "choices" }, ...radios)];
  }
  const radios = Array.from({ length: points }, (_, index) => radio(name, index + 1, `${index + 1}`));
  const ends = [`1: ${labels[0]}`, `${points}: ${labels[1]}`].map((end) => element("small", {}, end));
  return [element("div", { className: "scale" }, ...radios), element("div", { className: "ends" }, ...ends)];
}

export function showQuestions(form, questions, sendAnswers) {
  const fields = questions.map((question, number) =>
    element("fieldset", {}, element("legend", {}, question.question), ...inputs(question, `q${number}`)));
  form.replaceChildren(...fields, element("button", { className: "primary" }, "Send the answers"));
  form.onsubmit = (event) => {
    event.preventDefault();
    const given = new FormData(form);
    sendAnswers(questions.map(({ type }, number) => {
      const answer = given.get(`q${number}`);
      return type === "text" ? answer.toWellFormed?.() ?? answer : Number(answer);
    }));
  };
}

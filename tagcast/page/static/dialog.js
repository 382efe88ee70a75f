// The one dialog, and how a form in it is sent.

import { Refusal } from "./api.js";
import { $, fill, h } from "./dom.js";
import * as say from "./words.js";

// A question to answer before a form can be sent. Each choice is its button's words and what it adds to the form's answers.
export class Question extends Error {
  constructor(message, ...choices) {
    super(message);
    this.choices = choices;
  }
}

// `send(typed)` may throw a Question or a Refusal. The dialog closes once it returns, unless it `stays`.
export function openDialog({ title, subtitle, text, fields, verb, send, stays = false, unanswered = "No answer from tagcast." }) {
  const [error, choices] = [h("p.error", { role: "alert" }), h("div.controls.choices")];
  const [cancel, save] = [h("button", { type: "button" }, stays ? "Close" : "Cancel"), h("button.primary", verb)];
  const form = h("form.fields",
    h("div", h("h2", { id: "dialog-title" }, title), h("p.soft", subtitle)), h("p", text), fields, error, choices, h("div.controls", cancel, save));
  let answers = {};
  const ask = (question) => {
    save.hidden = Boolean(question);
    choices.replaceChildren(...(question?.choices ?? []).map(([words, answer]) =>
      Object.assign(h("button", { type: "button" }, words), { onclick: () => choose(answer) })));
  };
  const choose = (answer) => {
    Object.assign(answers, answer);
    submit();
  };
  cancel.onclick = () => $("dialog").close();
  // A question was about what had been typed then.
  form.oninput = () => {
    if (save.hidden) fill(error);
    answers = {};
    ask();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  const submit = async () => {
    if (save.disabled) return;
    save.disabled = true;
    try {
      await send({ ...Object.fromEntries(new FormData(form)), ...answers });
      fill(error);
      if (!stays) $("dialog").close();
    } catch (failure) {
      const known = failure instanceof Refusal || failure instanceof Question;
      fill(error, known ? say.sentence(failure.message) : unanswered);
      error.classList.toggle("question", failure instanceof Question);
      ask(failure instanceof Question ? failure : undefined);
      if (!known) console.warn(failure);
    } finally {
      save.disabled = false;
    }
  };
  $("dialog").replaceChildren(form);
  $("dialog").showModal();
}

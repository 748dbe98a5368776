// Keeps the socket open, and shows each state that the server sends. The rules are all there.

import { Controls } from "./controls.js";
import { byId, formatNumber, setText } from "./elements.js";
import { showQuestions } from "./questions.js";
import { showNode, showScores } from "./views.js";

const FULL = 4000, REPLACED = 4001; // the server's reasons for closing the socket
const RETRY_MS = 1000, RETRY_WHEN_FULL_MS = 5000, REFUSAL_MS = 3000;
// Keys are still being hit as a real-time episode ends, and must not skip its result.
const ENDING_MS = 600;

let socket, visit = remembered(), state = {}, isWaiting = false, endedAt = -Infinity, noticeTimer;
const controls = new Controls(byId("controls"), play, () => send({ type: "release" }));

function connect() {
  const url = new URL("socket", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  url.searchParams.set("visit", visit ?? "");
  socket = new WebSocket(url);
  let isFirst = true;
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (isFirst) notify("");
    isFirst = isWaiting = false;
    if (message.refused) notify(message.refused, REFUSAL_MS);
    else if (message.visit) remembered((visit = message.visit));
    else show(message);
  };
  socket.onclose = ({ code }) => {
    if (state.phase === "done") return;
    if (code === REPLACED) return notify("This game is now open in another window. Reload to play here.");
    notify(code === FULL ? "All places are taken. Waiting for one…" : "The connection is lost. Trying again…");
    setTimeout(connect, code === FULL ? RETRY_WHEN_FULL_MS : RETRY_MS);
  };
}

// The tab keeps the secret of its visit, so that a reload finds the same trial.
function remembered(secret) {
  try {
    if (secret) sessionStorage.setItem(location.pathname, secret);
    return sessionStorage.getItem(location.pathname);
  } catch {
    return null; // The browser forbids storage.
  }
}

function send(message) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

function play(action, hold) {
  if (isWaiting) return;
  isWaiting = !state.rate;
  send({ type: "move", action, turn: state.turn, hold });
}

function proceed() {
  send({ type: "continue", turn: state.turn });
}

function notify(text, forMs) {
  clearTimeout(noticeTimer);
  setText(byId("notice"), text);
  byId("notice").hidden = !text;
  if (forMs) noticeTimer = setTimeout(() => notify(""), forMs);
}

function show(next) {
  const before = state, isGame = "episodes" in next;
  state = next;
  if (state.phase === "done") socket.close(); // This frees a place for the next participant.
  document.title = state.title;
  setText(byId("title"), state.title);
  setText(byId("subtitle"), state.phase === "done" ? "" : state.subtitle);
  byId("game").hidden = !isGame;
  byId("sheet").hidden = isGame;
  if (isGame) showGame(before);
  else if (state.phase !== before.phase) showSheet(); // A reconnection keeps what was typed.
  Object.assign(document.body.dataset, { phase: state.phase, turn: state.turn });
}

function showSheet() {
  const { phase, study } = state;
  const [message, button] = {
    instructions: [study?.instructions, "Begin"],
    questions: ["A few questions about the agent that you have just played with."],
    done: [study?.closing],
    failed: ["The game has failed. The finished episodes are kept.", "Start the trial again"],
  }[phase];
  setText(byId("message"), message);
  setText(byId("proceed"), button ?? "");
  byId("proceed").hidden = !button;
  byId("questions").replaceChildren();
  if (phase === "questions") {
    showQuestions(byId("questions"), study.questions, (answers) => send({ type: "answers", answers }));
  }
  byId("message").focus();
}

function showGame(before) {
  const { phase, scores, text = "", rate, is_watching: isWatching } = state;
  const isOver = phase.endsWith("_over"), isNewPhase = phase !== before.phase;
  if (isOver && isNewPhase && rate && before.phase === "playing") endedAt = performance.now();

  setText(byId("episode"), `Episode ${state.episode} of ${state.episodes}`);
  const hasSteps = state.max_steps === null || state.max_steps > 2;
  setText(byId("step"), hasSteps ? `Step ${state.step}${state.max_steps ? ` of ${state.max_steps}` : ""}` : "");
  setText(byId("score"), `Score ${formatNumber(state.score)}`);
  showNode(byId("picture"), state.picture);
  showNode(byId("whole-game"), state.game);
  showNode(byId("observation"), state.observation);
  setText(byId("text"), text);
  byId("text").classList.toggle("board", text.includes("\n"));
  byId("text").setAttribute("aria-live", rate ? "off" : "polite");
  byId("observed").hidden = !state.observation;
  if (!("episodes" in before)) byId("observed").open = !text && !state.game;

  if (isNewPhase || scores.length !== before.scores?.length) {
    showScores(byId("chart"), scores, state.episodes);
    byId("chart").hidden = !scores.length;
    const total = scores.reduce((sum, score) => sum + score, 0);
    const totals = `Total ${formatNumber(total)}, mean ${formatNumber(total / scores.length)}`;
    setText(byId("totals"), scores.length ? totals : "No episode is over yet.");
  }
  setText(byId("rules"), [state.study?.instructions, state.rules].filter(Boolean).join("\n\n"));
  const pace = rate ? `The game makes ${formatNumber(rate)} steps a second.` : "The game waits for you.";
  setText(byId("pace"), pace);

  showPrompt();
  byId("controls").hidden = isWatching && !state.has_expectations;
  byId("expect").hidden = !state.has_expectations;
  if (state.controls) {
    const options = { isRealTime: rate > 0, isEnabled: !isOver && !isWatching };
    controls.show(state.controls, { ...options, expectation: state.expectation });
  }
  const focused = document.activeElement;
  if (focused === document.body || focused.disabled || !focused.offsetParent) {
    byId("controls").focus({ preventScroll: true });
  }
}

function showPrompt() {
  const { phase, rate, study, is_watching: isWatching } = state;
  const score = formatNumber(state.score);
  const [status, button] = {
    playing: [rate ? "" : "Your move"],
    paused: state.step ? ["Paused", "Go on"] : ["Ready?", "Start"],
    episode_over: [`${isWatching ? "It scores" : "You score"} ${score}`, !isWatching && "Next episode"],
    trial_over: [`${isWatching ? "It scores" : "You score"} ${score}. The trial is over.`, study ? "Go on" : "New trial"],
  }[phase];
  setText(byId("status"), status);
  setText(byId("next-label"), button || "");
  byId("next").hidden = !button;
  byId("pause").hidden = !(rate && phase === "playing" && !study);
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !state.phase) return;
  const isGame = !byId("game").hidden;
  const hasOwnEnter = event.target.matches("button:enabled, summary, input[type=number]");
  if (event.key === "Enter" && event.repeat) {
    event.preventDefault(); // Or a key that is held would run through whole episodes.
  } else if (event.key === "Enter" && !hasOwnEnter && state.phase !== "questions") {
    event.preventDefault();
    if (performance.now() < endedAt + ENDING_MS) return;
    if (!byId(isGame ? "next" : "proceed").hidden) proceed();
    else if (isGame) controls.submit();
  } else if (event.key === "Escape" && isGame && !byId("pause").hidden) {
    send({ type: "pause" });
  } else if (isGame && !event.target.matches("input, select, summary") && controls.keyDown(event)) {
    event.preventDefault();
  }
});
addEventListener("keyup", (event) => controls.keyUp(event));
addEventListener("blur", () => {
  controls.releaseAll();
  if (state.rate) send({ type: "release" });
});
document.addEventListener("visibilitychange", () => document.hidden && send({ type: "pause" }));

const showExpectations = () => byId("controls").classList.toggle("expecting", byId("expect-box").checked);
byId("expect-box").onchange = showExpectations;
byId("next").onclick = byId("proceed").onclick = proceed;
byId("pause").onclick = () => send({ type: "pause" });
showExpectations();
connect();

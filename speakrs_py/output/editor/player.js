// Playing, and the selection: the turn or line that the user has picked, or else what is being said.

const audio = byId("audio");
let selection = {}; // `turn` or `line`; `picked` while the user's choice holds; a picked turn's `lines`
let stopAt = Infinity;
let ownSeek = null; // tells our seeks from those of the player's bar

function select(chosen, asked) {
  selection = chosen;
  showSelection();
  markLine(chosen.line ?? chosen.lines?.[0], asked);
  drawMarks();
}

// Selects a turn or a line as the user's choice.
function hold({ turn, line }, asked) {
  const moves = turn && saidIn(draft, turn);
  const lines =
    turn && ofSpeaker(draft.lines, turn.speaker).filter(({ words }) => words.some(moves));
  select({ turn, line, lines, picked: true }, asked);
}

function pick(chosen) {
  const { start, end, speaker } = chosen.turn ?? chosen.line;
  play(start, end);
  hold(chosen, true);
  rows.get(speaker)?.element.scrollIntoView({ block: "nearest" });
}

function playFrom(time) {
  play(time, Infinity);
  follow(true);
}

function play(start, end) {
  stopAt = end;
  audio.currentTime = ownSeek = Math.max(0, start);
  resume();
  bringIntoView(start);
}

function resume() {
  // A later click may interrupt it, and the error event reports a file that does not play.
  if (!audio.hidden) audio.play().catch(() => {});
}

// Of two who talk at once, the one who came in last is selected.
function follow(asked) {
  const time = audio.currentTime;
  const now = ({ start, end }) => start <= time && time < end;
  const line = draft.lines.findLast(now);
  select({ line, turn: line ? undefined : draft.turns.findLast(now) }, asked);
  if (asked && !line) revealLineAfter(time);
}

function revealLineAfter(time) {
  markLine(draft.lines.find((line) => line.end > time) ?? draft.lines.at(-1), true);
  markLine(undefined);
}

// Plays the one of `spans` before or after the user's choice, or else the playhead.
function step(kind, spans, direction) {
  const held = selection.picked && (selection[kind] ?? (kind === "line" && selection.lines?.[0]));
  const time = held ? held.start : audio.currentTime;
  const at = spans.indexOf(held);
  const fromTime =
    direction > 0
      ? spans.find(({ start }) => start >= time)
      : spans.findLast(({ start }) => start < time);
  const span = at < 0 ? fromTime : spans[at + direction];
  if (span) pick({ [kind]: span });
  return span;
}

function stopAtTheEnd() {
  if (audio.currentTime < stopAt) return;
  stopAt = Infinity;
  audio.pause();
}

audio.onplay = function eachFrame() {
  stopAtTheEnd();
  drawMarks();
  if (!audio.paused) requestAnimationFrame(eachFrame);
};
audio.ontimeupdate = () => {
  stopAtTheEnd(); // a hidden tab draws no frames
  if (audio.paused) return;
  const time = audio.currentTime;
  // The view follows the playhead off its edge, but not back from where the user has moved it.
  if (inView(time - 1)) bringIntoView(time);
  if (stopAt === Infinity) follow(false);
  else if (selection.lines)
    markLine(selection.lines.findLast(({ start }) => start <= time) ?? selection.lines[0], false);
};
audio.onseeking = () => {
  if (ownSeek !== null && Math.abs(audio.currentTime - ownSeek) < 0.001) return;
  [stopAt, ownSeek] = [Infinity, null];
  bringIntoView(audio.currentTime);
  follow(true);
};

// A clicked part of the player keeps the focus, and with it every key, so the page takes it back.
for (const type of ["seeked", "play", "pause", "volumechange", "ratechange"]) {
  audio.addEventListener(type, () => audio.matches(":hover") && audio.blur());
}

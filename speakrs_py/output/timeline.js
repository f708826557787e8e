"use strict";
// Times are in milliseconds. Users' text reaches the page through textContent only.
const byId = (id) => document.getElementById(id);
const { duration, audio: href, lanes, said } = JSON.parse(byId("data").textContent);
const audio = byId("audio");
const NARROWEST_VIEW = 2000;
const CLICK_REACH_PX = 4;
const BLOCK_LINES = 50;
const TICKS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400];

const view = { start: 0, span: Math.max(duration, 1) };
let stopAt = null; // the end of the turn that is playing
let currentLine = null;

function add(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

function clock(ms) {
  const s = Math.round(ms / 1000);
  const two = (n) => String(n).padStart(2, "0");
  const minutes = Math.floor(s / 60);
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`;
  return `${head}:${two(s % 60)}`;
}

// How many of the rising `values` are at most `limit`.
function countUpTo(values, limit) {
  let low = 0;
  for (let high = values.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (values[middle] <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Drawing

// A column is as tall as the share of its time in which the speaker talks, so that ten hours
// show who held the floor, not a solid bar for everyone.
function drawLane({ canvas, colour, starts, ends }) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
  const column = (time) => Math.min(width, Math.max(0, ((time - view.start) / view.span) * width));
  const talk = new Float32Array(width);
  const last = countUpTo(starts, view.start + view.span);
  for (let turn = countUpTo(ends, view.start); turn < last; turn++) {
    let [left, right] = [column(starts[turn]), column(ends[turn])];
    if (right - left > 2) [left, right] = [Math.round(left), Math.round(right)]; // square edges
    for (let x = Math.floor(left); x < right; x++) talk[x] += Math.min(right, x + 1) - Math.max(left, x);
  }
  const pen = canvas.getContext("2d");
  pen.fillStyle = colour;
  talk.forEach((share, x) => share && pen.fillRect(x, height, 1, -height * (0.15 + 0.85 * share)));
}

function drawRuler() {
  const ruler = byId("ruler");
  const step = 1000 * (TICKS_S.find((s) => (s * 1000 * ruler.clientWidth) / view.span > 80) ?? 86400);
  ruler.replaceChildren();
  for (let time = Math.ceil(view.start / step) * step; time < view.start + view.span; time += step) {
    const share = (time - view.start) / view.span;
    if ((1 - share) * ruler.clientWidth > 55) add(ruler, "span", "", clock(time)).style.left = `${share * 100}%`;
  }
}

function drawPlayhead() {
  const share = (audio.currentTime * 1000 - view.start) / view.span;
  byId("lanes").style.setProperty("--playhead", `${share * 100}%`);
}

function show(start, span = view.span) {
  view.span = span;
  view.start = Math.max(0, Math.min(start, duration - span));
  Object.assign(byId("pan"), { max: Math.ceil(duration - span), value: view.start });
  byId("pan-row").hidden = span >= duration;
  drawRuler();
  drawPlayhead();
  for (const lane of lanes) if (lane.visible) drawLane(lane);
}

const inView = (time) => time >= view.start && time <= view.start + view.span;

function zoom(factor, around) {
  const playhead = audio.currentTime * 1000;
  around ??= playhead && inView(playhead) ? playhead : view.start + view.span / 2;
  const span = Math.min(Math.max(view.span * factor, NARROWEST_VIEW), Math.max(duration, 1));
  show(around - ((around - view.start) * span) / view.span, span);
}

// Playing

function play(start, end, speaker) {
  byId("status").textContent = end === null ? `From ${clock(start)}` : `${speaker}, ${clock(start)} to ${clock(end)}`;
  stopAt = end;
  audio.currentTime = start / 1000;
  audio.play().catch(() => {}); // a later click interrupted it, or the error event asks for the file
  if (!inView(start)) show(start - view.span / 10);
  markLine(start);
}

function playTurn(lane, turn) {
  lane.turn = turn;
  play(lane.starts[turn], lane.ends[turn], lane.name);
}

function markLine(time) {
  // A turn often starts a moment before its first word.
  const line = lines[countUpTo(lineStarts, time + 250) - 1];
  if (line === currentLine) return;
  currentLine?.classList.remove("current");
  currentLine = line;
  line?.classList.add("current");
  line?.scrollIntoView({ block: "nearest" });
}

function stopAtEndOfTurn() {
  if (stopAt === null || audio.currentTime * 1000 < stopAt) return;
  stopAt = null;
  audio.pause();
}

function eachFrame() {
  stopAtEndOfTurn();
  drawPlayhead();
  if (!audio.paused) requestAnimationFrame(eachFrame);
}

// The page

function timeAt(event) {
  const { left, width } = byId("ruler").getBoundingClientRect();
  return view.start + (Math.max(0, event.clientX - left) / width) * view.span;
}

// The turn under the pointer or within reach of it, else -1.
function turnAt(lane, event) {
  const time = timeAt(event);
  const distance = (turn) => Math.max(lane.starts[turn] - time, time - lane.ends[turn], 0);
  const next = countUpTo(lane.starts, time);
  const turn = next === 0 || distance(next) < distance(next - 1) ? next : next - 1;
  return distance(turn) <= (CLICK_REACH_PX * view.span) / lane.canvas.clientWidth ? turn : -1;
}

const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    target.lane.visible = isIntersecting;
    if (isIntersecting) drawLane(target.lane);
  }
});

for (const lane of lanes) {
  const row = add(byId("lanes"), "div", "row");
  row.style.setProperty("--colour", lane.colour);
  const label = add(row, "div", "speaker");
  add(label, "span", "name", lane.name).title = lane.name;
  add(label, "span", "share", lane.share);
  const canvas = (lane.canvas = add(add(row, "div", "track"), "canvas"));
  Object.assign(canvas, { lane, tabIndex: 0, ariaLabel: `Turns of ${lane.name}` });
  canvas.onclick = (event) => {
    const turn = turnAt(lane, event);
    if (turn < 0) play(timeAt(event), null);
    else playTurn(lane, turn);
  };
  canvas.onmousemove = (event) => {
    const turn = turnAt(lane, event);
    canvas.title = turn < 0 ? clock(timeAt(event)) : `${clock(lane.starts[turn])} to ${clock(lane.ends[turn])}`;
  };
  canvas.onkeydown = ({ key }) => {
    const turn = (lane.turn ?? -1) + { ArrowLeft: -1, ArrowRight: 1, Enter: 0 }[key];
    if (turn in lane.starts) playTurn(lane, turn);
  };
  sight.observe(canvas);
}

const colours = new Map(lanes.map((lane) => [lane.name, lane.colour]));
let latestStart = 0; // a recognizer's times can step back
const lineStarts = said.map(([start]) => (latestStart = Math.max(latestStart, start)));
let block;
const lines = said.map(([start, end, speaker, text], index) => {
  if (index % BLOCK_LINES === 0) block = add(byId("transcript"), "div", "block");
  const line = add(block, "p", "line");
  add(line, "time", "", clock(start));
  add(line, "span", "name", speaker).style.setProperty("--colour", colours.get(speaker) ?? "gray");
  add(line, "span", "text", text).dir = "auto";
  line.onclick = () => getSelection().isCollapsed && play(start, end, speaker);
  return line;
});

byId("zoom-in").onclick = () => zoom(1 / 3);
byId("zoom-out").onclick = () => zoom(3);
byId("zoom-all").onclick = () => zoom(Infinity);
byId("pan").oninput = ({ target }) => show(target.valueAsNumber);
byId("pan").onkeydown = (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction) return;
  event.preventDefault();
  show(view.start + (direction * view.span) / 4);
};
byId("timeline").addEventListener(
  "wheel",
  (event) => {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 200), timeAt(event));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) show(view.start + (sideways * view.span) / 1000);
    else return;
    event.preventDefault();
  },
  { passive: false },
);
new ResizeObserver(() => show(view.start)).observe(byId("ruler"));

function askForRecording(ask) {
  byId("choose").hidden = !ask;
  audio.hidden = ask;
}
audio.onerror = () => askForRecording(true);
audio.onplay = eachFrame;
audio.ontimeupdate = () => {
  stopAtEndOfTurn(); // a hidden tab draws no frames
  drawPlayhead();
  if (audio.paused) return;
  const time = audio.currentTime * 1000;
  // The view follows the playhead off its edge, but not back from where the user has moved it.
  if (!inView(time) && inView(time - 1000)) show(time - view.span / 10);
  markLine(time);
};
audio.onseeking = () => {
  if (audio.currentTime * 1000 > stopAt) stopAt = null;
};
byId("file").onchange = ({ target }) => {
  askForRecording(false);
  audio.src = URL.createObjectURL(target.files[0]);
};
if (href) audio.src = href;
else askForRecording(true);
